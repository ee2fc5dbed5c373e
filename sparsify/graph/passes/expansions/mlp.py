"""GELU in its three forms, and ONNX Runtime's fused products."""

import math

import onnx_graphsurgeon as gs

from sparsify.graph.editor import Editor
from sparsify.graph.nodes import operands, refusal
from sparsify.graph.types import schema_of


def gelu(edit: Editor, node: gs.Node) -> list[gs.Tensor]:
    """Gelu, BiasGelu and FastGelu."""
    x = _biased(edit, *operands(node, 2))
    return [_gelu(edit, x, by_tanh=node.op == "FastGelu" or node.attrs.get("approximate") == "tanh")]


def quick_gelu(edit: Editor, node: gs.Node) -> list[gs.Tensor]:
    x = node.inputs[0]
    return [edit.add("Mul", x, edit.add("Sigmoid", edit.apply("Mul", x, node.attrs.get("alpha", 1.702))))]


def gemm_fast_gelu(edit: Editor, node: gs.Node) -> list[gs.Tensor]:
    x, weight, bias = operands(node, 3)
    return [_gelu(edit, _biased(edit, edit.add("MatMul", x, weight), bias), by_tanh=True)]


def fused_matmul(edit: Editor, node: gs.Node) -> list[gs.Tensor]:
    left, right = (_arranged(edit, node, x, side) for x, side in zip(node.inputs, "AB", strict=True))
    alpha = node.attrs.get("alpha", 1.0)
    if alpha != 1 and isinstance(right, gs.Constant):
        right, alpha = edit.renew(right, (right.values * alpha).astype(right.values.dtype)), 1
    product = edit.add("MatMul", left, right, name=edit.take_name(node) if node.name else None)
    return [product if alpha == 1 else edit.apply("Mul", product, alpha)]


def fused_gemm(edit: Editor, node: gs.Node) -> list[gs.Tensor]:
    plain = {name: value for name, value in node.attrs.items() if not name.startswith("activation")}
    product = edit.add("Gemm", *node.inputs, name=edit.take_name(node) if node.name else None, **plain)
    if not (activation := node.attrs.get("activation")):
        return [product]
    if (schema := schema_of(activation, edit.graph.opset)) is None or schema.deprecated:
        raise refusal(node, f"its activation {activation} is not a standard operator")
    given = {name: node.attrs[key] for name in schema.attributes if (key := f"activation_{name}") in node.attrs}
    return [edit.add(activation, product, **given)]


def _biased(edit: Editor, x: gs.Tensor, bias: gs.Tensor | None) -> gs.Tensor:
    return x if bias is None else edit.add("Add", x, bias)


def _gelu(edit: Editor, x: gs.Tensor, by_tanh: bool) -> gs.Tensor:
    if by_tanh:
        # Scaled before it is squared. If that still overflows in fp16, Tanh saturates to the right value.
        slope = math.sqrt(2 / math.pi)
        factor = edit.apply("Add", edit.add("Mul", edit.apply("Mul", x, 0.044715 * slope), x), slope)
        curve = edit.add("Tanh", edit.add("Mul", x, factor))
    else:
        curve = edit.add("Erf", edit.apply("Div", x, math.sqrt(2)))
    return edit.apply("Mul", edit.add("Mul", x, edit.apply("Add", curve, 1)), 0.5)


def _arranged(edit: Editor, node: gs.Node, x: gs.Tensor, side: str) -> gs.Tensor:
    swaps, rolls = node.attrs.get(f"trans{side}"), node.attrs.get(f"transBatch{side}")
    if not swaps and not rolls:
        return x
    rank = edit.rank(x)
    if rank is None:
        raise refusal(node, f"the rank of {x.name} is not known")
    if rank < 2:
        return x
    order = [*range(1, rank - 1), 0, rank - 1] if rolls else list(range(rank))
    if swaps:
        order[-2:] = order[-1], order[-2]
    if isinstance(x, gs.Constant):
        return edit.renew(x, x.values.transpose(order))
    return edit.add("Transpose", x, perm=order)
