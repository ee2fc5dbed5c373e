"""Refuses, by node name, what the target's parser would."""

from dataclasses import dataclass, field

import onnx
import onnx_graphsurgeon as gs

from sparsify.core.errors import InputError
from sparsify.graph.nodes import all_nodes, node_name
from sparsify.graph.target import FIRST_PARSED, FIRST_TO_SLICE_SHAPE, Target
from sparsify.graph.types import is_standard

_QUANTISE_HERE = "Give the fp32 or fp16 file that it was made from, with --precision int8."
_EXPORT_AGAIN = "Export the model again with `sparsify export`."
_DYNAMIC_QUANTISATION = ("DynamicQuantize", "MatMulInteger", "QAttention", "QLinear", "MatMulNBits", "QEmbed", "QGemm")


@dataclass(frozen=True)
class Operator:
    """All about a node that decides whether it parses."""

    op: str
    domain: str  # empty for the standard one
    is_asymmetric: bool
    slices_shape: bool
    node: str = field(compare=False)  # the first of its kind

    @property
    def is_custom(self) -> bool:
        """Then the parser looks for a plugin of its name."""
        return self.domain != "com.microsoft" and not onnx.defs.has(self.op, self.domain)


def operators_of(graph: gs.Graph) -> list[Operator]:
    return list(dict.fromkeys(map(_operator, all_nodes(graph))))


def _operator(node: gs.Node) -> Operator:
    zero = node.inputs[2] if node.op.endswith("uantizeLinear") and len(node.inputs) > 2 else None
    return Operator(
        op=node.op,
        domain="" if is_standard(node) else node.domain,
        is_asymmetric=isinstance(zero, gs.Constant) and bool(zero.values.any() or zero.values.dtype.name == "uint8"),
        slices_shape=node.op == "Shape" and bool(node.attrs.get("start") or "end" in node.attrs),
        node=node_name(node),
    )


def why_unparsed(operator: Operator, target: Target) -> tuple[str, str] | None:
    """The problem, and its fix where no rewrite mends it."""
    if not operator.domain and target.parses(operator.op):
        if operator.is_asymmetric:
            return "TensorRT takes only symmetric, signed quantisation", _QUANTISE_HERE
        if operator.slices_shape and target.version < FIRST_TO_SLICE_SHAPE:
            return f"the parser of {target} ignores its start and end", _write_for(Target(FIRST_TO_SLICE_SHAPE))
        return None
    if operator.op.startswith(_DYNAMIC_QUANTISATION):
        return "TensorRT does not run ONNX Runtime's quantised operators", _QUANTISE_HERE
    if operator.domain:
        return f"the operator is not known in the domain {operator.domain}", _EXPORT_AGAIN
    is_later = operator.op in FIRST_PARSED and not target.rtx
    fix = _write_for(Target(FIRST_PARSED[operator.op])) if is_later else _EXPORT_AGAIN
    return f"the parser of {target} lacks it", fix


def _write_for(target: Target) -> str:
    return f"Write for {target} or later."


def require_parsed(graph: gs.Graph, target: Target, besides: tuple[str, ...] = ()) -> None:
    for each in operators_of(graph):
        if each.op not in besides and (why := why_unparsed(each, target)):
            problem, fix = why
            raise InputError(f"Cannot rewrite the node {each.node} ({each.op}): {problem}.", fix)
