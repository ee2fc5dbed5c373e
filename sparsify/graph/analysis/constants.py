"""Finds and evaluates the tensors of a graph that depend on no input."""

import numpy as np
import onnx_graphsurgeon as gs

from sparsify.graph.nodes import all_nodes

_RANDOM = ("Random", "Bernoulli", "Multinomial")
# onnx's reference has only the later versions of these, which are supersets of the earlier.
_EVALUATE_AT_OPSET = {"QuantizeLinear": 21, "DequantizeLinear": 21}


class Constants:
    def __init__(self, graph: gs.Graph) -> None:
        self._opset = graph.opset
        self._derived: dict[int, gs.Variable] = {}  # holding the tensors keeps their ids from being reused
        for node in all_nodes(graph):
            settled = all(tensor.is_empty() or tensor in self for tensor in node.inputs)
            if settled and is_computable(node):
                self._derived |= {id(output): output for output in node.outputs}

    def __contains__(self, tensor: gs.Tensor) -> bool:
        return isinstance(tensor, gs.Constant) or id(tensor) in self._derived

    def value(self, tensor: gs.Tensor) -> np.ndarray:
        if isinstance(tensor, gs.Constant):
            return tensor.values
        node = tensor.inputs[0]
        operands = {each.name: self.value(each) for each in node.inputs if not each.is_empty()}
        position = next(index for index, output in enumerate(node.outputs) if output is tensor)
        return evaluate_node(node, operands, self._opset)[position]

    def sources(self, tensor: gs.Tensor) -> list[gs.Tensor]:
        """The stored tensors that a constant is computed from, first operands first."""
        if isinstance(tensor, gs.Constant) or not tensor.inputs or not tensor.inputs[0].inputs:
            return [tensor]
        return [source for operand in tensor.inputs[0].inputs for source in self.sources(operand)]


def is_computable(node: gs.Node) -> bool:
    """Whether constant inputs make its outputs constant."""
    return not node.op.startswith(_RANDOM) and not any(True for _ in node.subgraphs())


def evaluate_node(node: gs.Node, operands: dict[str, np.ndarray], opset: int) -> list[np.ndarray]:
    if node.op == "Constant" and isinstance(node.attrs.get("value"), gs.Constant):
        return [node.attrs["value"].values]
    if node.op == "Identity":
        return [operands[node.inputs[0].name]]
    if node.op == "Transpose":
        return [operands[node.inputs[0].name].transpose(node.attrs.get("perm"))]
    from onnx.reference import ReferenceEvaluator  # slow to import, and most graphs do not need it
    from onnx_graphsurgeon.exporters.onnx_exporter import OnnxExporter

    proto = OnnxExporter.export_node(node)
    if node.op in _EVALUATE_AT_OPSET:
        proto.domain = ""  # ONNX Runtime has twins of these in its own domain
    opsets = {"": max(opset, _EVALUATE_AT_OPSET.get(node.op, 0))}
    with np.errstate(all="ignore"):  # a mask constant may overflow in a Cast, as it would at run time
        return [np.asarray(output) for output in ReferenceEvaluator(proto, opsets=opsets).run(None, operands)]
