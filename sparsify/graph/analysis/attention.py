"""Finds a graph's attention blocks."""

from collections.abc import Iterator

import onnx_graphsurgeon as gs

from sparsify.graph.analysis.constants import Constants
from sparsify.graph.nodes import all_nodes

_FUSED = ("Attention", "MultiHeadAttention", "QAttention")
_PRODUCTS = ("MatMul", "FusedMatMul", "MatMulInteger")
# What exporters and quantisers put between the softmax and its product with the values.
_PASS_THROUGH = (
    *("Cast", "Identity", "Dropout", "Where", "Mul", "Reshape"),
    *("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"),
)


def attention_nodes(graph: gs.Graph, constants: Constants) -> Iterator[tuple[gs.Node, gs.Node]]:
    """Each block's softmax and its product with the values. A fused operator is both."""
    for node in all_nodes(graph):
        if node.op in _FUSED:
            yield node, node
        elif node.op == "Softmax" and (context := _product_after(node, constants, hops=4)):
            yield node, context


def _product_after(node: gs.Node, constants: Constants, hops: int) -> gs.Node | None:
    for consumer in node.outputs[0].outputs:
        if consumer.op in _PRODUCTS and not any(tensor in constants for tensor in consumer.inputs[:2]):
            return consumer
        if hops and consumer.op in _PASS_THROUGH and (found := _product_after(consumer, constants, hops - 1)):
            return found
    return None
