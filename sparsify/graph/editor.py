"""What every pass edits a graph with. It keeps names unique and types known, and records what the pass did."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_graphsurgeon as gs

from sparsify.core.layers import Skipped
from sparsify.graph.nodes import all_nodes, node_name
from sparsify.graph.types import INT64, dtype_of, infer, onnx_type, rank_of

# A tensor's shape on each probe batch. Dimensions that agree on all of them are taken to be the same.
SeenShapes = Mapping[str, Sequence[tuple[int, ...]]]


class _Node(gs.Node):
    """Equal only to itself. To unlink a node, GraphSurgeon compares it with each reader of a tensor, field by field."""

    __eq__ = object.__eq__


class Editor:
    def __init__(self, graph: gs.Graph, shapes: SeenShapes | None = None) -> None:
        self.graph, self.shapes = graph, shapes or {}
        self.changed: list[str] = []
        self.declined: list[Skipped] = []
        self._graphs = [graph, *graph.subgraphs(recursive=True)]
        self._names = {name for each in self._graphs for name in each.tensors()}
        for node in all_nodes(graph):
            self._names.add(node.name)
            node.__class__ = _Node
        self._last_number = Counter[str]()
        self._output_places: dict[int, list[tuple[gs.Graph, int]]] = defaultdict(list)  # by the tensor's id
        for each in self._graphs:
            for index, output in enumerate(each.outputs):
                self._output_places[id(output)].append((each, index))
        self._added: dict[int, list[gs.Node]] = defaultdict(list)
        self._place: list[gs.Node] = []
        self._scope = ""

    def at(self, node: gs.Node, scope: str | None = None) -> None:
        """New nodes go after `node`, and are named under its name, or under `scope`."""
        self._place, self._scope = self._added[id(node)], scope or node_name(node)

    def change(self, node: gs.Node, scope: str | None = None) -> None:
        self.changed.append(node_name(node))
        self.at(node, scope)

    def decline(self, name: str, reason: str) -> None:
        self.declined.append(Skipped(name, reason))

    def unique(self, name: str) -> str:
        found = name
        while found in self._names:
            self._last_number[name] += 1
            found = f"{name}_{self._last_number[name]}"
        self._names.add(found)
        return found

    def node(
        self, op: str, inputs: Iterable[gs.Tensor], outputs: int = 1, name: str | None = None, **attrs: Any
    ) -> gs.Node:
        name = self.unique(name or f"{self._scope}/{op}")
        results = [gs.Variable(self.unique(f"{name}_output_{index}")) for index in range(outputs)]
        node = _Node(op, name, attrs, list(inputs), results)
        infer(node, self.graph.opset)
        self._place.append(node)
        return node

    def add(self, op: str, *inputs: gs.Tensor, name: str | None = None, **attrs: Any) -> gs.Variable:
        return self.node(op, inputs, name=name, **attrs).outputs[0]

    def constant(self, values: Any, dtype: np.dtype | None = None, name: str | None = None) -> gs.Constant:
        return gs.Constant(self.unique(name or f"{self._scope}/constant"), np.asarray(values, dtype, order="C"))

    def renew(self, old: gs.Tensor, values: np.ndarray) -> gs.Constant:
        """A constant that takes over the name of `old`, which carries its module's."""
        return gs.Constant(self.take_name(old), np.asarray(values, order="C"))

    def take_name(self, owner: gs.Tensor | gs.Node) -> str:
        if isinstance(owner, gs.Tensor) and self.is_output(owner):
            return self.unique(owner.name)
        name, owner.name = owner.name, self.unique(owner.name)
        return name

    def ints(self, *values: int) -> gs.Constant:
        return self.constant(values, INT64)

    def apply(self, op: str, x: gs.Tensor, number: float) -> gs.Variable:
        """An operator on `x` and a scalar of its type."""
        return self.add(op, x, self.constant(number, dtype_of(x)))

    def cast(self, x: gs.Tensor, dtype: np.dtype | None) -> gs.Tensor:
        if dtype is None or ((present := dtype_of(x)) is not None and present == dtype):
            return x
        if isinstance(x, gs.Constant):
            return self.constant(x.values, dtype)
        return self.add("Cast", x, to=onnx_type(dtype))

    def reduce(self, op: str, x: gs.Tensor, axes: Sequence[int], keepdims: int = 1) -> gs.Variable:
        if op == "ReduceSum" or self.graph.opset >= 18:
            return self.add(op, x, self.ints(*axes), keepdims=keepdims)
        return self.add(op, x, axes=list(axes), keepdims=keepdims)

    def dims(self, x: gs.Tensor, start: int, end: int) -> gs.Variable:
        return self.add("Slice", self.add("Shape", x), self.ints(start), self.ints(end))

    def positions(self, x: gs.Tensor, axis: int) -> gs.Variable:
        """0, 1, ... along an axis of `x`."""
        length = self.add("Gather", self.add("Shape", x), self.constant(axis, INT64))
        return self.add("Range", self.constant(0, INT64), length, self.constant(1, INT64))

    def rank(self, tensor: gs.Tensor) -> int | None:
        """As the probe saw it, or else as inferred."""
        return len(self.shapes[tensor.name][0]) if tensor.name in self.shapes else rank_of(tensor)

    def is_output(self, tensor: gs.Tensor) -> bool:
        return id(tensor) in self._output_places

    def can_be_output(self, tensor: gs.Tensor) -> bool:
        return bool(tensor.inputs) and not self.is_output(tensor)

    def is_used(self, tensor: gs.Tensor) -> bool:
        return not tensor.is_empty() and (bool(tensor.outputs) or self.is_output(tensor))

    def replace(self, old: gs.Tensor, new: gs.Tensor, readers: Iterable[gs.Node] | None = None) -> None:
        """Whatever read `old` now reads `new`. Give `readers` if `new` is computed from `old`."""
        for reader in list(old.outputs if readers is None else readers):
            for index, tensor in enumerate(reader.inputs):
                if tensor is old:
                    reader.inputs[index] = new
        for graph, index in self._output_places.pop(id(old), ()):
            can_be_renamed = graph is self.graph and self.can_be_output(new)
            graph.outputs[index] = heir = new if can_be_renamed else self.add("Identity", new)
            self._output_places[id(heir)].append((graph, index))
            heir.name, old.name, heir.shape = old.name, heir.name, old.shape
            if dtype_of(heir) is None:
                heir.dtype = old.dtype

    def add_output(self, tensor: gs.Tensor) -> None:
        self._output_places[id(tensor)].append((self.graph, len(self.graph.outputs)))
        self.graph.outputs.append(tensor)

    def adopt(self, body: gs.Graph) -> list[gs.Tensor]:
        """Move the nodes of another graph in. Returns what were its outputs."""
        results, body.outputs = list(body.outputs), []
        for result in results:
            self._output_places.pop(id(result), None)
        for node in body.nodes:
            node.name = self.unique(f"{self._scope}/{node.op}")
            for tensor in node.outputs:
                tensor.name = tensor.name and self.unique(f"{node.name}_output")
            infer(node, self.graph.opset)
            self._place.append(node)
        body.nodes = []
        return results

    def finish(self) -> None:
        """Put the new nodes in, drop what nothing reads, and infer the types again."""
        for graph in self._graphs:
            graph.nodes = [each for node in graph.nodes for each in self._with_added(node)]
        self.graph.cleanup().toposort()
        infer_all(self.graph)

    def _with_added(self, node: gs.Node) -> list[gs.Node]:
        return [node, *(each for added in self._added.pop(id(node), ()) for each in self._with_added(added))]


def infer_all(graph: gs.Graph) -> None:
    for node in all_nodes(graph):
        infer(node, graph.opset)
