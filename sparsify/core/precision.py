"""The precisions that a graph and its engine can have, one row each."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Precision:
    name: str  # as `--precision` takes it
    dtype: str  # of its weights, by NumPy's name
    # The largest error allowed, by the measure in `parity.py`: of a graph in ONNX Runtime, and of an engine on a GPU.
    tolerance: float
    engine_tolerance: float
    builder_flags: tuple[str, ...]  # for a TensorRT without strong typing; trtexec and Polygraphy spell them alike
    has_sparse_tactics: bool = True


FP16 = Precision(name="fp16", dtype="float16", tolerance=2e-2, engine_tolerance=0.05, builder_flags=("--fp16",))
BF16 = Precision(name="bf16", dtype="bfloat16", tolerance=0.1, engine_tolerance=0.1, builder_flags=("--bf16",))
FP32 = Precision(
    name="fp32",
    dtype="float32",
    tolerance=1e-3,
    engine_tolerance=0.02,  # engines compute it in TF32
    builder_flags=(),
    has_sparse_tactics=False,
)
INT8 = Precision(name="int8", dtype="int8", tolerance=0.3, engine_tolerance=0.3, builder_flags=("--fp16", "--int8"))

PRECISIONS = {each.name: each for each in (FP16, BF16, FP32, INT8)}


def precisions_of(dtypes: Collection[str]) -> list[Precision]:
    return [each for each in PRECISIONS.values() if each.dtype in dtypes]
