"""What is known about a layer, in the same terms for a checkpoint, a graph and a report."""

import re
from dataclasses import dataclass, field
from typing import Literal

Role = Literal["encoder", "embeddings", "pooler", "head"]
PatternCode = Literal["2_4", "wrong_axis", "not_2_4", "all_zero"]

SPARSE_LINEAR = "SparsifySparseLinear"  # the cuSPARSELt plugin, as an ONNX operator and in an engine

_BLOCK = re.compile(r"(^|[./_])(layer|layers|blocks?|h)[./_]\d+[./_]")
_HEAD = re.compile(
    r"(^|[./])((pre_)?classifier|qa_outputs|cls|lm_head|vocab_(transform|projector)"
    r"|(generator|discriminator)_\w+)($|[./])"
)


@dataclass(frozen=True)
class Linear:
    name: str
    role: Role
    shape: tuple[int, int]  # outputs, inputs
    dtype: str
    is_2_4: bool
    reason: str
    reason_code: PatternCode
    nodes: list[str] = field(default_factory=list)  # the ONNX nodes that multiply by its weight


@dataclass(frozen=True)
class Skipped:
    name: str
    reason: str


@dataclass(frozen=True)
class AttentionBlock:
    """Two ONNX nodes that share an engine layer when attention is fused."""

    softmax: str
    context: str


def role_from_name(name: str) -> Role | None:
    """The part of a model that a module belongs to, where its name tells."""
    if "embedding" in name or name.endswith("relative_attention_bias"):
        return "embeddings"
    if _BLOCK.search(name):
        return "encoder"
    if "pooler" in name:
        return "pooler"
    return "head" if _HEAD.search(name) else None
