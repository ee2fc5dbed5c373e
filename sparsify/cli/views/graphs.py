"""The results of `export` and `rewrite`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sparsify.cli.terminal import say, table
from sparsify.cli.views.parts import show_notes
from sparsify.core.errors import name_some
from sparsify.reporting.formatting import dimensions

if TYPE_CHECKING:
    from sparsify.exporting.exporter import ExportResult
    from sparsify.rewriting.writer import RewriteResult


def show_export(result: ExportResult) -> None:
    say(f"Exported in {result.precision}: {', '.join(result.inputs)} -> {', '.join(result.outputs)}.")
    _show_graph(result, "torch")


def show_rewrite(result: RewriteResult) -> None:
    say(f"Rewritten in {result.precision}, in the {result.layout} layout, for --tensorrt {result.tensorrt}.")
    _show_graph(result, "the original")


def _show_graph(result: RewriteResult, standard: str) -> None:
    if result.changes:
        table(["pass", "changes", "the first"], ([x.name, x.count, "".join(x.first[:1])] for x in result.changes))
    by_reason: dict[str, list[str]] = {}
    for each in result.declined:
        by_reason.setdefault(each.reason, []).append(each.name)
    if by_reason:
        table(["declined", "reason"], ([name_some(names, 2), reason] for reason, names in by_reason.items()))
    encoder = [layer for layer in result.layers if layer.role == "encoder"]
    parity = result.parity
    say(f"Valid and finite; {sum(layer.is_2_4 for layer in encoder)} of {len(encoder)} encoder weights are 2:4.")
    say(
        f"Largest error against {standard}: {parity.error:.1e} of the output's range (limit {parity.tolerance:g}), "
        f"on batches of {', '.join(map(dimensions, parity.shapes))}."
    )
    show_notes(result.notes)
    say(f"Wrote {result.output}" + (f" and {result.external_data.name}" if result.external_data else ""))
