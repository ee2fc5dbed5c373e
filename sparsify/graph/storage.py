"""An ONNX model with its large weights held apart, as arrays.

Protobuf copies a message whole at each step, and stops at 2 GiB. Without the weights, the model is small enough to
copy, infer and check at any size.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
import onnx_graphsurgeon as gs
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper
from onnx.external_data_helper import load_external_data_for_model, load_external_data_for_tensor, uses_external_data
from onnx_graphsurgeon.ir.tensor import LazyValues

from sparsify.core.errors import InputError, first_line
from sparsify.graph.plugins import add_bodies

# Protobuf's limit is 2 GiB; the rest is room for the nodes.
INLINE_LIMIT = 2_000_000_000

_SMALL = 256  # elements; shapes and axes stay in the model, where inference reads them
_PLAIN_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.INT8, TensorProto.UINT8)
_PAGE = 4096
_FREE_INITIALIZERS = 4  # the first IR version in which an initializer need not be an input too


@dataclass
class Stored:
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


def read_model(path: Path) -> tuple[Stored, list[Path]]:
    """The model, and the files that hold it."""
    model = _parse(path)
    external = [tensor for tensor in model.graph.initializer if uses_external_data(tensor)]
    locations = {entry.value for tensor in external for entry in tensor.external_data if entry.key == "location"}
    arrays = {}
    try:
        for tensor in model.graph.initializer:
            if _is_large(tensor.data_type, tuple(tensor.dims)):
                arrays[tensor.name] = _array(tensor, path.parent)
                tensor.CopyFrom(_header(tensor.name, arrays[tensor.name]))
        load_external_data_for_model(model, str(path.parent))
    except Exception as error:  # onnx raises many types for a malformed tensor
        fix = "Keep its external data beside it, whole and not as a link." if external else "Export it again."
        raise InputError(f"Cannot read {path} ({first_line(error)}).", fix) from error
    # A message keeps the memory of what was cleared from it.
    light = onnx.ModelProto.FromString(model.SerializeToString())
    return Stored(light, arrays), [path, *(path.parent / location for location in sorted(locations))]


def _parse(path: Path) -> onnx.ModelProto:
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}.", "Give an ONNX file; `sparsify export` makes one.")
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise InputError(f"{path} is truncated, or is not an ONNX file.", "Export or download it again.") from error
    if not model.graph.node or not model.opset_import:
        raise InputError(f"{path} is empty, truncated or not an ONNX file.", "Export or download it again.")
    return model


def _array(tensor: TensorProto, folder: Path) -> np.ndarray:
    if uses_external_data(tensor):
        tensor = TensorProto.FromString(tensor.SerializeToString())
        load_external_data_for_tensor(tensor, str(folder))
    return numpy_helper.to_array(tensor)


def _is_large(data_type: int, shape: tuple[int, ...]) -> bool:
    return data_type in _PLAIN_TYPES and math.prod(shape) > _SMALL


def _header(name: str, array: np.ndarray) -> TensorProto:
    return TensorProto(name=name, data_type=helper.np_dtype_to_tensor_dtype(array.dtype), dims=array.shape)


def store(graph: gs.Graph) -> Stored:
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
    return Stored(model, arrays)


def write_model(stored: Stored, path: Path) -> None:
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
