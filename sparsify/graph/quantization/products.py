"""Reads a product that is quantised as `int8.py` does it: its input, its weight and its output."""

from dataclasses import dataclass

import numpy as np
import onnx_graphsurgeon as gs

from sparsify.core.precision import Precision, precisions_of
from sparsify.graph.analysis.constants import Constants
from sparsify.graph.analysis.projections import bias_after
from sparsify.graph.editor import Editor
from sparsify.graph.nodes import all_nodes, producer, sole_reader
from sparsify.graph.types import dtype_of


@dataclass(frozen=True)
class Rounding:
    """A QuantizeLinear and DequantizeLinear pair, with one step."""

    levels: gs.Tensor  # between the two
    step: np.ndarray


@dataclass(frozen=True)
class QuantisedProduct:
    before: Rounding
    matrix: np.ndarray  # [outputs, inputs], in INT8
    steps: np.ndarray  # for each output
    bias: gs.Constant | None
    after: Rounding


def rounding_precision(graph: gs.Graph) -> Precision | None:
    """That to which the graph rounds its activations, if it does."""
    constants = Constants(graph)
    quantisers = (node for node in all_nodes(graph) if node.op == "QuantizeLinear" and node.inputs[0] not in constants)
    return next(iter(precisions_of({str(dtype_of(node.outputs[0])) for node in quantisers})), None)


def quantised_product(edit: Editor, constants: Constants, node: gs.Node) -> QuantisedProduct | None:
    x, weight = (producer(each, "DequantizeLinear") for each in node.inputs[:2])
    if node.op != "MatMul" or (before := _rounding(x)) is None or weight is None or node.inputs[1] not in constants:
        return None
    levels, steps = (constants.value(each) for each in weight.inputs[:2])
    by_output = steps.size == 1 or (steps.ndim == 1 and weight.attrs.get("axis", 1) in (1, -1))
    if levels.dtype != np.int8 or levels.ndim != 2 or not by_output:
        return None
    bias, last = bias_after(edit, node, levels.shape[1])
    if (after := rounding_after(edit, last.outputs[0])) is None:
        return None
    return QuantisedProduct(before, levels.T, np.broadcast_to(steps.reshape(-1), levels.shape[1]), bias, after)


def rounding_after(edit: Editor, tensor: gs.Tensor) -> Rounding | None:
    """If nothing else reads `tensor`."""
    quantiser = None if edit.is_output(tensor) else sole_reader(tensor, "QuantizeLinear")
    found = _rounding(sole_reader(quantiser.outputs[0], "DequantizeLinear")) if quantiser else None
    step = quantiser.inputs[1] if quantiser else None
    return found if found and isinstance(step, gs.Constant) and np.array_equal(step.values, found.step) else None


def _rounding(dequantiser: gs.Node | None) -> Rounding | None:
    if dequantiser is None:
        return None
    levels, step = dequantiser.inputs[:2]
    if not isinstance(step, gs.Constant) or step.values.ndim or dtype_of(levels) != np.int8:
        return None
    return Rounding(levels, step.values)
