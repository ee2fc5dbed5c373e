"""An ONNX model with its large weights held apart, as arrays.

Protobuf copies a message whole at each step, and stops at 2 GiB. Without the weights, the model is small enough to
copy, infer and check at any size.
"""

import math
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx_graphsurgeon as gs
from onnx import TensorProto, helper
from onnx_graphsurgeon.ir.tensor import LazyValues

from sparsify.core.errors import OUR_FAULT, GateError, first_line
from sparsify.graph.plugins.bodies import add_bodies

# Protobuf's limit is 2 GiB; the rest is room for the nodes.
INLINE_LIMIT = 2_000_000_000

_SMALL = 256  # elements; shapes and axes stay in the model, where inference reads them
_PLAIN_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.INT8, TensorProto.UINT8)
_PAGE = 4096
_FREE_INITIALIZERS = 4  # the first IR version in which an initializer need not be an input too


@dataclass
class DetachedModel:
    model: onnx.ModelProto  # the initializers in `arrays` have a name, a type and a shape, but no data
    arrays: dict[str, np.ndarray]

    def add(self, name: str, array: np.ndarray) -> None:
        self.model.graph.initializer.append(tensor_header(name, array))
        self.arrays[name] = array
        self.model.ir_version = max(self.model.ir_version, _FREE_INITIALIZERS)

    def with_weights_as_inputs(self) -> onnx.ModelProto:
        """A valid model that computes the same, when it is fed `arrays`."""
        model = deepcopy(self.model)
        declared = {each.name for each in model.graph.input}
        for index, tensor in reversed(list(enumerate(model.graph.initializer))):
            if tensor.name in self.arrays:
                if tensor.name not in declared:
                    model.graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
                del model.graph.initializer[index]
        return model

    def save(self, path: Path) -> None:
        """The weights go inside the file if they fit, and beside it if not."""
        model = deepcopy(self.model)
        if sum(array.nbytes for array in self.arrays.values()) + model.ByteSize() <= INLINE_LIMIT:
            _save_inline(model, self.arrays, path)
        else:
            _save_external(model, self.arrays, path)


def external_data_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.data")


def is_large(data_type: int, shape: tuple[int, ...]) -> bool:
    return data_type in _PLAIN_TYPES and math.prod(shape) > _SMALL


def tensor_header(name: str, array: np.ndarray) -> TensorProto:
    return TensorProto(name=name, data_type=helper.np_dtype_to_tensor_dtype(array.dtype), dims=array.shape)


def detach_weights(graph: gs.Graph) -> DetachedModel:
    """The graph as a model, which shares the graph's large weights."""
    nested = {name for subgraph in graph.subgraphs(recursive=True) for name in subgraph.tensors()}
    constants = [each for name, each in graph.tensors().items() if isinstance(each, gs.Constant) and name not in nested]
    large = [each for each in constants if is_large(helper.np_dtype_to_tensor_dtype(each.values.dtype), each.shape)]
    arrays = {constant.name: constant.values for constant in large}
    try:
        for constant in large:
            constant.values = LazyValues(tensor_header(constant.name, constant.values))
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


def _save_external(model: onnx.ModelProto, arrays: dict[str, np.ndarray], path: Path) -> None:
    import onnx_ir as ir  # takes half a second

    headers = [each for each in model.graph.initializer if each.name in arrays]
    weights = [ir.Tensor(arrays[each.name], name=each.name) for each in headers]
    written = ir.external_data.convert_tensors_to_external(
        weights, path.parent, external_data_path(path).name, alignment=_PAGE, align_threshold=0
    )
    for header, tensor in zip(headers, written, strict=True):
        header.CopyFrom(ir.serde.serialize_tensor(tensor))
    path.write_bytes(model.SerializeToString())


def _save_inline(model: onnx.ModelProto, arrays: dict[str, np.ndarray], path: Path) -> None:
    """Protobuf serialises all but the weights' bytes, which follow their headers straight from the arrays.

    No library streams them. The peak of pruning bert-base is 550 MiB so, 820 with `onnx.save`, and 1,110 with onnx-ir.
    """
    pieces: list[bytes | memoryview] = []
    for tensor in model.graph.initializer:
        header, values = tensor.SerializeToString(), memoryview(b"")
        if tensor.name in arrays:
            values = np.ascontiguousarray(arrays[tensor.name]).reshape(-1).view(np.uint8).data
            header += _field_start(TensorProto.RAW_DATA_FIELD_NUMBER, len(values))
        pieces += [_field_start(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, len(header) + len(values)), header, values]
    model.graph.ClearField("initializer")
    pieces.insert(0, model.graph.SerializeToString())
    model.ClearField("graph")
    start = model.SerializeToString() + _field_start(onnx.ModelProto.GRAPH_FIELD_NUMBER, sum(map(len, pieces)))
    with path.open("wb") as file:
        file.writelines([start, *pieces])


def _field_start(number: int, size: int) -> bytes:
    """The tag of a length-delimited field, and its size as a varint."""
    start = bytearray([number << 3 | 2])
    while size > 0x7F:
        start.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*start, size])
