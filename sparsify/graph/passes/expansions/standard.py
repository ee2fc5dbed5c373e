"""Standard operators that older parsers lack."""

from typing import Any

import numpy as np
import onnx
import onnx_graphsurgeon as gs
from onnx import helper
from onnx.inliner import inline_local_functions
from onnx_graphsurgeon.exporters.onnx_exporter import OnnxExporter

from sparsify.graph.editor import Editor
from sparsify.graph.nodes import LATER_TENSORRT, operands, refusal
from sparsify.graph.types import FLOAT32, INT64, default_attributes, dtype_of, is_float, rank_of, schema_of, type_proto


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
    opset = edit.graph.opset
    schema: Any = schema_of(node.op, opset)  # its stubs lack the members for functions
    if schema is None or not (schema.has_function or schema.has_context_dependent_function):
        return None
    given = [tensor for tensor in node.inputs if not tensor.is_empty()]
    call = OnnxExporter.export_node(node)
    defaults = default_attributes(schema).items()
    call.attribute.extend(helper.make_attribute(name, value) for name, value in defaults if name not in node.attrs)
    if schema.has_function:
        version = max(each for each in schema.function_opset_versions if each <= opset)
        function = onnx.FunctionProto.FromString(schema.get_function_with_opset_version(version))
    else:
        version = max(each for each in schema.context_dependent_function_opset_versions if each <= opset)
        types = [type_proto(tensor).SerializeToString() for tensor in node.inputs]
        serialised = schema.get_context_dependent_function_with_opset_version(version, call.SerializeToString(), types)
        function = onnx.FunctionProto.FromString(serialised)
    if not function.node:
        return None
    function.domain = call.domain = "definition"
    function.name = call.op_type
    del function.opset_import[:]
    function.opset_import.append(helper.make_opsetid("", opset))
    ends = [
        [onnx.ValueInfoProto(name=name) for name in dict.fromkeys(side) if name] for side in (call.input, call.output)
    ]
    imports = [*function.opset_import, helper.make_opsetid(call.domain, 1)]
    model = helper.make_model(
        helper.make_graph([call], "call", ends[0], ends[1]), functions=[function], opset_imports=imports
    )
    body, real = gs.import_onnx(inline_local_functions(model)), {tensor.name: tensor for tensor in given}
    for placeholder in body.inputs:
        edit.replace(placeholder, real[placeholder.name])
    results = list(body.outputs)
    edit.adopt(body)
    return results
