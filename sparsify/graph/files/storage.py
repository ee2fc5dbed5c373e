"""An ONNX model with its large weights held apart, as arrays.

Protobuf copies a message whole at each step, and stops at 2 GiB. Without the weights, the model is small enough to
copy, infer and check at any size.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
import onnx_graphsurgeon as gs
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper
from onnx.external_data_helper import ExternalDataInfo, load_external_data_for_tensor, uses_external_data
from onnx_graphsurgeon.ir.tensor import LazyValues

from sparsify.core.errors import OUR_FAULT, GateError, InputError, first_line
from sparsify.core.guards import MIB, inside, refuse_lfs_pointer, require_readable
from sparsify.graph.files.limits import (
    MOST_ELEMENTS,
    nested_nodes,
    require_modest_structure,
    require_within_limit,
    subgraphs,
)
from sparsify.graph.plugins.bodies import add_bodies

# Protobuf's limit is 2 GiB; the rest is room for the nodes.
INLINE_LIMIT = 2_000_000_000

_LARGEST_MESSAGE = 2048 * MIB
_SMALL = 256  # elements; shapes and axes stay in the model, where inference reads them
_PLAIN_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.INT8, TensorProto.UINT8)
_PAGE = 4096
_FREE_INITIALIZERS = 4  # the first IR version in which an initializer need not be an input too


@dataclass
class DetachedModel:
    model: onnx.ModelProto  # the initializers in `arrays` have a name, a type and a shape, but no data
    arrays: dict[str, np.ndarray]

    def add(self, name: str, array: np.ndarray) -> None:
        self.model.graph.initializer.append(_header(name, array))
        self.arrays[name] = array
        self.model.ir_version = max(self.model.ir_version, _FREE_INITIALIZERS)

    def with_weights_as_inputs(self) -> onnx.ModelProto:
        """A valid model that computes the same, when it is fed `arrays`."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        declared = {each.name for each in model.graph.input}
        for index, tensor in reversed(list(enumerate(model.graph.initializer))):
            if tensor.name in self.arrays:
                if tensor.name not in declared:
                    model.graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
                del model.graph.initializer[index]
        return model


def external_data_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.data")


def read_model(path: Path) -> tuple[DetachedModel, list[Path]]:
    """The model, and the files that hold it."""
    model = _parse(path)
    arrays = {}
    try:
        sources = _external_files(model, path)
        for tensor in model.graph.initializer:
            if _is_large(tensor.data_type, tuple(tensor.dims)):
                whole = TensorProto.FromString(tensor.SerializeToString()) if uses_external_data(tensor) else tensor
                arrays[tensor.name] = numpy_helper.to_array(_loaded(whole, sources))
                tensor.CopyFrom(_header(tensor.name, arrays[tensor.name]))
        for tensor in _tensors(model):
            _loaded(tensor, sources)
        require_modest_structure(model, path)
        # A message keeps the memory of what was cleared from it.
        light = onnx.ModelProto.FromString(model.SerializeToString())
    except (InputError, MemoryError):
        raise
    except Exception as error:  # onnx raises many types for a malformed tensor
        fix = "Export it again, and keep any external data beside it, whole."
        raise InputError(f"Cannot read {path} ({first_line(error)}).", fix) from error
    return DetachedModel(light, arrays), [path, *sorted(sources.values())]


def _parse(path: Path) -> onnx.ModelProto:
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}.", "Give an ONNX file; `sparsify export` makes one.")
    require_readable(path, _LARGEST_MESSAGE, "Save it with its weights as external data.")
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        cause = f"{path} is truncated, is nested too deeply, or is not an ONNX file."
        raise InputError(cause, "Export or download it again.") from error
    if not model.graph.node or not model.opset_import:
        raise InputError(f"{path} is empty, truncated or not an ONNX file.", "Export or download it again.")
    if not _is_well_formed(model):
        cause = f"{path} is damaged: a node has no output, or a name is not text."
        raise InputError(cause, "Export or download it again.")
    return model


def _is_well_formed(model: onnx.ModelProto) -> bool:
    """Protobuf gives bytes for a name that is not UTF-8."""
    graph = model.graph
    nodes = [node for body in (graph.node, *(each.node for each in model.functions)) for node, _ in nested_nodes(body)]
    names = [name for node in nodes for name in (node.name, node.op_type, node.domain, *node.input, *node.output)]
    names += [each.name for each in (*graph.input, *graph.output)] + [each.name for each in graph.initializer]
    return all(node.output for node in nodes) and all(isinstance(name, str) for name in names)


def _tensors(model: onnx.ModelProto) -> Iterator[TensorProto]:
    graphs, attributes = [model.graph], [each for function in model.functions for each in function.attribute_proto]
    for body in (model.graph.node, *(function.node for function in model.functions)):
        for node, _ in nested_nodes(body):
            graphs += subgraphs(node)
            attributes += node.attribute
    sparse = [each for graph in graphs for each in graph.sparse_initializer]
    sparse += [each.sparse_tensor for each in attributes if each.HasField("sparse_tensor")]
    if sum(abs(math.prod(each.dims)) for each in sparse) > 8 * MOST_ELEMENTS:
        raise ValueError(f"its sparse tensors stand for more than the limit of {8 * MOST_ELEMENTS:,} elements")
    yield from (tensor for graph in graphs for tensor in graph.initializer)
    yield from (tensor for each in attributes for tensor in (*each.tensors, *[each.t] * each.HasField("t")))
    yield from (tensor for each in sparse for tensor in (each.values, each.indices))


def _external_files(model: onnx.ModelProto, path: Path) -> dict[str, Path]:
    """By the location that the model gives for each."""
    entries = [ExternalDataInfo(tensor) for tensor in _tensors(model) if uses_external_data(tensor)]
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


def _loaded(tensor: TensorProto, files: dict[str, Path]) -> TensorProto:
    if uses_external_data(tensor):
        # onnx follows no link, and every file of a Hub snapshot is one. `inside` has seen where it leads.
        file = files[ExternalDataInfo(tensor).location].resolve()
        tensor.external_data.add(key="location", value=file.name)
        load_external_data_for_tensor(tensor, str(file.parent))
        tensor.data_location = TensorProto.DEFAULT
        del tensor.external_data[:]
    return tensor


def _is_large(data_type: int, shape: tuple[int, ...]) -> bool:
    return data_type in _PLAIN_TYPES and math.prod(shape) > _SMALL


def _header(name: str, array: np.ndarray) -> TensorProto:
    return TensorProto(name=name, data_type=helper.np_dtype_to_tensor_dtype(array.dtype), dims=array.shape)


def detach_weights(graph: gs.Graph) -> DetachedModel:
    """The graph as a model, which shares the graph's large weights."""
    nested = {name for subgraph in graph.subgraphs(recursive=True) for name in subgraph.tensors()}
    constants = [each for name, each in graph.tensors().items() if isinstance(each, gs.Constant) and name not in nested]
    large = [each for each in constants if _is_large(helper.np_dtype_to_tensor_dtype(each.values.dtype), each.shape)]
    arrays = {constant.name: constant.values for constant in large}
    try:
        for constant in large:
            constant.values = LazyValues(_header(constant.name, constant.values))
        model = gs.export_onnx(graph)
    finally:
        for constant in large:
            constant.values = arrays[constant.name]
    add_bodies(model)
    # Old parsers know only old IR versions.
    oldest = helper.find_min_ir_version_for(list(model.opset_import), ignore_unknown=True)
    model.ir_version = max(oldest, _FREE_INITIALIZERS)
    return DetachedModel(model, arrays)


def require_valid(model: onnx.ModelProto | Path, what: str) -> None:
    """For a model of our own making."""
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise GateError(f"{what} is not valid ONNX ({first_line(error)}).", OUR_FAULT) from error


def write_model(stored: DetachedModel, path: Path) -> None:
    """The weights go inside the file if they fit, and beside it if not."""
    model = onnx.ModelProto()
    model.CopyFrom(stored.model)
    if sum(array.nbytes for array in stored.arrays.values()) + model.ByteSize() <= INLINE_LIMIT:
        with path.open("wb") as file:
            _write_inline(model, stored.arrays, file)
        return
    with (data := external_data_path(path)).open("wb") as file:
        for tensor in model.graph.initializer:
            if (array := stored.arrays.get(tensor.name)) is not None:
                file.write(bytes(-file.tell() % _PAGE))
                tensor.data_location = TensorProto.EXTERNAL
                for key, value in (("location", data.name), ("offset", file.tell()), ("length", array.nbytes)):
                    tensor.external_data.add(key=key, value=str(value))
                _write_array(array, file)
    path.write_bytes(model.SerializeToString())


def _write_inline(model: onnx.ModelProto, arrays: dict[str, np.ndarray], file: BinaryIO) -> None:
    """Protobuf's wire format, a weight at a time; serialising the whole model would hold three copies of them."""
    pieces = []
    for tensor in model.graph.initializer:
        array = arrays.get(tensor.name, np.empty(0))
        head = tensor.SerializeToString()
        head += _field_start(TensorProto.RAW_DATA_FIELD_NUMBER, array.nbytes) if array.size else b""
        pieces.append((_field_start(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, len(head) + array.nbytes) + head, array))
    model.graph.ClearField("initializer")
    graph = model.graph.SerializeToString()
    model.ClearField("graph")
    size = len(graph) + sum(len(head) + array.nbytes for head, array in pieces)
    # The opsets go last, so that a file cut short cannot pass for whole.
    opsets = onnx.ModelProto(opset_import=model.opset_import).SerializeToString()
    model.ClearField("opset_import")
    file.write(model.SerializeToString() + _field_start(onnx.ModelProto.GRAPH_FIELD_NUMBER, size) + graph)
    for head, array in pieces:
        file.write(head)
        _write_array(array, file)
    file.write(opsets)


def _write_array(array: np.ndarray, file: BinaryIO) -> None:
    file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def _field_start(number: int, size: int) -> bytes:
    """The tag of a length-delimited field, and its size as a varint."""
    start = bytearray([number << 3 | 2])
    while size > 0x7F:
        start.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*start, size])
