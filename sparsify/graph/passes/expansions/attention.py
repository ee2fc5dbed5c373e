"""Attention, in a form that TensorRT-RTX fuses: MatMul, Mul, Add, Softmax, MatMul."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_graphsurgeon as gs

from sparsify.graph.analysis.names import MERGED
from sparsify.graph.editor import Editor
from sparsify.graph.nodes import operands, producer, refusal
from sparsify.graph.passes.expansions.masks import Masks
from sparsify.graph.types import dtype_of, rank_of, static_dim

_ENCODERS_ONLY = "sparsify rewrites encoders only."
_DECODER_ATTRIBUTES = ("unidirectional", "do_rotary", "is_causal", "softcap", "past_present_share_buffer")


@dataclass(frozen=True)
class _Heads:
    tensor: gs.Tensor  # [batch, sequence, heads, size]
    size: int


def packed_attention(edit: Editor, node: gs.Node, masks: Masks) -> list[gs.Tensor]:
    """com.microsoft's Attention, which holds the three projections."""
    x, weight, bias, mask, past, score_bias, past_length = operands(node, 7)
    _require_encoder(node, [past, past_length])
    if not isinstance(weight, gs.Constant):
        raise refusal(node, "its weight is not a constant")
    sizes = node.attrs.get("qkv_hidden_sizes") or [weight.shape[1] // 3] * 3
    stem = weight.name.removesuffix(".weight")
    modules = stem.split(MERGED) if stem.count(MERGED) == 2 else [f"{stem}.{x}" for x in ("query", "key", "value")]
    matrices = np.split(weight.values, np.cumsum(sizes)[:2], axis=1)
    heads = []
    for module, matrix, part in zip(modules, matrices, _bias_parts(node, bias, sizes), strict=True):
        y = edit.add("MatMul", x, edit.constant(matrix, name=f"{module}.weight"), name=f"{module}/MatMul")
        if part is not None:
            y = edit.add("Add", y, edit.constant(part, name=f"{module}.bias"), name=f"{module}/Add")
        heads.append(_split_heads(edit, node, y, node.attrs["num_heads"], matrix.shape[1]))
    return [_attend(edit, node, heads, [masks.from_runtime(node, mask, x), score_bias])]


def multi_head_attention(edit: Editor, node: gs.Node, masks: Masks) -> list[gs.Tensor]:
    query, key, value, bias, mask, score_bias, *caches = operands(node, 10)
    _require_encoder(node, caches)
    like = query if key is None else key
    if value is None:
        if bias is not None or (key is not None and rank_of(key) != 5):
            raise refusal(node, "its packed form is not known")
        heads = [] if key is None else [_split_heads(edit, node, query, node.attrs["num_heads"])]
        heads += [_unpack(edit, node, like, index) for index in range(3 - len(heads))]
    else:
        if any(rank_of(tensor) not in (3, None) for tensor in (query, key, value)):
            raise refusal(node, "its keys and values are a decoder's cache", _ENCODERS_ONLY)
        sizes = [_width(node, tensor) for tensor in (query, key, value)]
        heads = []
        for tensor, size, part in zip((query, key, value), sizes, _bias_parts(node, bias, sizes), strict=True):
            biased = tensor if part is None else edit.add("Add", tensor, edit.constant(part))
            heads.append(_split_heads(edit, node, biased, node.attrs["num_heads"], size))
    return [_attend(edit, node, heads, [masks.from_runtime(node, mask, like), score_bias])]


def standard_attention(edit: Editor, node: gs.Node, masks: Masks) -> list[gs.Tensor]:
    """The operator of opset 23."""
    query, key, value, mask, *caches = operands(node, 7)
    _require_encoder(node, caches)
    is_flat = "q_num_heads" in node.attrs and rank_of(query) != 4
    counts = node.attrs.get("q_num_heads"), node.attrs.get("kv_num_heads")
    if not is_flat:
        counts = static_dim(query, 1), static_dim(key, 1)
    if None not in counts and counts[0] != counts[1]:
        raise refusal(node, "its queries and keys have different numbers of heads", _ENCODERS_ONLY)
    if mask is not None and dtype_of(mask) == np.bool_:
        mask = masks.from_kept(mask, query)
    if is_flat:
        heads = [_split_heads(edit, node, tensor, node.attrs["q_num_heads"]) for tensor in (query, key, value)]
        return [_attend(edit, node, heads, [mask])]
    seen = {shape[-1] for shape in edit.shapes.get(query.name, ())}
    size = seen.pop() if len(seen) == 1 else _width(node, query)
    keys = edit.add("Transpose", key, perm=[0, 1, 3, 2])
    if (swap := producer(key, "Transpose")) and swap.attrs.get("perm") == [0, 2, 1, 3]:
        keys = edit.add("Transpose", swap.inputs[0], perm=[0, 2, 3, 1])
    return [_mix(edit, node, (query, keys, value), size, [mask])]


def _require_encoder(node: gs.Node, caches: Sequence[gs.Tensor | None]) -> None:
    if any(cache is not None for cache in caches):
        raise refusal(node, "it reads a decoder's cache", _ENCODERS_ONLY)
    for attribute in _DECODER_ATTRIBUTES:
        if node.attrs.get(attribute):
            raise refusal(node, f"it sets {attribute}", _ENCODERS_ONLY)
    if any("window" in attribute and size >= 0 for attribute, size in node.attrs.items()):
        raise refusal(node, "it attends within a window", _ENCODERS_ONLY)


def _width(node: gs.Node, tensor: gs.Tensor) -> int:
    if (width := static_dim(tensor, -1)) is None:
        raise refusal(node, f"the width of {tensor.name} is not known")
    return width


def _bias_parts(node: gs.Node, bias: gs.Tensor | None, sizes: Sequence[int]) -> Sequence[np.ndarray | None]:
    if bias is None:
        return [None] * 3
    if not isinstance(bias, gs.Constant):
        raise refusal(node, "its bias is not a constant")
    return np.split(bias.values, np.cumsum(sizes)[:2])


def _split_heads(edit: Editor, node: gs.Node, x: gs.Tensor, count: int, width: int | None = None) -> _Heads:
    size, rest = divmod(width or _width(node, x), count)
    if rest:
        raise refusal(node, f"{count} heads do not divide the width of {x.name}")
    return _Heads(edit.add("Reshape", x, edit.ints(0, 0, count, size)), size)


def _unpack(edit: Editor, node: gs.Node, packed: gs.Tensor, index: int) -> _Heads:
    return _Heads(edit.add("Gather", packed, edit.constant(index, np.dtype(np.int64)), axis=3), _width(node, packed))


def _attend(edit: Editor, node: gs.Node, heads: Sequence[_Heads], addends: Sequence[gs.Tensor | None]) -> gs.Tensor:
    orders = [0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]
    parts = [edit.add("Transpose", each.tensor, perm=order) for each, order in zip(heads, orders, strict=True)]
    context = edit.add("Transpose", _mix(edit, node, parts, heads[0].size, addends), perm=[0, 2, 1, 3])
    count = node.attrs.get("num_heads") or node.attrs["q_num_heads"]
    return edit.add("Reshape", context, edit.ints(0, 0, count * heads[2].size))


def _mix(
    edit: Editor, node: gs.Node, parts: Sequence[gs.Tensor], size: int, addends: Sequence[gs.Tensor | None]
) -> gs.Tensor:
    query, transposed_keys, values = parts
    scores = edit.apply("Mul", edit.add("MatMul", query, transposed_keys), node.attrs.get("scale") or size**-0.5)
    if given := [addend for addend in addends if addend is not None]:
        # One Add on the scores keeps the form that is known to fuse.
        scores = edit.add("Add", scores, given[0] if len(given) == 1 else edit.add("Add", *given))
    return edit.add("MatMul", edit.add("Softmax", scores, axis=-1), values)
