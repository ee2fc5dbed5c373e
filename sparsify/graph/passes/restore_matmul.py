"""Undoes ONNX Runtime's flattening of a projection. On TensorRT 10, the Gemm form was 7-13% slower in one report.

Before: Reshape(Gemm(Reshape(x, [-1, K]), W, b), [B, S, N])
After:  Add(MatMul(x, W), b)
"""

from sparsify.graph.analysis.projections import encoder_projections
from sparsify.graph.editor import Editor
from sparsify.graph.nodes import producer


def restore_matmul(edit: Editor) -> None:
    shapes = edit.shapes
    for projection in encoder_projections(Editor(edit.graph)):
        flatten = producer(projection.input, "Reshape")
        if projection.node.op != "Gemm" or flatten is None:
            continue
        x, (outputs, inputs) = flatten.inputs[0], projection.matrix.shape
        seen = shapes.get(projection.input.name) and shapes.get(x.name)
        if not seen or any(len(shape) != 3 or shape[-1] != inputs for shape in seen):
            continue
        edit.change(projection.node, projection.name)
        y = edit.add("MatMul", x, edit.renew(projection.weight, projection.matrix.T))
        if projection.bias is not None:
            y = edit.add("Add", y, projection.bias)
        unflattened = [(*shape[:2], outputs) for shape in seen]
        for reader in list(projection.output.outputs):
            if reader.op == "Reshape" and shapes.get(reader.outputs[0].name) == unflattened:
                edit.replace(reader.outputs[0], y)
        edit.replace(projection.output, edit.add("Reshape", y, edit.ints(-1, outputs)))
