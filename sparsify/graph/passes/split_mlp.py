"""Keeps the activation out of the MLP's first GEMM. One TensorRT 10 build left the fused one ineligible.

Before: Gelu(MatMul(x, W) + b)
After:  Gelu(Concat(Split(MatMul(x, W))) + b)

TensorRT-RTX fuses nothing into a GEMM across the Split, and then drops the pair, so it costs no kernel of its own.
Marking the tensor as an output would cost a buffer that the caller must bind.
"""

import onnx_graphsurgeon as gs

from sparsify.graph.editor import Editor
from sparsify.graph.projections import ACTIVATIONS, ELEMENTWISE, Projection, encoder_projections


def split_mlp(edit: Editor) -> None:
    # A quantised product needs nothing: its output quantiser keeps the activation out.
    projections = encoder_projections(Editor(edit.graph))
    for first in projections:
        reached = _elementwise_after(first.output)
        if not any(node.op in ACTIVATIONS for node in reached):
            continue
        if first.node.op != "MatMul":
            edit.decline(first.name, f"TensorRT-RTX fuses across the split after a {first.node.op}")
            continue
        edit.changed.append(first.name)
        _fence(edit, first)
        # Otherwise the second GEMM takes in its bias instead, and becomes a fusion in its turn.
        for second in projections:
            if second.node.op == "MatMul" and any(second.input is node.outputs[0] for node in reached):
                _fence(edit, second)


def _elementwise_after(tensor: gs.Tensor) -> list[gs.Node]:
    reached: dict[int, gs.Node] = {}
    waiting = list(tensor.outputs)
    while waiting:
        if (node := waiting.pop()).op in ELEMENTWISE and id(node) not in reached:
            # A residual sum or a spelled-out LayerNorm leads on to the rest of the model.
            made_here = [each.outputs[0] for each in reached.values()] + [tensor]
            if all(isinstance(x, gs.Constant) or any(x is y for y in made_here) for x in node.inputs):
                reached[id(node)] = node
                waiting += node.outputs[0].outputs
    return list(reached.values())


def _fence(edit: Editor, projection: Projection) -> None:
    y, width = projection.node.outputs[0], len(projection.matrix)
    readers = list(y.outputs)
    edit.at(projection.node, projection.name)
    halves = edit.node("Split", [y, edit.ints(width // 2, width - width // 2)], 2, axis=-1).outputs
    edit.replace(y, edit.add("Concat", *halves, axis=-1), readers)
