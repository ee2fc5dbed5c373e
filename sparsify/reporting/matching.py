"""Finds, for each row of a report, its engine layer and its place in the log's lists."""

from collections import defaultdict
from dataclasses import dataclass

from sparsify.core.layers import AttentionBlock, Linear
from sparsify.reporting.evidence import DLA, EngineLayer, Evidence, fused_names, source_name
from sparsify.reporting.listings import Listings, listed_as
from sparsify.reporting.verdicts import Listing, RowFacts


@dataclass(frozen=True)
class AttentionSummary:
    blocks: int
    fused: int
    unfused: int
    unknown: int


def match_linears(linears: list[Linear], evidence: Evidence) -> list[RowFacts]:
    by_node, lists = _layers_by_node(evidence), Listings(evidence)
    rows = []
    sharing = defaultdict(list)
    for linear in linears:
        homes = [max(by_node[node], key=_fitness) for node in linear.nodes if node in by_node]
        # A Linear that the graph calls twice runs sparse only if both calls do.
        home = max(homes, key=lambda layer: (_fitness(layer), not layer.is_sparse), default=None)
        # The compiler lists a merged GEMM under the name of one of its nodes.
        listing = lists.about(linear.nodes + ([source_name(home.name)] if home and home.is_product else []))
        rows.append(RowFacts(linear.name, linear, home, listing, evidence))
        if home and not home.is_opaque:
            sharing[home.name].append(linear.name)
    is_of_another = lists.names and not any(row.listing.eligible or row.listing.by_compiler for row in rows)
    if is_of_another:
        evidence.note_flaw("The log's lists name no Linear of this graph. It may be the log of another.")
    for row in rows:
        if row.layer:
            row.merged_with = [name for name in sharing[row.layer.name] if name != row.name]
        elif is_of_another or (row.is_on_dla and not row.listing.eligible):
            row.listing = Listing()
    taken = {row.layer.name for row in rows if row.layer}
    plugins = [layer for layer in _other_plugins(evidence, has_products=bool(rows)) if layer.name not in taken]
    return rows + [RowFacts(layer.name, None, layer, Listing(), evidence) for layer in plugins]


def _fitness(layer: EngineLayer) -> tuple[bool, bool, bool]:
    """A node also appears in the layers that reformat its input or add its bias."""
    return layer.is_plugin, layer.is_product, "Reformat" not in layer.name


def _other_plugins(evidence: Evidence, has_products: bool) -> list[EngineLayer]:
    """Those that hold products. In an engine that shows none elsewhere, any may."""
    products = [layer for layer in evidence.layers if layer.is_product_plugin]
    return products if products or has_products else [layer for layer in evidence.layers if layer.is_other_plugin]


def match_engine_layers(evidence: Evidence) -> list[RowFacts]:
    """Without the ONNX file: each product of the engine, each layer that could hide one, and each listed as one."""
    lists = Listings(evidence)
    has_products = any(layer.is_product or layer.is_opaque or layer.is_linear_plugin for layer in evidence.layers)
    plugins = {layer.name for layer in _other_plugins(evidence, has_products)}
    rows = []
    for layer in evidence.layers:
        # Where the compiler lists the layers inside its ForeignNodes, those are the rows.
        hides = layer.is_opaque and not (evidence.compiler and evidence.compiler.eligible)
        if layer.type == DLA or layer.name in plugins:  # the lists do not cover these
            rows.append(RowFacts(layer.name, None, layer, Listing(), evidence))
        elif layer.is_product or hides or layer.type is None or layer.is_linear_plugin:
            rows.append(RowFacts(layer.label, None, layer, lists.about(listed_as(layer)), evidence))
    shown = {name for each in rows if each.layer for name in listed_as(each.layer)}
    hidden = [name for name in dict.fromkeys(map(source_name, lists.names)) if shown.isdisjoint(fused_names(name))]
    return rows + [RowFacts(name, None, None, lists.about([name]), evidence) for name in hidden]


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
