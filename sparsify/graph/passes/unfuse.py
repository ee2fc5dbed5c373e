"""Spells out ONNX Runtime's fused operators, and the standard ones that the target's parser lacks.

Before: com.microsoft.Attention(x, W_qkv, b_qkv, mask)
After:  Softmax(MatMul(q, kᵀ) * scale + mask) @ v, where q = MatMul(x, W_q) + b_q, and so on
"""

from collections.abc import Callable, Sequence
from functools import partial

import onnx_graphsurgeon as gs

from sparsify.graph.editor import Editor
from sparsify.graph.nodes import all_nodes, refusal
from sparsify.graph.passes.expansions import attention, mlp, norms, standard
from sparsify.graph.passes.expansions.masks import Masks
from sparsify.graph.target import FIRST_TO_SLICE_SHAPE, Target
from sparsify.graph.types import dtype_of, infer, is_standard

Expansion = Callable[[Editor, gs.Node], Sequence[gs.Tensor | None] | None]


def unfuse(edit: Editor, target: Target) -> None:
    masks = Masks(edit)
    fused: dict[str, Expansion] = {
        "Attention": partial(attention.packed_attention, masks=masks),
        "MultiHeadAttention": partial(attention.multi_head_attention, masks=masks),
        "EmbedLayerNormalization": norms.embed_layer_norm,
        "SkipLayerNormalization": norms.skip_layer_norm,
        **dict.fromkeys(("Gelu", "BiasGelu", "FastGelu"), mlp.gelu),
        "QuickGelu": mlp.quick_gelu,
        "GemmFastGelu": mlp.gemm_fast_gelu,
        "FusedMatMul": mlp.fused_matmul,
        "FusedGemm": mlp.fused_gemm,
    }
    newer: dict[str, Expansion] = {
        "Attention": partial(attention.standard_attention, masks=masks),
        "Gelu": mlp.gelu,
        "Shape": standard.shape,
        "Xor": standard.xor,
        "IsInf": standard.is_inf,
        "Mod": standard.mod,
        "OneHot": standard.one_hot,
        "Trilu": standard.trilu,
    }
    for node in list(all_nodes(edit.graph)):
        infer(node, edit.graph.opset)  # types flow on from the nodes just spelled out
        if node.domain == "com.microsoft" and node.op in fused:
            _expand(edit, node, fused[node.op])
        elif is_standard(node) and _is_too_new(node, target):
            _expand(edit, node, newer.get(node.op, standard.definition))


def _is_too_new(node: gs.Node, target: Target) -> bool:
    if node.op == "Shape":
        return bool(node.attrs) and target.version < FIRST_TO_SLICE_SHAPE
    # The first two have passes of their own, and the last is refused.
    return not target.parses(node.op) and node.op not in ("LayerNormalization", "CastLike", "DynamicQuantizeLinear")


def _expand(edit: Editor, node: gs.Node, expansion: Expansion) -> None:
    if node.inputs and dtype_of(node.inputs[0]) is None:
        return  # it follows a node that is not known, which the check of the operators names
    edit.at(node)
    if (results := expansion(edit, node)) is None:
        return
    edit.change(node)
    for index, output in enumerate(list(node.outputs)):
        if edit.is_used(output):
            if index >= len(results) or (result := results[index]) is None:
                raise refusal(node, f"its optional output {output.name} is in use")
            edit.replace(output, result)
