"""Standard operators that older parsers lack."""

import numpy as np
import onnx
import onnx_graphsurgeon as gs
from onnx import helper
from onnx.inliner import inline_selected_functions
from onnx_graphsurgeon.exporters.onnx_exporter import OnnxExporter

from sparsify.graph.editor import Editor
from sparsify.graph.nodes import LATER_TENSORRT, operands, refusal
from sparsify.graph.types import FLOAT32, INT64, dtype_of, is_float, rank_of, type_proto


def shape(edit: Editor, node: gs.Node) -> list[gs.Tensor]:
    return [edit.dims(node.inputs[0], node.attrs.get("start", 0), node.attrs.get("end", 2**31 - 1))]


def xor(edit: Editor, node: gs.Node) -> list[gs.Tensor]:
    return [edit.add("And", edit.add("Or", *node.inputs), edit.add("Not", edit.add("And", *node.inputs)))]


def is_inf(edit: Editor, node: gs.Node) -> list[gs.Tensor]:
    x, largest = edit.cast(node.inputs[0], FLOAT32), float(np.finfo(np.float32).max)
    upper = largest if node.attrs.get("detect_positive", 1) else np.inf
    lower = -largest if node.attrs.get("detect_negative", 1) else -np.inf
    return [edit.add("Or", edit.apply("Greater", x, upper), edit.apply("Less", x, lower))]


def mod(edit: Editor, node: gs.Node) -> list[gs.Tensor]:
    a, b = node.inputs
    if is_float(a):
        raise refusal(node, "the parser has no remainder of floats", LATER_TENSORRT)

    def remainder(x: gs.Tensor) -> gs.Tensor:
        return edit.add("Sub", x, edit.add("Mul", edit.add("Div", x, b), b))

    # Div rounds towards zero, and without `fmod` the result takes the divisor's sign.
    return [remainder(a) if node.attrs.get("fmod") else remainder(edit.add("Add", remainder(a), b))]


def one_hot(edit: Editor, node: gs.Node) -> list[gs.Tensor]:
    """TensorFlow's BERT looks up token types this way."""
    indices, depth, values = node.inputs
    if not isinstance(depth, gs.Constant) or not isinstance(values, gs.Constant) or node.attrs.get("axis", -1) != -1:
        raise refusal(node, "its depth or values are not constant, or its axis is not the last", LATER_TENSORRT)
    count, (off, on) = int(depth.values.item()), values.values
    column = edit.add("Unsqueeze", edit.cast(indices, INT64), edit.ints(-1))
    from_start, from_end = (edit.add("Equal", column, edit.ints(*range(at, at + count))) for at in (0, -count))
    return [edit.add("Where", edit.add("Or", from_start, from_end), edit.constant(on), edit.constant(off))]


def trilu(edit: Editor, node: gs.Node) -> list[gs.Tensor]:
    x, offset = operands(node, 2)
    if (rank := rank_of(x)) is None or dtype_of(x) is None:
        raise refusal(node, "the type of its input is not known", LATER_TENSORRT)
    rows = edit.add("Unsqueeze", edit.positions(x, rank - 2), edit.ints(1))
    diagonal = rows if offset is None else edit.add("Add", rows, offset)
    outside = edit.add("Less" if node.attrs.get("upper", 1) else "Greater", edit.positions(x, rank - 1), diagonal)
    if dtype_of(x) == np.bool_:
        return [edit.add("And", x, edit.add("Not", outside))]
    return [edit.add("Where", outside, edit.constant(0, dtype_of(x)), x)]


def definition(edit: Editor, node: gs.Node) -> list[gs.Tensor] | None:
    """The body that ONNX defines the operator by, if it has one."""
    given = {tensor.name: tensor for tensor in node.inputs if not tensor.is_empty()}
    inputs = [helper.make_value_info(name, type_proto(tensor)) for name, tensor in given.items()]
    outputs = [onnx.ValueInfoProto(name=tensor.name) for tensor in node.outputs if not tensor.is_empty()]
    call = helper.make_graph([OnnxExporter.export_node(node)], "call", inputs, outputs)
    model = helper.make_model(call, opset_imports=[helper.make_opsetid("", edit.graph.opset)])
    body = gs.import_onnx(inline_selected_functions(model, [("", node.op)], inline_schema_functions=True))
    if [each.op for each in body.nodes] in ([], [node.op]):
        return None
    for placeholder in body.inputs:
        edit.replace(placeholder, given[placeholder.name])
    return edit.adopt(body)
