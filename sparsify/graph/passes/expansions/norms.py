"""ONNX Runtime's fused normalisations, as sums and a LayerNormalization."""

import numpy as np
import onnx_graphsurgeon as gs

from sparsify.graph.editor import Editor
from sparsify.graph.nodes import operands, producer
from sparsify.graph.types import dtype_of

_RUNTIME_EPSILON = 1e-12


def skip_layer_norm(edit: Editor, node: gs.Node) -> list[gs.Tensor | None]:
    x, skip, gamma, beta, bias = operands(node, 5)
    if bias is not None:
        # Beside its product, the bias is part of the GEMM.
        if producer(skip, "MatMul") and not producer(x, "MatMul"):
            x, skip = skip, x
        x = edit.add("Add", x, bias)
    total = edit.add("Add", x, skip)
    return [_normalised(edit, node, total, gamma, beta), None, None, total]


def embed_layer_norm(edit: Editor, node: gs.Node) -> list[gs.Tensor | None]:
    ids, segment_ids, words, positions, segments, gamma, beta, mask, position_ids = operands(node, 9)
    position_ids = edit.positions(ids, 1) if position_ids is None else position_ids
    total = edit.add("Add", edit.add("Gather", words, ids), edit.add("Gather", positions, position_ids))
    if segment_ids is not None:
        total = edit.add("Add", total, edit.add("Gather", segments, segment_ids))
    lengths = None
    if mask is not None:
        kept = edit.add("Equal", mask, edit.constant(1, dtype_of(mask)))
        # Summed as floats: TensorRT 8.2 cannot sum integers.
        lengths = edit.cast(edit.reduce("ReduceSum", edit.cast(kept, np.dtype("f")), [1], 0), np.dtype(np.int32))
    return [_normalised(edit, node, total, gamma, beta), lengths, total]


def _normalised(edit: Editor, node: gs.Node, x: gs.Tensor, gamma: gs.Tensor, beta: gs.Tensor | None) -> gs.Tensor:
    epsilon = node.attrs.get("epsilon", _RUNTIME_EPSILON)
    return edit.add("LayerNormalization", x, gamma, *([] if beta is None else [beta]), axis=-1, epsilon=epsilon)
