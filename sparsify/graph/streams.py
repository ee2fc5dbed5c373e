"""Takes batches through a graph in ONNX Runtime, a few nodes at a time. It holds only what later nodes will read."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy

import numpy as np
import onnx
import onnx_graphsurgeon as gs
from onnx import helper

from sparsify.core.errors import InputError, first_line
from sparsify.graph.analysis.constants import Constants
from sparsify.graph.files.protos import nested_nodes
from sparsify.graph.files.storage import detach_weights
from sparsify.graph.runtime import Feeds, GraphRunner


class Segments:
    """Makes a runnable model of any run of a graph's nodes."""

    def __init__(self, graph: gs.Graph) -> None:
        detached, constants = detach_weights(graph), Constants(graph)
        self._model, self._large = detached.model, detached.arrays
        self._small = {each.name: each for each in self._model.graph.initializer if each.name not in self._large}
        self.nodes = list(self._model.graph.node)
        self._makers = {name: at for at, node in enumerate(self.nodes) for name in node.output if name}
        # With what its subgraphs read from outside.
        self.reads = [{name for each, _ in nested_nodes([node]) for name in each.input if name} for node in self.nodes]
        self.constant = {at for at, node in enumerate(graph.nodes) if node.outputs[0] in constants}

    def ancestors(self, names: Iterable[str], known: Collection[str]) -> set[int]:
        """The nodes that make these tensors from the known ones."""
        found, waiting = set(), list(names)
        while waiting:
            if (name := waiting.pop()) not in known and (at := self._makers.get(name)) is not None and at not in found:
                found.add(at)
                waiting += self.reads[at]
        return found

    def runner(self, nodes: Collection[int], example: Feeds, replaced: Feeds, outputs: Sequence[str]) -> GraphRunner:
        """`example` has the tensors that it will be fed."""
        read = {name for at in nodes for name in self.reads[at]}
        weights = {name: replaced.get(name, self._large.get(name)) for name in read}
        arrays = {name: array for name, array in weights.items() if array is not None}
        inputs = [_declared(name, array, array.shape) for name, array in arrays.items()]
        inputs += [_declared(name, array, [None] * array.ndim) for name, array in example.items()]
        small = [self._small[name] for name in read - arrays.keys() if name in self._small]
        graph = helper.make_graph([self.nodes[at] for at in sorted(nodes)], "segment", inputs, [], small)
        whole = self._model
        model = helper.make_model(
            graph, ir_version=whole.ir_version, opset_imports=whole.opset_import, functions=whole.functions
        )
        return GraphRunner(model, arrays, outputs)


def _declared(name: str, array: np.ndarray, shape: Sequence[int | None]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


class Stream:
    def __init__(self, segments: Segments, batches: Iterable[Feeds], goals: Iterable[str]) -> None:
        """`goals` are all the tensors that will be asked for, each as often as it will be."""
        self._segments, self._held = segments, [dict(batch) for batch in batches]
        self._aim_at(goals)
        self.replaced: dict[str, np.ndarray] = {}  # constants that have other values here than in the graph

    def visit(self, stops: Sequence[Sequence[str]]) -> Iterator[list[dict[str, np.ndarray]]]:
        """For each stop, each batch's tensors, among them those named. The stream stays at the first stop."""
        yield self._reach(stops[0])
        if later := [name for stop in stops[1:] for name in stop]:
            ahead = copy(self)
            ahead._held = [dict(batch) for batch in self._held]
            ahead._aim_at(later)
            yield from map(ahead._reach, stops[1:])
            self._goals -= Counter(later)

    def _aim_at(self, goals: Iterable[str]) -> None:
        self._goals = Counter(goals)
        self._pending = self._segments.ancestors(self._goals, self._held[0]) - self._segments.constant
        self._readers = Counter(name for at in self._pending for name in self._segments.reads[at])

    def _reach(self, names: Sequence[str]) -> list[dict[str, np.ndarray]]:
        segments, first = self._segments, self._held[0]
        nodes = segments.ancestors(names, first.keys() | self.replaced.keys())
        fed = {name for at in nodes for name in segments.reads[at] if name in first}
        for at in nodes & self._pending:
            self._readers.subtract(segments.reads[at])
        self._pending -= nodes
        made = (name for at in nodes - segments.constant for name in segments.nodes[at].output)
        outputs = list(filter(self._is_wanted, made))
        try:
            run = segments.runner(nodes, {name: first[name] for name in fed}, self.replaced, outputs) if nodes else None
            for at, held in enumerate(self._held):
                new = run({name: held[name] for name in fed}) if run else {}
                self._held[at] = {name: values for name, values in held.items() if self._is_wanted(name)} | new
        except MemoryError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no base class
            cause = f"ONNX Runtime cannot run the graph up to {names[0]} on this data ({first_line(error)})."
            raise InputError(cause, "Check the data's shapes, the tokenizer and --max-length.") from error
        self._goals -= Counter(names)
        return self._held

    def _is_wanted(self, name: str) -> bool:
        return self._readers[name] > 0 or self._goals[name] > 0
