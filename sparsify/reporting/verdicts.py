"""Joins source Linears to engine layers and judges each. Missing evidence is never `dense`."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from sparsify.core.layers import AttentionBlock, Linear
from sparsify.reporting.evidence import EngineLayer, Evidence

Verdict = Literal["sparse", "dense", "undecided", "unknown"]
VERDICTS: tuple[Verdict, ...] = ("sparse", "dense", "undecided", "unknown")

REBUILD_DETAILED = (
    "rebuild with `sparsify build`, or give trtexec --verbose --profilingVerbosity=detailed "
    "--exportLayerInfo=layers.json"
)
_SPARSE_TACTIC = re.compile("sparse|sptensor|spgemm|spmma", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    name: str
    verdict: Verdict
    reason: str
    tactic: str | None
    time_ms: float | None  # of the whole engine layer, which merged Linears share
    shape: tuple[int, int] | None
    is_2_4: bool | None
    engine_layer: str | None
    engine_layer_type: str | None
    merged_with: list[str]


@dataclass(frozen=True)
class AttentionSummary:
    blocks: int
    fused: int
    unfused: int
    unknown: int


def source_rows(linears: list[Linear], evidence: Evidence) -> list[Row]:
    by_node = _layers_by_node(evidence)
    homes: dict[str, EngineLayer | None] = {}
    sharing: dict[EngineLayer | None, list[str]] = defaultdict(list)
    for linear in linears:
        candidates = [layer for node in linear.nodes for layer in by_node.get(node, ())]
        # A node also appears in the layers that reformat its input or add its bias.
        homes[linear.name] = home = max(candidates, key=lambda layer: layer.is_product, default=None)
        if home is not None and not home.is_opaque:
            sharing[home].append(linear.name)
    return [_row(x.name, x, homes[x.name], sharing.get(homes[x.name], []), evidence) for x in linears]


def engine_rows(evidence: Evidence) -> list[Row]:
    """Without the ONNX file: each product of the engine, and each layer that could hide one."""
    layers = [layer for layer in evidence.layers if layer.is_product or layer.is_opaque or layer.type is None]
    return [_row(layer.name, None, layer, [], evidence) for layer in layers]


def attention_summary(blocks: list[AttentionBlock], evidence: Evidence) -> AttentionSummary:
    by_node = _layers_by_node(evidence)
    fused = unfused = 0
    for block in blocks:
        layers = [layer for layer in by_node.get(block.softmax, ()) if not layer.is_opaque]
        two_nodes = block.softmax != block.context
        if any(_is_attention_kernel(layer) or (two_nodes and block.context in layer.nodes) for layer in layers):
            fused += 1
        elif layers:
            unfused += 1
    return AttentionSummary(len(blocks), fused, unfused, len(blocks) - fused - unfused)


def _is_attention_kernel(layer: EngineLayer) -> bool:
    return "mha" in (layer.tactic or "") or layer.name.startswith("_gemm_mha")


def _layers_by_node(evidence: Evidence) -> dict[str, list[EngineLayer]]:
    by_node = defaultdict(list)
    for layer in evidence.layers:
        for node in layer.nodes:
            by_node[node].append(layer)
    return by_node


def _row(name: str, linear: Linear | None, layer: EngineLayer | None, sharing: list[str], evidence: Evidence) -> Row:
    verdict, reason = _judge(linear, layer, evidence)
    return Row(
        name=name,
        verdict=verdict,
        reason=reason,
        tactic=layer.tactic if layer else None,
        time_ms=evidence.times_ms.get(layer.name) if layer else None,
        shape=linear.shape if linear else None,
        is_2_4=linear.is_2_4 if linear else None,
        engine_layer=layer.name if layer else None,
        engine_layer_type=layer.type if layer else None,
        merged_with=[other for other in sharing if other != name],
    )


def _judge(linear: Linear | None, layer: EngineLayer | None, evidence: Evidence) -> tuple[Verdict, str]:
    obstacle = _obstacle(linear, evidence)
    cannot = f"; it cannot run sparse, because {obstacle}" if obstacle else ""
    if layer is not None and _SPARSE_TACTIC.search(layer.tactic or ""):
        return "sparse", "the engine holds a sparse tactic for it"
    if evidence.rtx and (layer is not None or not evidence.layers):
        return "undecided", f"TensorRT-RTX picks its kernels when the engine loads on a GPU{cannot}"
    if layer is None or layer.is_opaque or layer.tactic is None:
        return "unknown", _missing_evidence(layer, evidence) + cannot
    if obstacle:
        return "dense", obstacle
    if evidence.eligible.intersection(linear.nodes if linear else layer.nodes):
        return "dense", "eligible for a sparse tactic, but TensorRT timed a dense one as faster"
    return (
        "dense",
        "the engine holds a dense tactic, and no log given lists the layer as eligible for a sparse one",
    )


def _obstacle(linear: Linear | None, evidence: Evidence) -> str | None:
    if linear is not None and not linear.is_2_4:
        return f"the weight is not 2:4 ({linear.reason})"
    if linear is not None and linear.dtype == "float32" and not evidence.eligible.intersection(linear.nodes):
        return "the weight is fp32, and sparse tactics need fp16 or INT8"
    if evidence.sparse_weights is False:
        return "the engine was built with sparsity off"
    return None


def _missing_evidence(layer: EngineLayer | None, evidence: Evidence) -> str:
    if not any(each.type for each in evidence.layers):
        return f"the files hold no tactics: {REBUILD_DETAILED}"
    if layer.is_opaque if layer else any(each.is_opaque for each in evidence.layers):
        return "swallowed by the compiler backend as a ForeignNode, which shows no tactics; TensorRT 10 shows them"
    if layer is None:
        return "no engine layer names this node; check that the engine was built from this ONNX file"
    return "the engine names no tactic for this layer"
