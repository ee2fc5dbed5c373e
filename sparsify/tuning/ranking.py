"""Times the variants, and picks the winner."""

import statistics
from collections.abc import Mapping, Sequence

from sparsify.core.errors import SparsifyError
from sparsify.core.progress import step
from sparsify.engine.backends.common.base import Backend
from sparsify.engine.job import Job
from sparsify.engine.measuring import time_engine
from sparsify.reporting.comparison import compare_timings
from sparsify.reporting.evidence import Timing
from sparsify.tuning.variants import DENSE, Variant


def time_in_turns(variants: Sequence[Variant], backend: Backend, jobs: Mapping[str, Job], rounds: int) -> None:
    """In turns, so that a GPU that warms up or is shared treats them alike."""
    runs: dict[str, list[Timing]] = {variant.name: [] for variant in variants}
    for number in range(rounds):
        ready = [variant for variant in variants if variant.status == "built"]
        with step(f"Timing {len(ready)} engines, round {number + 1} of {rounds}"):
            for variant in ready[:: -1 if number % 2 else 1]:
                try:
                    runs[variant.name].append(time_engine(backend, jobs[variant.name]))
                except SparsifyError as error:
                    variant.give_up("failed", str(error))
    for variant in variants:
        if variant.status == "built":
            variant.rounds_ms = medians = [run.median_ms for run in runs[variant.name]]
            within = statistics.median(run.spread_ms for run in runs[variant.name])
            variant.timing = Timing(statistics.median(medians), max(within, max(medians) - min(medians)))


def pick_winner(variants: Sequence[Variant]) -> Variant | None:
    """Of those that tie with the fastest, a dense one, or else the first. So dense wins unless it is beaten."""
    timed = [(x, x.timing) for x in sorted(variants, key=lambda variant: variant.sparse) if x.timing]
    dense = next((timing for variant, timing in timed if variant.name == DENSE), None)
    for variant, timing in timed:
        if dense and variant.name != DENSE:
            variant.speedup, variant.outcome = dense.median_ms / timing.median_ms, compare_timings(dense, timing)[0]
    if faster := [(variant, timing) for variant, timing in timed if variant.outcome == "faster"]:
        timed = faster
    elif dense:
        return next(variant for variant, _ in timed if variant.name == DENSE)
    fastest = min((timing for _, timing in timed), key=lambda timing: timing.median_ms, default=None)
    return next((x for x, timing in timed if fastest and compare_timings(timing, fastest)[0] != "faster"), None)
