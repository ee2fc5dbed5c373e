"""Finds the activation after a product, and tells which function it is from its values, however it is spelled."""

import math
from dataclasses import dataclass

import numpy as np
import onnx_graphsurgeon as gs

from sparsify.graph.analysis.constants import evaluate_node
from sparsify.graph.analysis.projections import ACTIVATION_OPS, ELEMENTWISE_OPS
from sparsify.graph.editor import Editor
from sparsify.graph.types import is_float

# Close together where functions bend, and on to fp16's limit, where a clipped one shows.
_POINTS = np.concatenate([np.linspace(0, 8, 257), np.geomspace(8, 6e4, 32)]).astype(np.float32)
_GRID = np.concatenate([-_POINTS, _POINTS])
_GELU = _GRID / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (_GRID + 0.044715 * _GRID**3)))
_GELU_LIMIT = 1e-3  # its erf and tanh forms differ by up to 4.7e-4


@dataclass(frozen=True)
class Activation:
    name: str | None  # relu, gelu, or None for any other function
    output: gs.Variable


def elementwise_after(tensor: gs.Tensor, largest_constant: float = math.inf) -> list[gs.Node]:
    """In the order that they run."""
    reached: dict[int, gs.Node] = {}
    waiting, made_here = list(tensor.outputs), {id(tensor)}
    while waiting:
        if (node := waiting.pop()).op in ELEMENTWISE_OPS and id(node) not in reached:
            # A residual sum or a spelled-out LayerNorm leads on to the rest of the model.
            others = [x for x in node.inputs if id(x) not in made_here]
            if all(isinstance(x, gs.Constant) and x.values.size <= largest_constant for x in others):
                reached[id(node)] = node
                made_here.add(id(node.outputs[0]))
                waiting += node.outputs[0].outputs
    return list(reached.values())


def activation_after(edit: Editor, tensor: gs.Tensor) -> Activation | None:
    """None unless only the activation reads `tensor`, and only its result is read."""
    nodes = elementwise_after(tensor, largest_constant=1)
    while nodes and nodes[-1].op == "Cast":  # it belongs to what follows
        nodes.pop()
    inside = {id(node) for node in nodes}
    if not any(node.op in ACTIVATION_OPS for node in nodes):
        return None
    *inner, output = [tensor, *(node.outputs[0] for node in nodes)]
    if any(edit.is_output(each) or any(id(reader) not in inside for reader in each.outputs) for each in inner):
        return None
    values = {tensor.name: _GRID}
    for node in nodes:
        constants = {x.name: x.values.astype(np.float32) for x in node.inputs if isinstance(x, gs.Constant)}
        operands = {x.name: (values | constants)[x.name] for x in node.inputs}
        if node.op == "Cast" and is_float(node.outputs[0]):
            values[node.outputs[0].name] = operands[node.inputs[0].name]
        else:
            values[node.outputs[0].name] = evaluate_node(node, operands, edit.graph.opset)[0]
    result = values[output.name]
    if np.array_equal(result, np.maximum(_GRID, 0)):
        return Activation("relu", output)
    is_gelu = result.shape == _GRID.shape and np.allclose(result, _GELU, _GELU_LIMIT, _GELU_LIMIT)
    return Activation("gelu" if is_gelu else None, output)
