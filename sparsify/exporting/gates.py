"""The checks that an exported file must pass before it is given its name."""

from pathlib import Path

import numpy as np
import onnx

from sparsify.core.errors import GateError, first_line, name_some
from sparsify.core.layers import Linear
from sparsify.exporting.reference import Case, Reference
from sparsify.graph.io import OnnxFile
from sparsify.graph.linears import find_linears
from sparsify.graph.runtime import open_session
from sparsify.rewriting.options import TOLERANCES
from sparsify.rewriting.verifier import OUR_FAULT, Parity

_FP16_MAX = float(np.finfo(np.float16).max)


def require_fp16_range(reference: Reference) -> None:
    """ONNX Runtime computes fp16 graphs in fp32 on a CPU, so it would miss an overflow that a GPU has."""
    for name, peak in reference.peaks.items():
        if peak > _FP16_MAX:
            raise GateError(
                f"Activations at {name} reach {peak:.3g}, past the largest finite fp16 value, {_FP16_MAX:.0f}.",
                "Export with --precision bf16 or fp32.",
            )


def require_valid(path: Path) -> None:
    try:
        onnx.checker.check_model(path, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise GateError(f"The exported graph is not valid ONNX ({first_line(error)}).", OUR_FAULT) from error


def require_same_linears(path: Path, reference: Reference) -> list[Linear]:
    """Each Linear is in the file under its module's name, and 2:4 if it was."""
    linears, _ = find_linears(OnnxFile(path).graph)
    found = {linear.name: linear.is_2_4 for linear in linears}
    if lost := [name for name in reference.is_2_4 if name not in found]:
        raise GateError(f"The exported graph has no constant weight for {name_some(lost)}.", OUR_FAULT)
    if spoiled := [name for name, was_2_4 in reference.is_2_4.items() if was_2_4 and not found[name]]:
        raise GateError(f"No longer 2:4 after export: {name_some(spoiled)}.", OUR_FAULT)
    return linears


def require_parity(path: Path, reference: Reference, precision: str, tolerance: float | None = None) -> Parity:
    """Finite everywhere, and equal to torch on every row that has a token."""
    produced = _run(path, reference.cases, precision)
    tolerance = tolerance or TOLERANCES[precision]
    fix = OUR_FAULT if precision == "fp32" else "Nothing was written. Try --precision fp32."
    worst = 0.0
    for name in reference.cases[0].outputs:
        largest_error = largest_value = 0.0
        for case, outputs in zip(reference.cases, produced, strict=True):
            actual, expected = outputs[name], case.outputs[name]
            if actual.shape != expected.shape:
                raise GateError(f"The output {name} has the shape {actual.shape}, not {expected.shape}.", fix)
            if not (np.isfinite(actual).all() and np.isfinite(expected).all()):
                raise GateError(f"The output {name} is not finite in {precision}.", fix)
            rows = case.inputs["attention_mask"].any(axis=1)
            if (
                precision == "int8"
                and actual.shape[:2] == case.inputs["attention_mask"].shape
                and (actual.ndim > 2 or name != "logits")
            ):
                rows = case.inputs["attention_mask"] != 0  # INT8 is not calibrated for padding
            largest_error = max(largest_error, float(np.abs(actual[rows] - expected[rows]).max()))
            largest_value = max(largest_value, float(np.abs(expected[rows]).max()))
        error = largest_error / (largest_value or 1.0)
        if error > tolerance:
            raise GateError(
                f"The output {name} differs from torch's by {error:.2g} of its range; the limit is {tolerance}.",
                f"{fix} If that error is acceptable, raise --tolerance.",
            )
        worst = max(worst, error)
    return Parity(worst, tolerance, [case.inputs["input_ids"].shape for case in reference.cases])


def _run(path: Path, cases: list[Case], precision: str) -> list[dict[str, np.ndarray]]:
    names = list(cases[0].outputs)
    try:
        session = open_session(path, bf16=precision == "bf16")
        return [dict(zip(names, session.run(names, case.inputs), strict=True)) for case in cases]
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise GateError(f"ONNX Runtime cannot run the export ({first_line(error)}).", OUR_FAULT) from error
