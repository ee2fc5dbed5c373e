"""What a build and its report need to know about an ONNX file."""

from dataclasses import dataclass
from pathlib import Path

from sparsify.core.layers import AttentionBlock, Linear, Skipped
from sparsify.graph.analysis.attention import attention_nodes
from sparsify.graph.analysis.constants import Constants
from sparsify.graph.analysis.health import broken_tensors
from sparsify.graph.analysis.linears import find_linears
from sparsify.graph.files.onnx_file import OnnxFile
from sparsify.graph.nodes import all_nodes, node_name
from sparsify.graph.plugins.bodies import plugin_ops


@dataclass(frozen=True)
class GraphSummary:
    paths: list[Path]
    inputs: dict[str, list[int | None]]
    max_sequence: int | None
    quantised: bool
    linears: list[Linear]
    unread: list[Skipped]
    attention: list[AttentionBlock]
    plugins: list[str]
    operators: list[str]
    broken: list[str]  # tensors that are not finite
    nodes: frozenset[str]


def summarise(path: Path) -> GraphSummary:
    file = OnnxFile(path)
    graph = file.graph
    linears, unread = find_linears(graph)
    return GraphSummary(
        paths=file.paths,
        inputs={
            tensor.name: [dim if isinstance(dim, int) and dim > 0 else None for dim in tensor.shape or ()]
            for tensor in graph.inputs
        },
        max_sequence=file.max_sequence,
        quantised=any(node.op == "DequantizeLinear" for node in all_nodes(graph)),
        linears=linears,
        unread=unread,
        broken=broken_tensors(graph),
        plugins=plugin_ops(file.detached.model),
        operators=sorted({node.op for node in all_nodes(graph)}),
        nodes=frozenset(map(node_name, all_nodes(graph))),
        attention=[
            AttentionBlock(node_name(softmax), node_name(context))
            for softmax, context in attention_nodes(graph, Constants(graph))
        ],
    )
