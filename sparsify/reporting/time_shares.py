"""Where an engine's time goes, and so the most that sparsity could gain."""

from dataclasses import dataclass

from sparsify.reporting.evidence import WHOLE_PROFILE, Evidence
from sparsify.reporting.rows import Row


@dataclass(frozen=True)
class TimedLayer:
    name: str
    time_ms: float
    share: float
    verdict: str | None  # None: it has no row, so it is no weight GEMM


@dataclass(frozen=True)
class TimeShares:
    total_ms: float  # of the whole engine's layers
    coverage: float  # the share of that in the layers that the profile lists
    # Of the listed layers' time. None where the files do not show which layers are GEMMs.
    gemm_share: float | None
    sparse_share: float | None
    best_speedup: float | None  # if every GEMM that is not sparse took half its time
    summary: str
    layers: list[TimedLayer]


def time_shares(rows: list[Row], evidence: Evidence) -> TimeShares | None:
    total = evidence.total_ms
    if total is None:
        return None
    verdicts = {row.engine_layer: row.verdict for row in rows}
    layers = [TimedLayer(name, time.ms, time.ms / total, verdicts.get(name)) for name, time in evidence.times.items()]
    listed = sum(layer.time_ms for layer in layers)
    layers.sort(key=lambda layer: layer.time_ms, reverse=True)
    coverage = listed / total
    is_whole = coverage > WHOLE_PROFILE
    from_weights = bool(rows) and all(row.is_2_4 is not None for row in rows)
    is_hidden = evidence.has_opaque_layers or not rows
    if from_weights:
        is_hidden |= any(row.time_ms is None for row in rows) and is_whole
    else:
        is_hidden |= any(row.engine_layer and row.engine_layer_type is None for row in rows)
    if is_hidden:
        summary = (
            "The files do not show which layers' time is in GEMMs, so the most that sparsity could gain is unknown."
        )
        return TimeShares(total, coverage, None, None, None, summary, layers)
    gemms = sum(layer.time_ms for layer in layers if layer.verdict) / listed
    sparse = sum(layer.time_ms for layer in layers if layer.verdict == "sparse") / listed
    best = 1 / (1 - (gemms - sparse) / 2)
    of_what = "the time" if is_whole else f"the listed layers' time ({coverage:.1%} of the engine's)"
    summary = f"{'Weight GEMMs' if from_weights else 'GEMMs and convolutions'} take {gemms:.0%} of {of_what}"
    summary += f", sparse ones {sparse:.0%}." if sparse else "."
    if gemms > sparse:
        summary += f" If {'the rest' if sparse else 'they'} ran twice as fast, the gain would be {best:.2f}x at most"
        summary += "." if is_whole else " in those layers."
    return TimeShares(total, coverage, gemms, sparse, best, summary, layers)
