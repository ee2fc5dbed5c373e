"""Markdown, for a pull request, and CSV, for a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from sparsify.reporting.comparison import LayerChange
from sparsify.reporting.formatting import dimensions, format_ms, format_speedup, percent, yes_no
from sparsify.reporting.result import ReportResult
from sparsify.reporting.rows import Row

_COLUMNS = ("name", "verdict", "reason", "tactic", "time_ms", "share", "is_2_4", "eligible", "chosen", "ran")


def to_csv(result: ReportResult) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow([*_COLUMNS, "outputs", "inputs", "causes", "engine_layer"])
    for row in result.layers:
        cells = [*(getattr(row, key) for key in _COLUMNS), *(row.shape or (None, None))]
        writer.writerow(map(_not_a_formula, [*cells, " ".join(row.causes), row.engine_layer]))
    return text.getvalue()


def _not_a_formula(cell: object) -> object:
    is_formula = isinstance(cell, str) and (cell.lstrip().startswith(tuple("=+-@")) or cell.startswith(("\t", "\r")))
    return f"'{cell}" if is_formula else cell


def to_markdown(result: ReportResult) -> str:
    lines = [f"# {_text(result.headline)}", "", *(f"- {_text(fact)}" for fact in result.facts() + result.notes)]
    lines += [f"- **FAILED:** {_text(failure)}" for failure in result.gate_failures]
    if result.diagnosis:
        lines += ["", "## Diagnosis"]
    for number, problem in enumerate(result.diagnosis, 1):
        stake = f" ({percent(problem.share)} of the time)" if problem.share is not None else ""
        lines += ["", f"{number}. **{_text(problem.summary)}**{stake} {_text(problem.advice)}"]
        lines += ["", f"    Next: {_code(problem.command)}"] if problem.command else []
    lines += _table(
        "Layers",
        ["layer", "shape", "2:4", "eligible", "chosen", "ran", "ms", "verdict", "why", "tactic"],
        map(_layer_cells, result.layers),
    )
    lines += _table(
        "Against the baseline",
        ["layer", "was", "is", "ms before", "ms", "speed", "outcome"],
        map(_change_cells, result.comparison.layers if result.comparison else []),
    )
    return "\n".join(lines) + "\n"


def _layer_cells(row: Row) -> list[str]:
    stages = map(yes_no, (row.is_2_4, row.eligible, row.chosen, row.ran))
    return [
        row.name,
        dimensions(row.shape),
        *stages,
        format_ms(row.time_ms),
        row.verdict,
        row.reason,
        row.tactic or "-",
    ]


def _change_cells(change: LayerChange) -> list[str]:
    times = format_ms(change.baseline_ms), format_ms(change.time_ms), format_speedup(change.speedup)
    return [change.name, change.baseline_verdict or "-", change.verdict or "-", *times, change.outcome]


def _table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    body = ["| " + " | ".join(map(_text, row)) + " |" for row in rows]
    if not body:
        return []
    return ["", f"## {title}", "", "| " + " | ".join(headers) + " |", "|---" * len(headers) + "|", *body]


def _one_line(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def _text(text: str) -> str:
    # An underscore inside a word is no markup. Addresses are broken up, or a renderer makes links of them.
    escaped = re.sub(r"[\\`*\[\]|~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", _one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {_one_line(text)} {fence}"
