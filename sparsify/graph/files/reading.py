"""Reads an ONNX file from anywhere, within the limits and within its folder.

With onnx, not onnx-ir, whose import alone would add a quarter to the time of `check` on bert-base.
"""

import math
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper
from onnx.external_data_helper import ExternalDataInfo, load_external_data_for_tensor, uses_external_data

from sparsify.core.errors import InputError, first_line
from sparsify.core.guards import MIB, inside, refuse_lfs_pointer, require_readable
from sparsify.graph.files.limits import MOST_ELEMENTS, require_modest_structure, require_within_limit
from sparsify.graph.files.protos import model_nodes, model_tensors
from sparsify.graph.files.storage import DetachedModel, is_large, tensor_header

_LARGEST_MESSAGE = 2048 * MIB


def read_onnx(path: Path) -> tuple[DetachedModel, list[Path]]:
    """The model, and the files that hold it."""
    model, arrays = _parse(path), {}
    try:
        tensors, sparse = model_tensors(model)
        if sum(abs(math.prod(each.dims)) for each in sparse) > 8 * MOST_ELEMENTS:
            raise ValueError(f"its sparse tensors stand for more than the limit of {8 * MOST_ELEMENTS:,} elements")
        files = _external_files([ExternalDataInfo(each) for each in tensors if uses_external_data(each)], path)
        for tensor in model.graph.initializer:
            if is_large(tensor.data_type, tuple(tensor.dims)):
                folder = _follow_link(tensor, files) if uses_external_data(tensor) else None
                arrays[tensor.name] = numpy_helper.to_array(tensor, folder)
                tensor.CopyFrom(tensor_header(tensor.name, arrays[tensor.name]))
        for tensor in filter(uses_external_data, tensors):
            load_external_data_for_tensor(tensor, _follow_link(tensor, files))
        require_modest_structure(model, path)
        # A message keeps the memory of what was cleared from it.
        light = onnx.ModelProto.FromString(model.SerializeToString())
    except (InputError, MemoryError):
        raise
    except Exception as error:  # onnx raises many types for a malformed tensor
        fix = "Export it again, and keep any external data beside it, whole."
        raise InputError(f"Cannot read {path} ({first_line(error)}).", fix) from error
    return DetachedModel(light, arrays), [path, *sorted(files.values())]


def _parse(path: Path) -> onnx.ModelProto:
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}.", "Give an ONNX file; `sparsify export` makes one.")
    require_readable(path, _LARGEST_MESSAGE, "Save it with its weights as external data.")
    fix = "Export or download it again."
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise InputError(f"{path} is truncated, is nested too deeply, or is not an ONNX file.", fix) from error
    if not model.graph.node or not model.opset_import:
        raise InputError(f"{path} is empty, truncated or not an ONNX file.", fix)
    if not _is_well_formed(model):
        raise InputError(f"{path} is damaged: a node has no output, or a name is not text.", fix)
    return model


def _is_well_formed(model: onnx.ModelProto) -> bool:
    """Protobuf gives bytes for a name that is not UTF-8."""
    graph, nodes = model.graph, model_nodes(model)
    names = [name for node in nodes for name in (node.name, node.op_type, node.domain, *node.input, *node.output)]
    names += [each.name for each in (*graph.input, *graph.output)] + [each.name for each in graph.initializer]
    return all(node.output for node in nodes) and all(isinstance(name, str) for name in names)


def _external_files(entries: list[ExternalDataInfo], path: Path) -> dict[str, Path]:
    """By the location that the model gives for each."""
    files = {name: inside(path.parent, name, path) for name in {entry.location for entry in entries}}
    for file in files.values():
        if not file.is_file():
            raise InputError(f"{path.name} needs {file}, which is missing.", "Keep its external data beside it.")
        refuse_lfs_pointer(file)
    sizes = {name: file.stat().st_size for name, file in files.items()}
    # Tensors can share bytes, as tied weights do. Each gets its own copy in memory.
    wanted = sum(min(each.length or math.inf, max(0, sizes[each.location] - (each.offset or 0))) for each in entries)
    present = sum({file.resolve(): sizes[name] for name, file in files.items()}.values())
    require_within_limit(path, int(wanted), 4 * present + 64 * MIB, "bytes of tensors in its external data")
    return files


def _follow_link(tensor: onnx.TensorProto, files: dict[str, Path]) -> str:
    """Points the tensor at the file itself, and returns that file's folder.

    onnx follows no link, and every file of a Hub snapshot is one. `inside` has seen where it leads.
    """
    file = files[ExternalDataInfo(tensor).location].resolve()
    tensor.external_data.add(key="location", value=file.name)
    return str(file.parent)
