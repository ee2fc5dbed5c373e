"""Holds each pass to the graph before it: still runnable, the same outputs, and no 2:4 weight spoiled."""

from collections.abc import Sequence

import numpy as np
import onnx
import onnx_graphsurgeon as gs

from sparsify.core.errors import OUR_FAULT, GateError, InputError, first_line
from sparsify.core.parity import OutputPair, Parity, require_close
from sparsify.graph.analysis.linears import find_linears
from sparsify.graph.files.storage import store
from sparsify.graph.probe import Case, Observation, observe
from sparsify.rewriting.options import TOLERANCES


class Verifier:
    def __init__(self, graph: gs.Graph, cases: Sequence[Case]) -> None:
        self._graph, self._cases = graph, cases
        self._weights = _weight_counts(graph)
        self._first: Observation | None = None
        self._latest: Observation | None = None
        self._failure = ""
        self.notes: list[str] = []
        self._observe("")

    @property
    def shapes(self) -> dict[str, list[tuple[int, ...]]]:
        return self._latest.shapes if self._latest else {}

    def peaks(self) -> dict[str, float]:
        return observe(self._graph, self._cases, peaks=True).peaks

    def require_runnable(self) -> None:
        if self._latest is None:
            raise InputError(
                f"ONNX Runtime cannot run the graph ({self._failure}), so no rewrite of it can be checked.",
                "Export the model again with `sparsify export`.",
            )

    def check(self, title: str, tolerance: float, text_only: bool) -> None:
        before, (sparse, dense) = self._latest, self._weights
        self._weights = _weight_counts(self._graph)
        if self._weights[0] < sparse and self._weights[1] > dense:
            raise GateError(f"The pass {title!r} spoiled a 2:4 weight.", OUR_FAULT)
        self._observe(title)
        if before is not None:
            self._compare(f"After the pass {title!r}", before, tolerance, text_only)

    def finish(self, tolerance: float, text_only: bool) -> Parity:
        """Valid ONNX, and close to the earliest graph that gave finite outputs."""
        assert self._first is not None
        try:
            onnx.checker.check_model(store(self._graph).with_weights_as_inputs(), full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            raise GateError(f"The rewritten graph is not valid ONNX ({first_line(error)}).", OUR_FAULT) from error
        if not self._is_finite(self._first):
            raise InputError("The graph's outputs are not finite.", "Check its weights for NaN and infinities.")
        worst = self._compare("After all passes", self._first, tolerance, text_only)
        compared = (case for case in self._cases if _is_compared(case, text_only))
        return Parity(worst, tolerance, [next(iter(case.feeds.values())).shape for case in compared if case.feeds])

    def _observe(self, title: str) -> None:
        try:
            self._latest = observe(self._graph, self._cases)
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

    def _is_finite(self, observation: Observation) -> bool:
        compared = (run for case, run in zip(self._cases, observation.outputs, strict=True) if case.comparable)
        return all(np.isfinite(values).all() for run in compared for values in run.values())

    def _compare(self, when: str, before: Observation, tolerance: float, text_only: bool) -> float:
        assert self._latest is not None
        is_exact = tolerance <= TOLERANCES["fp32"]
        fix = OUR_FAULT if is_exact else "Nothing was written. Try a wider --precision, or raise --tolerance."
        if any(run[name] for run in self._latest.outputs for name in run.keys() - before.outputs[0].keys()):
            raise GateError("The capacity of sparse relu overflows on a small batch.", "Raise --relu-capacity.")
        worst = 0.0
        for name in before.outputs[0]:
            batches, output = [], f"{when}, the output {name}"
            for case, old_run, new_run in zip(self._cases, before.outputs, self._latest.outputs, strict=True):
                old, new = old_run[name], new_run[name]
                if old.dtype != new.dtype:
                    raise GateError(f"{output} has another type.", OUR_FAULT)
                # An index may flip between near ties when the precision changes.
                compared: np.ndarray | bool = _is_compared(case, text_only) and (is_exact or old.dtype.kind == "f")
                if text_only and case.tokens is not None and old.shape[:2] == case.tokens.shape:
                    compared = case.tokens & compared
                batches.append(OutputPair(new, old, compared))
            worst = max(worst, require_close(output, "the earlier one", batches, tolerance, fix))
        return worst


def _is_compared(case: Case, text_only: bool) -> bool:
    """INT8 is calibrated for text, so random tokens may fall outside its ranges."""
    return case.comparable and not (text_only and case.tokens is None)


def _weight_counts(graph: gs.Graph) -> tuple[int, int]:
    """How many weights are in 2:4 matrices, and how many in others."""
    sizes = [(each.shape[0] * each.shape[1] * len(each.nodes), each.is_2_4) for each in find_linears(graph)[0]]
    return sum(size for size, is_2_4 in sizes if is_2_4), sum(size for size, is_2_4 in sizes if not is_2_4)
