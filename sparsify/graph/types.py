"""Infers the type and the static dimensions of each tensor, a node at a time."""

from contextlib import suppress
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import onnx_graphsurgeon as gs
from onnx import helper, numpy_helper
from onnx_graphsurgeon.exporters.onnx_exporter import OnnxExporter

FLOAT16, BFLOAT16, FLOAT32, INT64 = map(np.dtype, (np.float16, ml_dtypes.bfloat16, np.float32, np.int64))
_SHAPE_LIKE = 16  # elements


def dtype_of(tensor: gs.Tensor) -> np.dtype | None:
    if isinstance(tensor, gs.Constant):
        return tensor.values.dtype
    if isinstance(tensor.dtype, int):  # graphsurgeon's form for the types that NumPy lacks
        return helper.tensor_dtype_to_np_dtype(tensor.dtype) if tensor.dtype else None
    return None if tensor.dtype is None else np.dtype(tensor.dtype)


def is_float(tensor: gs.Tensor) -> bool:
    return (dtype := dtype_of(tensor)) is not None and dtype in (FLOAT16, BFLOAT16, FLOAT32)


def rank_of(tensor: gs.Tensor) -> int | None:
    return None if tensor.shape is None else len(tensor.shape)


def static_dim(tensor: gs.Tensor, axis: int) -> int | None:
    known = tensor.shape is not None and -len(tensor.shape) <= axis < len(tensor.shape)
    return dim if known and isinstance(dim := tensor.shape[axis], int) and dim >= 0 else None


def onnx_type(dtype: np.dtype) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)


def is_standard(node: gs.Node) -> bool:
    return node.domain in (None, "", "ai.onnx")


def schema_of(op: str, opset: int) -> onnx.defs.OpSchema | None:
    return onnx.defs.get_schema(op, opset) if onnx.defs.has(op, opset) else None


def default_attributes(schema: onnx.defs.OpSchema) -> dict[str, Any]:
    defaults = {name: each.default_value for name, each in schema.attributes.items() if each.default_value.type}
    values = {name: helper.get_attribute_value(default) for name, default in defaults.items()}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}


def type_proto(tensor: gs.Tensor) -> onnx.TypeProto:
    dtype = dtype_of(tensor)
    return onnx.TypeProto() if dtype is None else helper.make_tensor_type_proto(onnx_type(dtype), tensor.shape)


def output_types(
    node: gs.Node, opset: int, types: dict[str, onnx.TypeProto], values: dict[str, np.ndarray]
) -> dict[str, onnx.TypeProto]:
    """From its operands' types, and the values of those that may hold shapes."""
    schema, proto = onnx.defs.get_schema(node.op, opset), OnnxExporter.export_node(node)
    data = {name: numpy_helper.from_array(each, name) for name, each in values.items()}
    return onnx.shape_inference.infer_node_outputs(schema, proto, types, data, None, [helper.make_opsetid("", opset)])


def infer(node: gs.Node, opset: int) -> None:
    """Set the types of the node's outputs. What cannot be inferred stays as it was."""
    if not is_standard(node) or not onnx.defs.has(node.op, opset):
        return
    captured = (tensor for subgraph in node.subgraphs(recursive=True) for tensor in subgraph.tensors().values())
    outer = [each for each in captured if isinstance(each, gs.Variable) and dtype_of(each) is not None]
    inputs = [tensor for tensor in node.inputs if not tensor.is_empty()]
    small = {x.name: x.values for x in inputs if isinstance(x, gs.Constant) and x.values.size <= _SHAPE_LIKE}
    found = {}
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError):
        found = output_types(node, opset, {tensor.name: type_proto(tensor) for tensor in (*inputs, *outer)}, small)
    for output in node.outputs:
        if output.name in found and (kind := found[output.name].tensor_type).elem_type:
            output.dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type)
            dims = [dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in kind.shape.dim]
            output.shape = dims if kind.HasField("shape") else None
