"""Which nodes must stay in fp32 when the graph moves to a 16-bit type, and why."""

from collections.abc import Mapping

import numpy as np
import onnx
import onnx_graphsurgeon as gs

from sparsify.core.precision import Precision
from sparsify.graph.nodes import scalar_of
from sparsify.graph.plugins import PLUGIN_OPS
from sparsify.graph.types import FLOAT16, dtype_of, is_float, onnx_type, schema_of

# Half of fp16's range: other texts will reach further than the probe's.
_LARGEST = 32768.0
_LARGEST_EXACT_INTEGER = 2048
_SMALLEST = float(np.finfo(np.float16).smallest_normal)
_SUMS = ("ReduceSum", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceProd", "CumSum", "Exp")
_NORMALISING = ("Div", "Tanh", "Softmax", "LayerNormalization", "Log")
_PRODUCTS = ("MatMul", "Gemm", "Conv", "Attention")


def wide_nodes(graph: gs.Graph, precision: Precision, peaks: Mapping[str, float]) -> dict[int, str]:
    """The reason for each such node, by its id."""
    reasons: dict[int, str] = {}
    unbounded: dict[int, str] = {}  # tensors from a square or a sum, until something normalises them
    for node in graph.nodes:
        floats = [tensor for tensor in (*node.inputs, *node.outputs) if is_float(tensor)]
        if not floats or node.op in ("Shape", "Size"):
            continue
        if not _takes(node, np.dtype(precision.dtype), graph.opset):
            reasons[id(node)] = f"{node.op} does not take {precision.dtype}"
        if not precision.overflows:
            continue
        inherited = next((unbounded[id(each)] for each in node.inputs if id(each) in unbounded), None)
        if reason := _may_grow(node, peaks) or (None if node.op in _PRODUCTS else inherited):
            reasons[id(node)] = reason
            if node.op not in _NORMALISING:
                unbounded |= dict.fromkeys(map(id, node.outputs), reason)
        elif any(_peak(tensor, peaks) > _LARGEST for tensor in floats):
            reasons[id(node)] = "its values come near fp16's largest"
    return reasons


def _may_grow(node: gs.Node, peaks: Mapping[str, float]) -> str | None:
    is_square = node.op == "Mul" and node.inputs[0] is node.inputs[1]
    if is_square or node.op in _SUMS or (node.op == "Pow" and scalar_of(node.inputs[1]) == 2):
        return "a square or a sum can overflow fp16"
    if node.op == "Cast" and not is_float(node.inputs[0]):
        return "fp16 rounds large integers" if _peak(node.outputs[0], peaks) > _LARGEST_EXACT_INTEGER else None
    scalars = [scalar_of(tensor) for tensor in node.inputs if is_float(tensor)]
    if not node.op.endswith("uantizeLinear") and any(number and abs(number) < _SMALLEST for number in scalars):
        return "it guards a division with a constant too small for fp16"
    return None


def _peak(tensor: gs.Tensor, peaks: Mapping[str, float]) -> float:
    if not isinstance(tensor, gs.Constant):
        return peaks.get(tensor.name, 0.0)
    if dtype_of(tensor) == FLOAT16 or not tensor.values.size:
        return 0.0
    return max(float(tensor.values.max()), -float(tensor.values.min()))


def _takes(node: gs.Node, dtype: np.dtype, opset: int) -> bool:
    if node.op in PLUGIN_OPS:
        return True
    schema = schema_of(node.op, opset)
    assert schema is not None, "the operators are checked first"
    wanted = f"tensor({onnx.TensorProto.DataType.Name(onnx_type(dtype)).lower()})"
    sides = (node.inputs, schema.inputs), (node.outputs[:1], schema.outputs)
    return all(
        wanted in formals[min(place, len(formals) - 1)].types
        for tensors, formals in sides
        for place, tensor in enumerate(tensors)
        if is_float(tensor)
    )
