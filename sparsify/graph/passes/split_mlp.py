"""Keeps the activation out of the MLP's first GEMM. One TensorRT 10 build left the fused one ineligible.

Before: Gelu(MatMul(x, W) + b)
After:  Gelu(Concat(Split(MatMul(x, W))) + b)

TensorRT-RTX fuses nothing into a GEMM across the Split, and then drops the pair, so it costs no kernel of its own.
Marking the tensor as an output would cost a buffer that the caller must bind.
"""

from sparsify.graph.analysis.activations import elementwise_after
from sparsify.graph.analysis.projections import ACTIVATION_OPS, Projection, encoder_projections
from sparsify.graph.editor import Editor


def split_mlp(edit: Editor) -> None:
    # A quantised product needs nothing: its output quantiser keeps the activation out.
    projections = encoder_projections(Editor(edit.graph))
    matmuls = {id(each.node): each for each in projections if each.node.op == "MatMul"}
    for first in projections:
        reached = elementwise_after(first.output)
        if not any(node.op in ACTIVATION_OPS for node in reached):
            continue
        if first.node.op != "MatMul":
            edit.decline(first.name, f"TensorRT-RTX fuses across the split after a {first.node.op}")
            continue
        edit.changed.append(first.name)
        _fence(edit, first)
        # Otherwise the second GEMM takes in its bias instead, and becomes a fusion in its turn.
        for reader in [reader for node in reached for reader in node.outputs[0].outputs]:
            if second := matmuls.get(id(reader)):
                _fence(edit, second)


def _fence(edit: Editor, projection: Projection) -> None:
    y, width = projection.node.outputs[0], len(projection.matrix)
    readers = list(y.outputs)
    edit.at(projection.node, projection.name)
    halves = edit.node("Split", [y, edit.ints(width // 2, width - width // 2)], 2, axis=-1).outputs
    edit.replace(y, edit.add("Concat", *halves, axis=-1), readers)
