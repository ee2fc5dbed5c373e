"""How a weight product reads its input, and what is added to its result, where that can be fitted to data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import onnx_graphsurgeon as gs

from sparsify.graph.analysis.constants import Constants
from sparsify.graph.analysis.weights import WeightUse
from sparsify.graph.nodes import operands, other_operand, sole_reader

_MATRIX_PRODUCTS = ("MatMul", "Gemm", "FusedMatMul", "FusedGemm", "GemmFastGelu", "Attention")
_KEEPING_VALUES = ("Constant", "Identity", "Cast", "Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze")


@dataclass(frozen=True)
class Window:
    """Of a convolution, in two axes."""

    size: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[int, ...]  # top, left, bottom, right


@dataclass(frozen=True)
class Site:
    inputs: tuple[str, ...]  # one for each use of the weight
    window: Window | None
    bias: gs.Constant | None  # if it may change
    residual: tuple[str, str] | None  # what the result is added to, and their sum


def why_unfittable(uses: Sequence[WeightUse], constants: Constants, places: Mapping[int, int]) -> str | None:
    """`places` has each top-level node's place in the graph, by its id."""
    for use in uses:
        node, tensor = use.node, use.tensor
        if id(node) not in places:
            return "inside an If or a Loop"
        if node.op not in (*_MATRIX_PRODUCTS, "Conv", "FusedConv") or use.operand != 1 or node.attrs.get("transA"):
            return "not a plain product of activations and a weight"
        while tensor.inputs and tensor.inputs[0].inputs and tensor.inputs[0].op in _KEEPING_VALUES:
            tensor = tensor.inputs[0].inputs[0]
        if tensor.inputs and tensor.inputs[0].op != "Constant":
            return "a quantised or computed weight"
        rank = constants.value(use.tensor).ndim
        if node.op in _MATRIX_PRODUCTS and rank != 2:
            return "a batch of weights"
        is_plain = node.attrs.get("group", 1) == 1 and node.attrs.get("auto_pad", "NOTSET") in ("NOTSET", "VALID")
        if node.op not in _MATRIX_PRODUCTS and not (is_plain and rank in (3, 4)):
            return "a grouped, self-padding or 3-D convolution"
    return None


def find_site(uses: Sequence[WeightUse], constants: Constants, places: Mapping[int, int]) -> Site:
    node, shape = uses[0].node, constants.value(uses[0].tensor).shape
    window = None if node.op in _MATRIX_PRODUCTS else _window(node, shape[2:])
    ends = [_bias_and_result(use, shape[use.output_axis]) for use in uses]
    bias, result = ends[0]
    if bias is not None and (len(bias.outputs) != len(uses) or any(each is not bias for each, _ in ends)):
        bias = result = None  # it is shared, so the sum after it cannot be aimed at either
    residual = _residual(node, result, constants, places) if result is not None and len(uses) == 1 else None
    return Site(tuple(use.node.inputs[0].name for use in uses), window, bias, residual)


def _window(node: gs.Node, size: tuple[int, ...]) -> Window:
    """A convolution along one axis has a height of one."""
    more, axes = 2 - len(size), len(size)
    strides, dilations = ((1,) * more + tuple(node.attrs.get(key, (1,) * axes)) for key in ("strides", "dilations"))
    pads = tuple(node.attrs.get("pads", (0,) * 2 * axes))
    return Window((1,) * more + size, strides, dilations, (0,) * more + pads[:axes] + (0,) * more + pads[axes:])


def _bias_and_result(use: WeightUse, width: int) -> tuple[gs.Constant | None, gs.Tensor | None]:
    """The result is None unless it is just the product plus that bias."""
    node, result = use.node, use.node.outputs[0]
    if node.op not in ("MatMul", "Gemm", "Conv") or node.attrs.get("alpha", 1) != 1 or node.attrs.get("beta", 1) != 1:
        return None, None
    bias = operands(node, 3)[2]
    add = sole_reader(result, "Add") if node.op == "MatMul" else None
    if add and isinstance(addend := other_operand(add, result), gs.Constant):
        bias, result = addend, add.outputs[0]
    if bias is None or (isinstance(bias, gs.Constant) and tuple(bias.shape) == (width,)):
        return bias, result
    return None, None


def _residual(
    node: gs.Node, result: gs.Tensor, constants: Constants, places: Mapping[int, int]
) -> tuple[str, str] | None:
    """Only one that is made before the product, so that all that leads to it has been pruned."""
    if (add := sole_reader(result, "Add")) is None or (other := other_operand(add, result)) in constants:
        return None
    is_earlier = not other.inputs or places[id(other.inputs[0])] < places[id(node)]
    return (other.name, add.outputs[0].name) if is_earlier else None
