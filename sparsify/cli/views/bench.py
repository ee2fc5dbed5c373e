"""The results of `bench`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sparsify.cli.terminal import say, table
from sparsify.cli.views.parts import show_notes
from sparsify.reporting.formatting import dimensions

if TYPE_CHECKING:
    from sparsify.ops.benchmarks.gemm import GemmResult
    from sparsify.ops.benchmarks.gemm_timing import Quartiles
    from sparsify.ops.benchmarks.peers import BenchResult


def show_bench(result: BenchResult) -> None:
    say(f"{result.kernel} on {result.device}, with {result.threads} threads. A ratio above 1 is in our favour.")
    rows = []
    for x in result.rows:
        target = "" if x.target is None else f"{x.target:g}, {'met' if x.ratio >= x.target else 'MISSED'}"
        rows.append([x.case, f"{x.ours:.3f} {x.unit}", x.peer, f"{x.theirs:.3f} {x.unit}", f"{x.ratio:.2f}", target])
    table(["case", "ours", "peer", "its", "ratio", "target"], rows)


def show_gemm(result: GemmResult) -> None:
    versions = ", ".join(f"{name} {version}" for name, version in result.versions.items())
    say(f"{result.device}; {versions}.")
    say(f"Inputs and outputs in {result.precision}, sums in {result.accumulator}. Medians, with their quartiles.")
    rows = [
        [
            dimensions((x.outputs, x.inputs)),
            x.tokens,
            _with_quartiles(x.sparse_ms),
            _with_quartiles(x.dense_ms),
            f"{x.speedup:.2f}",
            x.faster,
        ]
        for x in result.rows
    ]
    table(["weight", "tokens", "sparse ms", "dense ms", "speed-up", "faster"], rows)
    for series, size in result.break_even.items():
        if size is None:
            say(f"{series}: no break-even; at the largest size, sparse is not clearly faster.")
        else:
            say(f"{series}: sparse is faster from {size}{'' if series == 'square' else ' tokens'} on.")
    show_notes(result.notes)
    if result.plot:
        say(f"Wrote {result.plot}")


def _with_quartiles(times: Quartiles) -> str:
    return f"{times.median:.4g} ({times.low:.4g}-{times.high:.4g})"
