"""Carries module names into the graph, so that engine layers can be traced back to them.

Before: node_MatMul_45(x, val_46)
After:  encoder.layer.0.attention.self.query/MatMul(x, encoder.layer.0.attention.self.query.weight)
"""

from collections import Counter
from collections.abc import Mapping

import onnx_graphsurgeon as gs

from sparsify.graph.analysis.constants import Constants
from sparsify.graph.analysis.weights import weight_uses


def name_after_modules(graph: gs.Graph, modules: Mapping[str, str], wrapper_prefix: str) -> None:
    """`modules` maps a node's present name to its module; the weights must be direct constants."""
    for tensor in graph.tensors().values():
        if isinstance(tensor, gs.Constant):
            tensor.name = tensor.name.removeprefix(wrapper_prefix)
    weights: Counter[str] = Counter()
    for node in graph.nodes:
        # A tied embedding table can arrive under the name of the decoder, which needs that name for its own copy.
        if node.op == "Gather" and node.inputs[0].name.endswith(".weight") and (module := modules.get(node.name)):
            node.inputs[0].name = _numbered(f"{module}.weight", weights)
    for use in {id(use.tensor): use for use in weight_uses(graph, Constants(graph))}.values():
        if module := modules.get(use.node.name):
            use.tensor.name = _numbered(f"{module}.weight", weights)
    nodes: Counter[str] = Counter()
    for node in graph.nodes:
        module = modules.get(node.name)
        node.name = _numbered(f"{module}/{node.op}" if module else node.op, nodes)


def _numbered(name: str, seen: Counter[str]) -> str:
    seen[name] += 1
    return name if seen[name] == 1 else f"{name}_{seen[name] - 1}"
