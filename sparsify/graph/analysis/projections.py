"""A graph's encoder projections: a product with a direct constant, and the bias that follows it."""

from dataclasses import dataclass

import numpy as np
import onnx_graphsurgeon as gs

from sparsify.graph.analysis.constants import Constants
from sparsify.graph.analysis.linears import is_on_plugin, named_uses
from sparsify.graph.analysis.roles import structural_kinds
from sparsify.graph.analysis.weights import weight_uses
from sparsify.graph.editor import Editor
from sparsify.graph.nodes import operands, other_operand, sole_reader
from sparsify.graph.types import is_float

ACTIVATION_OPS = ("Erf", "Tanh", "Gelu", "Relu", "Sigmoid", "LeakyRelu", "Softplus", "Swish", "HardSwish", "Mish")
ELEMENTWISE_OPS = (*ACTIVATION_OPS, "Add", "Sub", "Mul", "Div", "Pow", "Sqrt", "Neg", "Cast", "Identity", "Max", "Min")


@dataclass(frozen=True)
class Projection:
    name: str
    node: gs.Node  # a MatMul, a Gemm or a 1x1 Conv
    output_axis: int  # of the weight
    bias: gs.Constant | None
    last: gs.Node  # the node that adds the bias, or `node`

    @property
    def input(self) -> gs.Tensor:
        return self.node.inputs[0]

    @property
    def weight(self) -> gs.Constant:
        return self.node.inputs[1]

    @property
    def output(self) -> gs.Variable:
        return self.last.outputs[0]

    @property
    def matrix(self) -> np.ndarray:
        """[outputs, inputs], as torch has it."""
        rows = np.moveaxis(self.weight.values, self.output_axis, 0)
        return rows.reshape(len(rows), -1)


def encoder_projections(edit: Editor) -> list[Projection]:
    """Declines the encoder's other products."""
    graph, found = edit.graph, []
    top_level = {id(node) for node in graph.nodes}
    for use, name, role in named_uses(graph, Constants(graph)):
        node, weight = use.node, use.tensor
        if role != "encoder":
            continue
        if not isinstance(weight, gs.Constant) or not is_float(weight):
            edit.decline(name, "its weight is already quantised")
        elif id(node) not in top_level or use.operand != 1 or not _is_plain(node, weight):
            edit.decline(name, "it is not a plain product of activations and a matrix")
        else:
            bias, last = bias_after(edit, node, weight.shape[1])
            found.append(Projection(name, node, use.output_axis % len(weight.shape), bias, last))
    return found


def bias_after(edit: Editor, node: gs.Node, width: int) -> tuple[gs.Constant | None, gs.Node]:
    """A product's bias, and the node that adds it."""
    add = sole_reader(node.outputs[0], "Add") if node.op == "MatMul" else None
    if add and not edit.is_output(node.outputs[0]):
        addend = other_operand(add, node.outputs[0])
        if isinstance(addend, gs.Constant) and tuple(addend.shape) == (width,):
            return addend, add
    return operands(node, 3)[2], node


def kinds_by_node(graph: gs.Graph) -> dict[int, str]:
    """The kind of each weight product, by its node's id."""
    uses = list(weight_uses(graph, constants := Constants(graph)))
    return {id(use.node): kind for use, kind in zip(uses, structural_kinds(graph, constants, uses), strict=True)}


def plugin_kinds(graph: gs.Graph) -> set[str]:
    """The kinds of projection that are on the sparse linear."""
    kind_of = kinds_by_node(graph)
    return {kind_of[id(use.node)] for use in weight_uses(graph, Constants(graph)) if is_on_plugin(use)}


def _is_plain(node: gs.Node, weight: gs.Constant) -> bool:
    bias = operands(node, 3)[2]
    if bias is not None and not (isinstance(bias, gs.Constant) and bias.values.ndim == 1 and bias.values.size > 1):
        return False
    if node.op == "Conv":
        return tuple(weight.shape[2:]) == (1, 1) and node.attrs.get("group", 1) == 1
    scaled = node.attrs.get("alpha", 1) != 1 or node.attrs.get("beta", 1) != 1
    return node.op in ("MatMul", "Gemm") and len(weight.shape) == 2 and not scaled and not node.attrs.get("transA")
