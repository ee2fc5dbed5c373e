"""The places where a graph multiplies by a constant weight, and along which axis."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx_graphsurgeon as gs

from sparsify.core.layers import SPARSE_LINEAR
from sparsify.graph.analysis.constants import Constants
from sparsify.graph.nodes import all_nodes
from sparsify.graph.plugins import SPMM

# For operators that take a [K, N] weight: its place among the inputs, and its zero point's.
_MATRIX_OPERANDS = {
    "MatMul": (1, None),
    "Gemm": (1, None),
    "FusedMatMul": (1, None),
    "FusedGemm": (1, None),
    "GemmFastGelu": (1, None),
    "Attention": (1, None),
    "QAttention": (1, 7),
    "MatMulInteger": (1, 3),
    "DynamicQuantizeMatMul": (1, 3),
    "MatMulIntegerToFloat": (1, 5),
    "QLinearMatMul": (3, 5),
    SPMM: (3, None),
}
_EITHER_SIDE = ("MatMul", "Gemm", "FusedMatMul", "FusedGemm")
_CONVOLUTIONS = ("Conv", "FusedConv")
_HINTS_OF_A_PRODUCT = ("MatMul", "Gemm", "Conv", "Einsum", "Linear", "Fc", "FC", "LSTM", "GRU", "RNN")


@dataclass(frozen=True)
class WeightUse:
    node: gs.Node
    operand: int
    reduction_axis: int
    output_axis: int
    zero_point: int | None = None

    @property
    def tensor(self) -> gs.Tensor:
        return self.node.attrs["weight"] if self.node.op == SPARSE_LINEAR else self.node.inputs[self.operand]

    def value(self, constants: Constants) -> np.ndarray:
        weight = constants.value(self.tensor)
        inputs = self.node.inputs
        if self.zero_point is not None and self.zero_point < len(inputs) and inputs[self.zero_point] in constants:
            # Wrapping around is harmless: only whether the difference is zero matters.
            return weight - constants.value(inputs[self.zero_point])
        return weight


def weight_uses(graph: gs.Graph, constants: Constants) -> Iterator[WeightUse]:
    for node in all_nodes(graph):
        operand, zero_point = _MATRIX_OPERANDS.get(node.op, (1, None))
        if node.op == SPARSE_LINEAR and isinstance(node.attrs.get("weight"), gs.Constant):
            yield WeightUse(node, 1, reduction_axis=0, output_axis=1)
        if len(node.inputs) <= operand or node.outputs[0] in constants:
            continue
        if node.op in _CONVOLUTIONS and node.inputs[1] in constants:
            yield WeightUse(node, 1, reduction_axis=1, output_axis=0)
        elif node.op in _MATRIX_OPERANDS and node.inputs[operand] in constants:
            reduction, output = (-1, -2) if node.attrs.get("transB") else (-2, -1)
            yield WeightUse(node, operand, reduction, output, zero_point)
        elif node.op in _EITHER_SIDE and node.inputs[0] in constants:
            reduction, output = (-2, -1) if node.attrs.get("transA") else (-1, -2)
            yield WeightUse(node, 0, reduction, output)


def unread_products(graph: gs.Graph, constants: Constants) -> Iterator[gs.Node]:
    """Nodes that seem to multiply by a weight, in a layout that is not known here."""
    for node in all_nodes(graph):
        known = node.op in _MATRIX_OPERANDS or node.op in _CONVOLUTIONS or node.op.endswith("uantizeLinear")
        if known or not any(hint in node.op for hint in _HINTS_OF_A_PRODUCT):
            continue
        if any(tensor in constants for tensor in node.inputs) and node.outputs[0] not in constants:
            yield node
