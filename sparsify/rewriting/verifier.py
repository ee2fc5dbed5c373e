"""Holds each pass to the graph before it: still runnable, the same outputs, and no 2:4 weight spoiled."""

from collections.abc import Sequence

import numpy as np
import onnx_graphsurgeon as gs

from sparsify.core.errors import OUR_FAULT, GateError, InputError, first_line
from sparsify.core.layers import Linear
from sparsify.core.parity import OutputPair, Parity, require_close
from sparsify.core.precision import FP32, Precision, precisions_of
from sparsify.core.shapes import format_shapes
from sparsify.graph.analysis.inputs import input_dims
from sparsify.graph.analysis.linears import find_linears
from sparsify.graph.files.storage import detach_weights, require_valid
from sparsify.graph.probe import ProbeBatch, ProbeResult, probe
from sparsify.graph.quantization.products import rounding_precision
from sparsify.graph.types import dtype_of, is_float


class Verifier:
    def __init__(self, graph: gs.Graph, batches: Sequence[ProbeBatch], tolerance: float | None) -> None:
        """Without a `tolerance`, it takes that of the coarsest precision that the graph has met."""
        self._graph, self._batches, self._given_tolerance = graph, batches, tolerance
        floats = {str(dtype_of(tensor)) for tensor in graph.tensors().values() if is_float(tensor)}
        # Once activations are rounded, the least change in arithmetic flips a rounding, and moves by a whole step.
        self.quantised_as = rounding_precision(graph)
        self._precisions = [FP32, *precisions_of(floats), *filter(None, [self.quantised_as])]
        self._first: ProbeResult | None = None
        self._latest: ProbeResult | None = None
        self._failure = ""
        self.layers, _ = find_linears(graph)
        self.notes: list[str] = []
        self._probe("")

    def allow_for(self, precision: Precision) -> None:
        self._precisions.append(precision)

    @property
    def _tolerance(self) -> float:
        return self._given_tolerance or max(each.tolerance for each in self._precisions)

    @property
    def shapes(self) -> dict[str, list[tuple[int, ...]]]:
        return self._latest.shapes if self._latest else {}

    def peaks(self) -> dict[str, float]:
        return probe(self._graph, self._batches, peaks=True).peaks

    def require_runnable(self) -> None:
        if self._latest is not None:
            return
        tried = {name: values.shape for name, values in self._batches[0].feeds.items()}
        fix = "Export the model again with `sparsify export`."
        if any(None in dims for dims in input_dims(self._graph).values()):
            fix = f"It was tried at {format_shapes(tried)}. Give shapes that it takes with --shapes, in that syntax."
        cause = f"ONNX Runtime cannot run the graph ({self._failure}), so no rewrite of it can be checked."
        raise InputError(cause, fix)

    def check(self, title: str) -> None:
        before, (was_sparse, was_dense) = self._latest, _weight_counts(self.layers)
        self.layers, _ = find_linears(self._graph)
        sparse, dense = _weight_counts(self.layers)
        if sparse < was_sparse and dense > was_dense:
            raise GateError(f"The pass {title!r} spoiled a 2:4 weight.", OUR_FAULT)
        self._probe(title)
        if before is not None:
            self._error_since(before, f"After the pass {title!r}")

    def finish(self) -> Parity:
        """Valid ONNX, and close to the earliest graph that gave finite outputs."""
        assert self._first is not None
        require_valid(detach_weights(self._graph).with_weights_as_inputs(), "The rewritten graph")
        if not self._is_finite(self._first):
            raise InputError("The graph's outputs are not finite.", "Check its weights for NaN and infinities.")
        compared = (batch.feeds for batch in self._batches if self._is_compared(batch))
        shapes = [next(iter(feeds.values())).shape for feeds in compared if feeds]
        return Parity(self._error_since(self._first, "After all passes"), self._tolerance, shapes)

    def _probe(self, title: str) -> None:
        try:
            self._latest = probe(self._graph, self._batches)
        except Exception as error:  # ONNX Runtime's errors share no base class
            if self._latest is not None:
                cause = f"After the pass {title!r}, ONNX Runtime cannot run the graph ({first_line(error)})."
                raise GateError(cause, OUR_FAULT) from error
            self._failure = self._failure or first_line(error)
            return
        if self._first is None or (not self._is_finite(self._first) and self._is_finite(self._latest)):
            if title:
                fault = "gives NaN or infinities" if self._first else f"does not run on a CPU ({self._failure})"
                self.notes.append(f"The original {fault}, so outputs are compared from after the pass {title!r}.")
            self._first = self._latest

    def _is_finite(self, result: ProbeResult) -> bool:
        compared = (run for batch, run in zip(self._batches, result.outputs, strict=True) if batch.comparable)
        return all(np.isfinite(values).all() for run in compared for values in run.values())

    @property
    def _is_calibrated(self) -> bool:
        """Then random tokens may fall outside its ranges, and only the data is compared."""
        has_data = any(batch.is_data for batch in self._batches)
        return has_data and any(each.needs_data for each in self._precisions)

    def _is_compared(self, batch: ProbeBatch) -> bool:
        return batch.comparable and (batch.is_data or not self._is_calibrated)

    def _error_since(self, before: ProbeResult, when: str) -> float:
        assert self._latest is not None
        is_exact = self._tolerance <= FP32.tolerance
        fix = OUR_FAULT if is_exact else "Nothing was written. Try a wider --precision, or raise --tolerance."
        if any(run[name] for run in self._latest.outputs for name in run.keys() - before.outputs[0].keys()):
            raise GateError("The capacity of sparse relu overflows on a small batch.", "Raise --relu-capacity.")
        worst = 0.0
        for name in before.outputs[0]:
            pairs, output = [], f"{when}, the output {name}"
            for batch, old_run, new_run in zip(self._batches, before.outputs, self._latest.outputs, strict=True):
                old, new = old_run[name], new_run[name]
                if old.dtype != new.dtype:
                    raise GateError(f"{output} has another type.", OUR_FAULT)
                # An index may flip between near ties when the precision changes.
                compared: np.ndarray | bool = self._is_compared(batch) and (is_exact or old.dtype.kind == "f")
                # Padding has no right value: in a sliding window, it may have nothing to attend to.
                if batch.tokens is not None and old.shape[:2] == batch.tokens.shape:
                    compared = batch.tokens & compared
                pairs.append(OutputPair(new, old, compared))
            worst = max(worst, require_close(output, "the earlier one", pairs, self._tolerance, fix))
        return worst


def _weight_counts(layers: Sequence[Linear]) -> tuple[int, int]:
    """How many weights are in 2:4 matrices, and how many in others."""
    sizes = [(each.shape[0] * each.shape[1] * len(each.nodes), each.is_2_4) for each in layers]
    return sum(size for size, is_2_4 in sizes if is_2_4), sum(size for size, is_2_4 in sizes if not is_2_4)
