"""Finds, for each row of a report, its engine layer and its place in the log's lists."""

from collections import defaultdict
from dataclasses import dataclass

from sparsify.core.layers import AttentionBlock, Linear
from sparsify.reporting.evidence import EngineLayer, Evidence, SparsityLists, fused_names, source_name
from sparsify.reporting.verdicts import Listing, RowFacts


@dataclass(frozen=True)
class AttentionSummary:
    blocks: int
    fused: int
    unfused: int
    unknown: int


def match_linears(linears: list[Linear], evidence: Evidence) -> list[RowFacts]:
    by_node, lists = _layers_by_node(evidence), _Lists(evidence)
    rows = []
    sharing = defaultdict(list)
    for linear in linears:
        candidates = [layer for node in linear.nodes for layer in by_node.get(node, ())]
        # A node also appears in the layers that reformat its input or add its bias.
        home = max(candidates, key=lambda x: (x.is_plugin, x.is_product, "Reformat" not in x.name), default=None)
        # The compiler lists a merged GEMM under the name of one of its nodes.
        listing = lists.about(linear.nodes + ([source_name(home.name)] if home and home.is_product else []))
        rows.append(RowFacts(linear.name, linear, home, listing, evidence))
        if home and not home.is_opaque:
            sharing[home.name].append(linear.name)
    is_of_another = lists.names and not any(row.listing.eligible for row in rows)
    if is_of_another:
        evidence.notes.append("The log's lists name no Linear of this graph. It may be the log of another.")
    for row in rows:
        if row.layer:
            row.merged_with = [name for name in sharing[row.layer.name] if name != row.name]
        elif is_of_another:
            row.listing = Listing()
    return rows


def match_engine_layers(evidence: Evidence) -> list[RowFacts]:
    """Without the ONNX file: each product of the engine, each layer that could hide one, and each listed as one."""
    lists = _Lists(evidence)
    rows = []
    for layer in evidence.layers:
        listing = lists.about(_listed_as(layer))
        # Where the compiler lists the layers inside its ForeignNodes, those are the rows.
        hides = layer.is_opaque and not (evidence.compiler and evidence.compiler.eligible)
        if layer.is_product or hides or layer.type is None or layer.is_linear_plugin:
            rows.append(RowFacts(layer.name, None, layer, listing, evidence))
    shown = {name for each in rows if each.layer for name in _listed_as(each.layer)}
    hidden = [name for name in dict.fromkeys(map(source_name, lists.names)) if shown.isdisjoint(fused_names(name))]
    return rows + [RowFacts(name, None, None, lists.about([name]), evidence) for name in hidden]


def _listed_as(layer: EngineLayer) -> list[str]:
    """Not the parts of a fused name, which it can share with a reformat or with another user of its weight."""
    return [source_name(layer.name), *(layer.nodes if layer.is_product and layer.is_compiled else [])]


def attention_summary(blocks: list[AttentionBlock], evidence: Evidence) -> AttentionSummary:
    by_node = _layers_by_node(evidence)
    fused = unfused = 0
    for block in blocks:
        layers = [layer for layer in by_node.get(block.softmax, ()) if not layer.is_opaque]
        two_nodes = block.softmax != block.context
        if any(layer.is_attention or (two_nodes and block.context in layer.nodes) for layer in layers):
            fused += 1
        elif layers:
            unfused += 1
    return AttentionSummary(len(blocks), fused, unfused, len(blocks) - fused - unfused)


def _layers_by_node(evidence: Evidence) -> dict[str, list[EngineLayer]]:
    by_node = defaultdict(list)
    for layer in evidence.layers:
        for node in dict.fromkeys((*layer.nodes, *fused_names(layer.name))):
            by_node[node].append(layer)
    return by_node


class _Lists:
    def __init__(self, evidence: Evidence) -> None:
        present = [(lists, inside) for lists, inside in ((evidence.plan, False), (evidence.compiler, True)) if lists]
        self.names = [name for lists, _ in present for name in (*lists.eligible, *lists.chosen)]
        self._lists = [(_nodes(x.eligible), _nodes(x.chosen), x.complete, inside) for x, inside in present]
        self._plan = evidence.plan or SparsityLists()

    def about(self, nodes: list[str]) -> Listing:
        for eligible, chosen, complete, inside in self._lists:
            if not chosen.isdisjoint(nodes):
                return Listing(True, True, inside)
            if not eligible.isdisjoint(nodes):
                return Listing(True, False if complete else None, inside)
        return Listing(False if self._plan.knows_eligible else None, False) if self._plan.complete else Listing()


def _nodes(names: list[str]) -> set[str]:
    return {node for name in names for node in fused_names(name)}
