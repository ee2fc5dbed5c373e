"""A model repository for Triton Inference Server: REPOSITORY/NAME/config.pbtxt and REPOSITORY/NAME/1/model.plan."""

import re
import shutil
from pathlib import Path

from google.protobuf.text_encoding import CEscape

from sparsify.core.errors import InputError
from sparsify.core.manifest import MANIFEST_NAME, write_manifest
from sparsify.core.outputs import require_free_folder, staged_folder
from sparsify.core.precision import PRECISIONS
from sparsify.core.shapes import Profile
from sparsify.engine.backends import backend_classes
from sparsify.engine.backends.common.base import Backend
from sparsify.engine.job import PLAN, Job
from sparsify.graph.files.onnx_file import OnnxFile
from sparsify.graph.types import dtype_of

# Triton spells a precision as we do, and its other types as NumPy does.
_TYPES = {each.dtype: each.name for each in PRECISIONS.values()} | {x: x for x in ("bool", "uint8", "int32", "int64")}


def model_folder(repository: Path, backend: Backend, job: Job, force: bool) -> Path:
    """The model is named after the ONNX file. What would stop it from being written is raised now."""
    spelt_out = "".join(char if char.isascii() else f"u{ord(char):04x}" for char in job.onnx.stem)
    folder = repository / (re.sub(r"[^A-Za-z0-9_.-]", "_", spelt_out).lstrip(".") or "model")
    if folder.is_relative_to(job.folder) or job.folder.is_relative_to(repository):
        raise InputError("The Triton repository and the build folder overlap.", "Give --triton a folder of its own.")
    if job.plugins and not backend.embeds_plugins:
        able = " or ".join(each.name for each in backend_classes() if each.embeds_plugins)
        raise InputError("For Triton, a plan must hold its plugins.", f"Use --backend {able}, which puts them in.")
    require_free_folder(folder, "triton", ["config.pbtxt", f"1/{PLAN}"], job.graph.paths, force)
    return folder


def configuration(onnx: Path, name: str, profile: Profile, has_int64: bool) -> str:
    """Written by hand: protobuf's text format would need Triton's schema, which only its client package has."""
    graph = OnnxFile(onnx).graph
    for tensor in (*graph.inputs, *graph.outputs):
        if tensor.shape is None or dtype_of(tensor) is None:
            raise InputError(
                f"The graph does not declare the shape and type of {tensor.name}, which Triton needs.",
                "Run `sparsify rewrite` on it first.",
            )
    leading = {tensor.shape[0] if tensor.shape else 0 for tensor in (*graph.inputs, *graph.outputs)}
    # Triton batches along a first axis that every tensor has, and may send a batch of one.
    batches = all(not isinstance(dim, int) for dim in leading) and {shape[0] for shape in profile.min.values()} == {1}
    largest = min(shape[0] for shape in profile.max.values()) if batches else 0
    lines = [f"name: {_quoted(name)}", 'platform: "tensorrt_plan"', f"max_batch_size: {largest}"]
    for side, tensors in (("input", graph.inputs), ("output", graph.outputs)):
        for tensor in tensors:
            dtype = str(dtype_of(tensor))
            if dtype == "int64" and not has_int64:
                dtype = "int32"
            if dtype not in _TYPES:
                raise InputError(f"Triton cannot serve {tensor.name}, of type {dtype}.", "Leave out --triton.")
            dims = [dim if isinstance(dim, int) else -1 for dim in tensor.shape]
            # TensorRT fixes an input's axis whose smallest and largest sizes agree.
            if tensor.name in profile.min:
                bounds = zip(profile.min[tensor.name], profile.max[tensor.name], strict=True)
                dims = [low if low == high else -1 for low, high in bounds]
            if batches:
                dims = dims[1:]
            lines += [f"{side} {{", f"  name: {_quoted(tensor.name)}", f"  data_type: TYPE_{_TYPES[dtype].upper()}"]
            lines += [f"  dims: {dims}"] if dims else ["  dims: [1]", "  reshape { shape: [] }"]
            lines.append("}")
    return "\n".join(lines) + "\n"


def save_model_folder(folder: Path, plan: Path, config: str) -> None:
    with staged_folder(folder) as staged:
        (staged / "config.pbtxt").write_text(config, encoding="utf-8")
        (staged / "1").mkdir()
        shutil.copyfile(plan, staged / "1" / PLAN)
        write_manifest(staged / MANIFEST_NAME, "triton", source=str(plan), options={}, libraries=[])


def triton_notes(backend: Backend, job: Job) -> list[str]:
    if backend.why_no_triton:
        return [backend.why_no_triton]
    notes = [f"Triton must have this TensorRT version ({backend.version or 'unknown'}) and the same kind of GPU."]
    if job.plugins:
        notes.append("The plan holds its plugins. Start Triton with --backend-config=tensorrt,version-compatible=true.")
    return notes


def _quoted(text: str) -> str:
    return f'"{CEscape(text.encode(), as_utf8=False)}"'
