"""A model repository for Triton Inference Server: REPOSITORY/NAME/config.pbtxt and REPOSITORY/NAME/1/model.plan."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from sparsify.core.errors import InputError
from sparsify.core.manifest import MANIFEST_NAME, write_manifest
from sparsify.core.outputs import staged_folder
from sparsify.core.shapes import Profile
from sparsify.engine.job import PLAN

_TYPES = {"float16": "FP16", "float32": "FP32", "bfloat16": "BF16"} | {
    name: name.upper() for name in ("bool", "uint8", "int8", "int32", "int64")
}


@dataclass(frozen=True)
class _Tensor:
    name: str
    dtype: str
    dims: list[int | str | None]


def model_folder(repository: Path, onnx: Path) -> Path:
    """The model is named after the ONNX file."""
    return repository / (re.sub(r"[^A-Za-z0-9_.-]", "_", onnx.stem).lstrip(".") or "model")


def configuration(onnx: Path, name: str, profile: Profile, has_int64: bool) -> str:
    inputs, outputs = _signature(onnx)
    leading = {tensor.dims[0] if tensor.dims else 0 for tensor in inputs + outputs}
    # Triton batches along a first axis that every tensor has, and may send a batch of one.
    batches = all(not isinstance(dim, int) for dim in leading) and {shape[0] for shape in profile.min.values()} == {1}
    largest = min(shape[0] for shape in profile.max.values()) if batches else 0
    lines = [f"name: {_quoted(name)}", 'platform: "tensorrt_plan"', f"max_batch_size: {largest}"]
    for side, tensors in (("input", inputs), ("output", outputs)):
        for tensor in tensors:
            dtype = "int32" if tensor.dtype == "int64" and not has_int64 else tensor.dtype
            if dtype not in _TYPES:
                raise InputError(f"Triton cannot serve {tensor.name}, of type {dtype}.", "Leave out --triton.")
            dims = [dim if isinstance(dim, int) else -1 for dim in tensor.dims]
            # TensorRT fixes an input's axis whose smallest and largest sizes agree.
            if tensor.name in profile.min:
                bounds = zip(profile.min[tensor.name], profile.max[tensor.name], strict=True)
                dims = [low if low == high else -1 for low, high in bounds]
            dims = dims[batches:]
            lines += [f"{side} {{", f"  name: {_quoted(tensor.name)}", f"  data_type: TYPE_{_TYPES[dtype]}"]
            lines += [f"  dims: {dims}"] if dims else ["  dims: [1]", "  reshape { shape: [] }"]
            lines.append("}")
    return "\n".join(lines) + "\n"


def write_model(folder: Path, plan: Path, config: str) -> None:
    with staged_folder(folder) as staged:
        (staged / "config.pbtxt").write_text(config, encoding="utf-8")
        (staged / "1").mkdir()
        shutil.copyfile(plan, staged / "1" / PLAN)
        write_manifest(staged / MANIFEST_NAME, "triton", source=str(plan), options={}, libraries=[])


def _signature(onnx: Path) -> tuple[list[_Tensor], list[_Tensor]]:
    from sparsify.graph.files.onnx_file import OnnxFile
    from sparsify.graph.types import dtype_of

    graph = OnnxFile(onnx).graph
    for tensor in (*graph.inputs, *graph.outputs):
        if tensor.shape is None or dtype_of(tensor) is None:
            raise InputError(
                f"The graph does not declare the shape and type of {tensor.name}, which Triton needs.",
                "Run `sparsify rewrite` on it first.",
            )
    inputs, outputs = (
        [_Tensor(each.name, str(dtype_of(each)), list(each.shape)) for each in side]
        for side in (graph.inputs, graph.outputs)
    )
    return inputs, outputs


def _quoted(text: str) -> str:
    from google.protobuf.text_encoding import CEscape

    return f'"{CEscape(text.encode(), as_utf8=False)}"'
