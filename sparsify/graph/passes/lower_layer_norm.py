"""Spells LayerNormalization out, for parsers before 8.6.

Before: LayerNormalization(x, gamma, beta)
After:  u = x / max|x|; d = u - ReduceMean(u); d / Sqrt(ReduceMean(d * d) + epsilon / max|x|²) * gamma + beta

The arithmetic is cast to fp32, but TensorRT 8 may run it in fp16 all the same. Dividing each row by its largest
magnitude changes no result, and keeps the squares below 4.
"""

import math

from sparsify.graph.editor import Editor
from sparsify.graph.nodes import all_nodes, operands, refusal
from sparsify.graph.types import FLOAT32, dtype_of

_SMALLEST_SCALE = 1e-3


def lower_layer_norm(edit: Editor, may_run_in_fp16: bool) -> None:
    for node in [node for node in all_nodes(edit.graph) if node.op == "LayerNormalization"]:
        x, gamma, beta = operands(node, 3)
        axis, epsilon = node.attrs.get("axis", -1), node.attrs.get("epsilon", 1e-5)
        rank = edit.rank(x)
        if any(map(edit.is_used, node.outputs[1:])) or (rank is None and axis >= 0):
            raise refusal(node, "its mean or deviation is in use, or its rank is not known", "Write for TensorRT 8.6.")
        edit.change(node)
        axes = list(range(axis, 0 if axis < 0 else rank or 0))
        wide, floor = edit.cast(x, FLOAT32), edit.constant(epsilon, FLOAT32)
        if may_run_in_fp16:
            scale = edit.apply("Max", edit.reduce("ReduceMax", edit.add("Abs", wide), axes), _SMALLEST_SCALE)
            wide = edit.add("Div", wide, scale)
            root = edit.add("Div", edit.constant(math.sqrt(epsilon), FLOAT32), scale)
            floor = edit.add("Mul", root, root)
        centred = edit.add("Sub", wide, edit.reduce("ReduceMean", wide, axes))
        variance = edit.reduce("ReduceMean", edit.apply("Pow", centred, 2), axes)
        y = edit.add("Div", centred, edit.add("Sqrt", edit.add("Add", variance, floor)))
        y = edit.add("Mul", edit.cast(y, dtype_of(x)), gamma)
        edit.replace(node.outputs[0], y if beta is None else edit.add("Add", y, beta))
