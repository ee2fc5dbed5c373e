"""How large each channel of a tensor gets on calibration text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_graphsurgeon as gs

from sparsify.core.errors import GateError
from sparsify.graph.files.storage import store
from sparsify.graph.probe import Case
from sparsify.graph.runtime import Runner


@dataclass(frozen=True)
class Range:
    peak: np.ndarray
    mean: np.ndarray
    power: np.ndarray  # the mean square

    @property
    def variance(self) -> np.ndarray:
        return np.maximum(self.power - self.mean**2, 0)


def measure_ranges(graph: gs.Graph, channel_axes: Mapping[str, int], cases: Sequence[Case]) -> dict[str, Range]:
    """For the tensors that `channel_axes` names. Padding is left out."""
    stored = store(graph)
    runner = Runner(stored.with_weights_as_inputs(), stored.arrays, list(channel_axes))
    totals: dict[str, tuple[np.ndarray, np.ndarray, np.ndarray, int]] = {}
    for case in cases:
        found = runner(case.feeds)
        for name, axis in channel_axes.items():
            values = np.moveaxis(found.pop(name), axis, -1)
            rows = values.reshape(-1, values.shape[-1])
            if case.tokens is not None and len(rows) == case.tokens.size:
                rows = rows[case.tokens.ravel()]
            rows = rows.astype(np.float32)
            peak, total, squares, count = totals.get(name, (np.zeros(1), np.zeros(1), np.zeros(1), 0))
            peak = np.maximum(peak, np.maximum(rows.max(0), -rows.min(0)))
            totals[name] = peak, total + rows.sum(0), squares + np.einsum("ij,ij->j", rows, rows), count + len(rows)
    for name, (peak, *_) in totals.items():
        if not np.isfinite(peak).all():
            raise GateError(f"{name} is not finite on the calibration data.", "Try --precision bf16 or fp32.")
    return {name: Range(peak, total / n, squares / n) for name, (peak, total, squares, n) in totals.items()}
