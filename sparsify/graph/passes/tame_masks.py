"""Brings the constants that mask attention into fp16's range. As infinities they give NaN.

Before: Softmax(scores + (1 - mask) * -3.4e38)
After:  Softmax(scores + (1 - mask) * -30000)

A masked score's weight is exactly zero either way.
"""

import numpy as np
import onnx_graphsurgeon as gs

from sparsify.graph.analysis.attention import attention_nodes
from sparsify.graph.analysis.constants import Constants
from sparsify.graph.editor import Editor
from sparsify.graph.nodes import producer, sole_reader
from sparsify.graph.passes.expansions.masks import MASKED
from sparsify.graph.types import is_float

_MASKING = (
    *("Add", "Sub", "Mul", "Div", "Max", "Min", "Clip", "Where", "Equal", "Not", "And", "Or", "Cast", "Identity"),
    *("Reshape", "Unsqueeze", "Squeeze", "Expand", "Slice", "Transpose", "Tile", "Concat", "ConstantOfShape", "Trilu"),
)


def tame_masks(edit: Editor) -> None:
    seen: set[int] = set()
    for softmax, _ in list(attention_nodes(edit.graph, Constants(edit.graph))):
        place = 0 if softmax.op == "Softmax" else 3  # of the scores, or of a fused operator's mask
        waiting = [(softmax, place)] if place < len(softmax.inputs) else []
        while waiting:
            node, place = waiting.pop()
            if (tamed := _tamed(edit, node, node.inputs[place])) is not None:
                node.inputs[place] = tamed
            elif (maker := producer(node.inputs[place], *_MASKING)) and id(maker) not in seen:
                seen.add(id(maker))
                waiting += [(maker, place) for place in range(len(maker.inputs))]
                if maker.op == "ConstantOfShape" and (tamed := _tamed(edit, maker, maker.attrs.get("value"))):
                    maker.attrs["value"] = tamed
        if softmax.op == "Softmax":
            _drop_nan_guard(edit, softmax.outputs[0])


def _tamed(edit: Editor, node: gs.Node, tensor: gs.Tensor | None) -> gs.Constant | None:
    if not isinstance(tensor, gs.Constant) or not is_float(tensor):
        return None
    if not (np.abs(values := tensor.values.astype(np.float32)) > -MASKED).any():
        return None
    edit.change(node)
    return edit.constant(values.clip(MASKED, -MASKED), tensor.values.dtype)


def _drop_nan_guard(edit: Editor, weights: gs.Variable) -> None:
    """torch guards SDPA against rows that are all minus infinity. There are none now."""
    for test in [reader for reader in weights.outputs if reader.op == "IsNaN"]:
        if (guard := sole_reader(test.outputs[0], "Where")) and guard.inputs[2] is weights:
            edit.change(guard)
            edit.replace(guard.outputs[0], weights)
