"""Finds the module that a weight belongs to. Exporters leave its name on the weight, the node or the bias."""

import re

import onnx_graphsurgeon as gs

from sparsify.graph.analysis.constants import Constants
from sparsify.graph.analysis.weights import WeightUse
from sparsify.models.architectures import ARCHITECTURES

# Joins the modules of a weight that stacks several of one shape along its outputs.
MERGED = "+"

_BIAS_PLACES = {"Add": (0, 1), "BiasGelu": (1,), "FastGelu": (1,), "SkipLayerNormalization": (4,)}
_RESHAPING = ("Reshape", "Cast")


def revealed_module(use: WeightUse, constants: Constants) -> str | None:
    for source in constants.sources(use.tensor):
        named = re.fullmatch(r"(.+)\.weight(_orig|_quantized|_pruned)?", stored_name(source))
        # A masked-LM decoder is tied to the embeddings, and is not them.
        if named and "word_embeddings" not in source.name:
            return named[1]
    node, output = use.node, use.node.outputs[0]
    if scoped := re.fullmatch(r"/?(.+?)/(MatMul|Gemm|Conv)(_\w+)?(/.*)?", node.name):
        return scoped[1].replace("/", ".")
    biases = list(node.inputs)
    for reader in output.outputs:
        biases += [tensor for place, tensor in enumerate(reader.inputs) if place in _BIAS_PLACES.get(reader.op, ())]
    for tensor in biases:
        if tensor in constants and tensor.name.endswith(".bias"):
            return tensor.name.removesuffix(".bias")
    if node.op == "Attention" and len(set(node.attrs.get("qkv_hidden_sizes", ()))) < 2:
        return MERGED.join(_query_key_value(node, constants)) or None
    for reader in output.outputs:
        if reader.op == "MultiHeadAttention" and (siblings := _query_key_value(reader, constants)):
            parts = [name for name, tensor in zip(siblings, reader.inputs, strict=False) if tensor is output]
            return parts[0] if len(parts) == 1 else None
    return None


def stored_name(source: gs.Tensor) -> str:
    """In the inlined body of a plugin node, only a Constant's value still has the weight's name."""
    value = source.inputs[0].attrs.get("value") if source.inputs else None
    return value.name if isinstance(value, gs.Constant) and value.name.endswith(".weight") else source.name


def query_key_value_order(module: str) -> int:
    return "qkv".find(module.rpartition(".")[2][:1])


def _query_key_value(attention: gs.Node, constants: Constants) -> list[str]:
    """Fusing loses these three names, but the projection after them keeps its own."""
    node = attention
    while node.outputs[0].outputs and (node := node.outputs[0].outputs[0]).op in _RESHAPING:
        pass
    if node.op not in ("MatMul", "Gemm") or node.inputs[1] not in constants:
        return []
    following = revealed_module(WeightUse(node, 1, -2, -1), constants) or ""
    for projections in (architecture.block.projections for architecture in ARCHITECTURES.values()):
        if following.endswith(f".{projections.attention_output}"):
            return [following.removesuffix(projections.attention_output) + name for name in projections[:3]]
    return []
