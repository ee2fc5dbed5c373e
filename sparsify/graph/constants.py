"""Finds and evaluates the tensors of a graph that depend on no input."""

import numpy as np
import onnx_graphsurgeon as gs

from sparsify.graph.io import all_nodes

_RANDOM = ("Random", "Bernoulli", "Multinomial")
# onnx's reference has only the later versions of these, which are supersets of the earlier.
_EVALUATE_AT_OPSET = {"QuantizeLinear": 21, "DequantizeLinear": 21}


class Constants:
    def __init__(self, graph: gs.Graph) -> None:
        self._opset = graph.opset
        self._derived: dict[int, gs.Variable] = {}  # holding the tensors keeps their ids from being reused
        for node in all_nodes(graph):
            settled = all(tensor.is_empty() or tensor in self for tensor in node.inputs)
            if settled and not node.op.startswith(_RANDOM) and not any(True for _ in node.subgraphs()):
                self._derived |= {id(output): output for output in node.outputs}

    def __contains__(self, tensor: gs.Tensor) -> bool:
        return isinstance(tensor, gs.Constant) or id(tensor) in self._derived

    def value(self, tensor: gs.Tensor) -> np.ndarray:
        if isinstance(tensor, gs.Constant):
            return tensor.values
        node = tensor.inputs[0]
        if node.op == "Constant" and isinstance(node.attrs.get("value"), gs.Constant):
            return node.attrs["value"].values
        if node.op == "Identity":
            return self.value(node.inputs[0])
        if node.op == "Transpose":
            return self.value(node.inputs[0]).transpose(node.attrs.get("perm"))
        position = next(index for index, output in enumerate(node.outputs) if output is tensor)
        return self._evaluate(node)[position]

    def sources(self, tensor: gs.Tensor) -> list[gs.Tensor]:
        """The stored tensors that a constant is computed from, first operands first."""
        if isinstance(tensor, gs.Constant) or not tensor.inputs or not tensor.inputs[0].inputs:
            return [tensor]
        return [source for operand in tensor.inputs[0].inputs for source in self.sources(operand)]

    def _evaluate(self, node: gs.Node) -> list[np.ndarray]:
        from onnx.reference import ReferenceEvaluator
        from onnx_graphsurgeon.exporters.onnx_exporter import OnnxExporter

        proto = OnnxExporter.export_node(node)
        if node.op in _EVALUATE_AT_OPSET:
            proto.domain = ""  # ONNX Runtime has twins of these in its own domain
        opset = max(self._opset, _EVALUATE_AT_OPSET.get(node.op, 0))
        operands = {tensor.name: self.value(tensor) for tensor in node.inputs if not tensor.is_empty()}
        return [np.asarray(output) for output in ReferenceEvaluator(proto, opsets={"": opset}).run(None, operands)]
