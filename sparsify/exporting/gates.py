"""The checks that an exported file must pass before it is given its name."""

from pathlib import Path

import numpy as np
import onnx

from sparsify.core.errors import OUR_FAULT, GateError, first_line, name_some
from sparsify.core.layers import Linear
from sparsify.core.parity import OutputPair, Parity, require_close
from sparsify.exporting.reference import Case, Reference
from sparsify.graph.analysis.linears import find_linears
from sparsify.graph.files.onnx_file import OnnxFile
from sparsify.graph.runtime import open_session
from sparsify.rewriting.options import TOLERANCES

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
    wider = "Nothing was written. Try --precision fp32, or if that error is acceptable, raise --tolerance."
    fix, worst = OUR_FAULT if precision == "fp32" else wider, 0.0
    for name in reference.cases[0].outputs:
        batches = []
        for case, outputs in zip(reference.cases, produced, strict=True):
            expected, tokens = case.outputs[name], case.inputs["attention_mask"] != 0
            if not np.isfinite(expected).all():
                raise GateError(
                    f"The output {name} is not finite in torch.", "Check the weights for NaN and infinities."
                )
            by_token = expected.shape[:2] == tokens.shape and (expected.ndim > 2 or name != "logits")
            # INT8 is not calibrated for padding.
            batches.append(
                OutputPair(outputs[name], expected, tokens if precision == "int8" and by_token else tokens.any(1))
            )
        worst = max(worst, require_close(f"In {precision}, the output {name}", "torch's", batches, tolerance, fix))
    return Parity(worst, tolerance, [case.inputs["input_ids"].shape for case in reference.cases])


def _run(path: Path, cases: list[Case], precision: str) -> list[dict[str, np.ndarray]]:
    names = list(cases[0].outputs)
    try:
        session = open_session(path, bf16=precision == "bf16")
        return [dict(zip(names, session.run(names, case.inputs), strict=True)) for case in cases]
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise GateError(f"ONNX Runtime cannot run the export ({first_line(error)}).", OUR_FAULT) from error
