"""Two builds, end to end and layer by layer. A difference within the noise is called that."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from sparsify.reporting.evidence import Evidence, Timing, source_name
from sparsify.reporting.rows import Row

SpeedOutcome = Literal["faster", "slower", "within noise", "not timed"]

# Floors on the noise between two runs, however steady each is in itself. They are rules of thumb, not measured.
_ENGINE_NOISE = 0.02
_LAYER_NOISE, _LAYER_NOISE_MS = 0.05, 0.002


@dataclass(frozen=True)
class LayerChange:
    name: str
    baseline_verdict: str | None  # None: only the other build has it
    verdict: str | None
    baseline_ms: float | None
    time_ms: float | None
    speedup: float | None
    outcome: SpeedOutcome


@dataclass(frozen=True)
class BuildComparison:
    baseline_ms: float | None
    time_ms: float | None
    speedup: float | None
    noise: float | None  # as a share of the baseline's time
    outcome: SpeedOutcome
    summary: str
    layers: list[LayerChange]


def compare_timings(baseline: Timing, timing: Timing) -> tuple[SpeedOutcome, float]:
    """The outcome, and the noise as a share of the baseline's time."""
    noise = max(_ENGINE_NOISE * baseline.median_ms, baseline.spread_ms, timing.spread_ms)
    return _outcome(baseline.median_ms, timing.median_ms, noise), noise / baseline.median_ms


def compare_builds(
    baseline_rows: list[Row], baseline: Evidence, rows: list[Row], evidence: Evidence
) -> BuildComparison:
    before, after = _by_name(baseline_rows), _by_name(rows)
    layers = [_change(key[0], before.get(key), after.get(key)) for key in after | before]
    old, new, basis = baseline.timing, evidence.timing, ""
    if not (old and new):
        old, new = (Timing(ms, _LAYER_NOISE * ms) if (ms := x.total_ms) else None for x in (baseline, evidence))
        basis = " These are sums of layer times, which include the profiler's overhead."
    if not (old and new):
        return BuildComparison(None, None, None, None, "not timed", "The files do not time both builds.", layers)
    outcome, noise = compare_timings(old, new)
    speedup = old.median_ms / new.median_ms
    times = f"{new.median_ms:.4g} ms against the baseline's {old.median_ms:.4g} ms"
    summary = {
        "faster": f"{speedup:.2f}x as fast: {times}.",
        "slower": f"Slower by {1 / speedup - 1:.1%}: {times}.",
    }.get(outcome, f"No measurable difference: {times} is within the noise of {noise:.1%}.")
    for fact, what in (("gpu", "GPUs"), ("shape", "shapes"), ("precision", "precisions"), ("tensorrt", "versions")):
        values = [getattr(each.build, fact) for each in (baseline, evidence)]
        if None not in values and values[0] != values[1]:
            basis += f" Their {what} differ ({values[0]} and {values[1]}), so this is not sparsity's effect alone."
    return BuildComparison(old.median_ms, new.median_ms, speedup, noise, outcome, summary + basis, layers)


def _by_name(rows: list[Row]) -> dict[tuple[str, int], Row]:
    seen: Counter[str] = Counter()
    keyed = {}
    for row in rows:
        seen[name := source_name(row.name)] += 1
        keyed[name, seen[name]] = row
    return keyed


def _change(name: str, before: Row | None, after: Row | None) -> LayerChange:
    old, new = (row.own_ms if row else None for row in (before, after))
    verdicts = before.verdict if before else None, after.verdict if after else None
    if not (old and new):
        return LayerChange(name, *verdicts, old, new, None, "not timed")
    return LayerChange(
        name, *verdicts, old, new, old / new, _outcome(old, new, max(_LAYER_NOISE * old, _LAYER_NOISE_MS))
    )


def _outcome(old: float, new: float, noise: float) -> SpeedOutcome:
    return "within noise" if abs(old - new) <= noise else "faster" if new < old else "slower"
