"""Walks a model as protobuf holds it, subgraphs included."""

from collections.abc import Iterable, Iterator

import onnx


def nested_nodes(nodes: Iterable[onnx.NodeProto], depth: int = 0) -> Iterator[tuple[onnx.NodeProto, int]]:
    for node in nodes:
        yield node, depth
        for graph in _subgraphs(node):
            yield from nested_nodes(graph.node, depth + 1)


def model_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """Those of its functions too."""
    bodies = [model.graph.node, *(function.node for function in model.functions)]
    return [node for body in bodies for node, _ in nested_nodes(body)]


def model_graphs(model: onnx.ModelProto) -> list[onnx.GraphProto]:
    return [model.graph, *(graph for node in model_nodes(model) for graph in _subgraphs(node))]


def model_tensors(model: onnx.ModelProto) -> tuple[list[onnx.TensorProto], list[onnx.SparseTensorProto]]:
    """The dense ones, among them the parts of the sparse, and the sparse. onnx's own walk leaves the sparse out."""
    graphs = model_graphs(model)
    attributes = [each for node in model_nodes(model) for each in node.attribute]
    attributes += [each for function in model.functions for each in function.attribute_proto]
    sparse = [each for graph in graphs for each in graph.sparse_initializer]
    sparse += [each.sparse_tensor for each in attributes if each.HasField("sparse_tensor")]
    dense = [tensor for graph in graphs for tensor in graph.initializer]
    dense += [each.t for each in attributes if each.HasField("t")]
    dense += [tensor for each in attributes for tensor in each.tensors]
    return [*dense, *(part for each in sparse for part in (each.values, each.indices))], sparse


def _subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        yield from attribute.graphs
        if attribute.HasField("g"):
            yield attribute.g
