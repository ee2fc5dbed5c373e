"""Limits on what a small ONNX file may stand for: by nesting, by calling functions, or by computing constants."""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_graphsurgeon as gs

from sparsify.core.errors import InputError
from sparsify.graph.files.protos import nested_nodes
from sparsify.graph.types import output_types, type_proto

DEEPEST_SUBGRAPH = 16
MOST_NODES = 200_000
MOST_ELEMENTS = 1 << 27
_MOST_INLINED_BYTES = 1 << 31
_MOST_STEPS = 200  # of one constant's expression; it is evaluated by recursion, and a shared part each time
_MOST_GROWTH = 16  # times the stored weights, each of which may be cast, masked, transposed and quantised
_SIZED_BY_VALUES = ("NonZero", "Compress", "Unique")  # none gives many more elements than it takes
_SHAPE_LIKE = 64  # elements


def require_within_limit(path: Path, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{path} has {count:,} {what}, past the limit of {limit:,}.", "Export it again, plainly.")


def require_modest_structure(model: onnx.ModelProto, path: Path) -> None:
    """Counts the model as it would be with its functions inlined. Its large weights must be apart already."""
    parts = {(each.domain, each.name, each.overload): each for each in model.functions}
    bodies: dict[Any, Any] = {key: list(nested_nodes(part.node)) for key, part in parts.items()}
    bodies[None] = list(nested_nodes(model.graph.node))
    calls = {
        key: Counter(called for node, _ in body if (called := (node.domain, node.op_type, node.overload)) in parts)
        for key, body in bodies.items()
    }
    nodes, sizes, depths = Counter[object](), Counter[object](), Counter[object]()
    try:
        order = list(TopologicalSorter(calls).static_order())
    except CycleError as error:
        raise InputError(f"{path} has a function that calls itself.", "Export it again.") from error
    for key in order:
        callees = calls[key].items()
        nodes[key] = len(bodies[key]) + sum(times * nodes[callee] for callee, times in callees)
        sizes[key] = (parts[key].ByteSize() if key else 0) + sum(times * sizes[callee] for callee, times in callees)
        depths[key] = max((depth for _, depth in bodies[key]), default=0)
        depths[key] += max((1 + depths[callee] for callee, _ in callees), default=0)
        require_within_limit(path, depths[key], DEEPEST_SUBGRAPH, "levels of subgraphs and functions")
        require_within_limit(path, nodes[key], MOST_NODES, "nodes")
        require_within_limit(path, sizes[key], _MOST_INLINED_BYTES, "bytes of inlined functions")
    for each in model.graph.input:
        size = math.prod(max(1, dim.dim_value) for dim in each.type.tensor_type.shape.dim)
        require_within_limit(path, size, 8 * MOST_ELEMENTS, f"elements in the input {each.name}")


@dataclass(frozen=True)
class _Known:
    type: onnx.TypeProto
    steps: int = 0

    @property
    def size(self) -> int | None:
        shape = self.type.tensor_type.shape
        is_static = self.type.tensor_type.HasField("shape") and all(dim.HasField("dim_value") for dim in shape.dim)
        return abs(math.prod(dim.dim_value for dim in shape.dim)) if is_static else None


def require_modest_constants(
    nodes: list[gs.Node], opset: int, stored: int, value_of: Callable[[gs.Tensor], np.ndarray], path: Path
) -> None:
    """Sizes each of `nodes`, which compute constants and are in order, before anything evaluates it."""
    known: dict[int, _Known] = {}
    total = 0
    for node in nodes:
        inputs = [tensor for tensor in node.inputs if not tensor.is_empty()]
        operands = {
            each.name: _Known(type_proto(each)) if isinstance(each, gs.Constant) else known[id(each)] for each in inputs
        }
        steps = 1 + sum(operands[each.name].steps for each in inputs)
        require_within_limit(path, steps, _MOST_STEPS, "steps in the expression of one constant")
        if node.op == "Constant" and isinstance(value := node.attrs.get("value"), gs.Constant):
            known |= {id(output): _Known(type_proto(value)) for output in node.outputs}
            continue
        results = _infer(node, opset, operands, {})
        if any(result.size is None for result in results):  # as for Expand, whose shape is an operand's value
            small = [each for each in inputs if (size := operands[each.name].size) is not None and size <= _SHAPE_LIKE]
            with suppress(Exception):  # onnx's reference raises whatever NumPy does, and its users report that
                results = _infer(node, opset, operands, {each.name: value_of(each) for each in small})
        if node.op in _SIZED_BY_VALUES:
            with suppress(Exception):
                results = [_Known(type_proto(gs.Constant(output.name, value_of(output)))) for output in node.outputs]
        for output, result in zip(node.outputs, results, strict=True):
            known[id(output)] = _Known(result.type, steps)
            total += result.size or 0
            require_within_limit(
                path, result.size or 0, MOST_ELEMENTS + stored, f"elements in the constant {output.name}"
            )
        require_within_limit(path, total, 2 * MOST_ELEMENTS + _MOST_GROWTH * stored, "elements in computed constants")


def _infer(node: gs.Node, opset: int, operands: dict[str, _Known], values: dict[str, np.ndarray]) -> list[_Known]:
    found = {}
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError, onnx.defs.SchemaError, ValueError):
        found = output_types(node, opset, {name: operand.type for name, operand in operands.items()}, values)
    return [_Known(found.get(output.name, onnx.TypeProto())) for output in node.outputs]
