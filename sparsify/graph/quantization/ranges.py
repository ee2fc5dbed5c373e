"""How large each channel of a tensor gets on calibration text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_graphsurgeon as gs

from sparsify.core.errors import GateError
from sparsify.graph.files.storage import detach_weights
from sparsify.graph.probe import ProbeBatch
from sparsify.graph.runtime import GraphRunner


@dataclass(frozen=True)
class ChannelRange:
    peak: np.ndarray
    mean: np.ndarray
    power: np.ndarray  # the mean square

    @property
    def variance(self) -> np.ndarray:
        return np.maximum(self.power - self.mean**2, 0)


def measure_ranges(
    graph: gs.Graph, channel_axes: Mapping[str, int], batches: Sequence[ProbeBatch]
) -> dict[str, ChannelRange]:
    """For the tensors that `channel_axes` names. Padding is left out."""
    detached = detach_weights(graph)
    runner = GraphRunner(detached.with_weights_as_inputs(), detached.arrays, list(channel_axes))
    totals: dict[str, tuple[np.ndarray, np.ndarray, np.ndarray, int]] = {}
    for batch in batches:
        found = runner(batch.feeds)
        for name, axis in channel_axes.items():
            values = np.moveaxis(found.pop(name), axis, -1)
            rows = values.reshape(-1, values.shape[-1])
            if batch.tokens is not None and len(rows) == batch.tokens.size:
                rows = rows[batch.tokens.ravel()]
            rows = rows.astype(np.float32)
            peak, total, squares, count = totals.get(name, (np.zeros(1), np.zeros(1), np.zeros(1), 0))
            peak = np.maximum(peak, np.maximum(rows.max(0), -rows.min(0)))
            totals[name] = peak, total + rows.sum(0), squares + np.einsum("ij,ij->j", rows, rows), count + len(rows)
    for name, (peak, *_) in totals.items():
        if not np.isfinite(peak).all():
            raise GateError(f"{name} is not finite on the calibration data.", "Try --precision bf16 or fp32.")
    return {name: ChannelRange(peak, total / n, squares / n) for name, (peak, total, squares, n) in totals.items()}
