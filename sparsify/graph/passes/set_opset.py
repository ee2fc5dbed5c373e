"""Moves a graph to another opset, up or down, between 11 and the newest.

Before: Unsqueeze(x, axes=[1])      at opset 11
After:  Unsqueeze(x, [1])           at opset 17

onnx's converter cannot take Split, Shape, Identity or Pow down to the opsets of TensorRT 8, nor take ONNX Runtime's
early LayerNormalization up. onnxscript's starts at opset 18.
"""

import onnx
import onnx_graphsurgeon as gs

from sparsify.graph.editor import Editor
from sparsify.graph.nodes import LATER_TENSORRT, all_nodes, operands, refusal
from sparsify.graph.types import default_attributes, is_standard, schema_of

_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare")
# The attribute that became the second input, and the opset in which it did.
_MOVED = {
    **dict.fromkeys(("Squeeze", "Unsqueeze", "ReduceSum"), ("axes", 13)),
    **{f"Reduce{name}": ("axes", 18) for name in _REDUCTIONS},
    "Split": ("split", 13),
}
_NO_EFFECT_HERE = ("saturate", "round_mode", "num_outputs")


def set_opset(edit: Editor, opset: int) -> None:
    graph, source = edit.graph, edit.graph.opset
    for each in (graph, *graph.subgraphs(recursive=True)):
        each.opset = opset
    foreign = {node.domain for node in all_nodes(graph) if not is_standard(node)}
    kept = [entry for entry in graph.import_domains or () if entry.domain in foreign]
    graph.import_domains = [onnx.helper.make_opsetid("", opset), *kept]
    for node in list(all_nodes(graph)):
        # ONNX Runtime writes LayerNormalization at opsets from before it was standard.
        if not is_standard(node) or (old := schema_of(node.op, source)) is None:
            continue
        if (new := schema_of(node.op, opset)) is None:
            raise refusal(node, f"it does not exist at opset {opset}", LATER_TENSORRT)
        if old.since_version != new.since_version:
            edit.change(node)
            _adapt(edit, node, source, old, new)


def _adapt(edit: Editor, node: gs.Node, source: int, old: onnx.defs.OpSchema, new: onnx.defs.OpSchema) -> None:
    opset = edit.graph.opset
    attribute, moved_at = _MOVED.get(node.op, ("", 0))
    second = operands(node, 2)[1]
    if source < moved_at <= opset and attribute in node.attrs:
        node.inputs.append(edit.ints(*node.attrs.pop(attribute)))
    elif opset < moved_at <= source and isinstance(second, gs.Constant) and second.values.size:
        node.attrs[attribute] = node.inputs.pop().values.ravel().tolist()
    if node.op == "Split" and source < 18 <= opset and len(node.inputs) == 1:
        node.attrs["num_outputs"] = len(node.outputs)
    if node.op in ("Softmax", "LogSoftmax", "Hardmax") and source < 13 <= opset:
        _keep_flattening(edit, node)
    # `allowzero` matters only for empty tensors.
    if node.op == "Reshape" and opset < 14 and not (isinstance(second, gs.Constant) and 0 in second.values):
        node.attrs.pop("allowzero", None)
    for name in [name for name in node.attrs if name not in new.attributes]:
        if name not in _NO_EFFECT_HERE and node.attrs[name] != default_attributes(old).get(name):
            raise refusal(node, f"opset {opset} has no attribute {name}", LATER_TENSORRT)
        del node.attrs[name]
    if len(node.inputs) > new.max_input:
        raise refusal(node, f"opset {opset} takes its last input only as a constant", LATER_TENSORRT)


def _keep_flattening(edit: Editor, node: gs.Node) -> None:
    """Before opset 13, these ran over all axes from `axis` on."""
    x, axis = node.inputs[0], node.attrs.get("axis", 1)
    rank = edit.rank(x)
    node.attrs["axis"] = -1
    if axis != -1 and (rank is None or axis != rank - 1):
        flat = edit.add(node.op, edit.add("Flatten", x, axis=axis), axis=-1)
        edit.replace(node.outputs[0], edit.add("Reshape", flat, edit.add("Shape", x)))
