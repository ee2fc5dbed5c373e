"""Runs passes on a graph, has each checked before the next, and keeps the list of what they did."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import onnx_graphsurgeon as gs

from sparsify.core.layers import Skipped
from sparsify.core.parity import Parity
from sparsify.core.progress import step
from sparsify.core.shapes import Shapes
from sparsify.graph.editor import Editor, infer_all
from sparsify.graph.nodes import all_nodes, node_name
from sparsify.graph.probe import ProbeBatch, random_cases
from sparsify.rewriting.verifier import Verifier


@dataclass
class Change:
    name: str  # of the pass
    count: int
    first: list[str]  # a few of the nodes or layers


class PassRunner:
    def __init__(self, graph: gs.Graph, text: Sequence[ProbeBatch], tolerance: float | None, shapes: Shapes) -> None:
        self._graph, self._declared = graph, [output.shape for output in graph.outputs]
        self.changes: list[Change] = []
        self.declined: list[Skipped] = []
        self.notes: list[str] = []
        _name_nodes(graph.cleanup().toposort())
        infer_all(graph)
        with step("Running the graph as it is"):
            self.verifier = Verifier(graph, [*random_cases(graph, shapes), *text[:1]], tolerance)

    def __call__(self, title: str, apply: Callable[..., None], *args: Any) -> int:
        """Returns the number of changes."""
        edit, opset = Editor(self._graph, self.verifier.shapes), self._graph.opset
        apply(edit, *args)
        self.declined = list(dict.fromkeys([*self.declined, *edit.declined]))
        if not edit.changed and opset == self._graph.opset:
            return 0
        with step(f"Checking the pass {title!r}"):
            edit.finish()
            self.verifier.check(title)
        if earlier := next((change for change in self.changes if change.name == title), None):
            earlier.count += len(edit.changed)
        else:
            self.changes.append(Change(title, len(edit.changed), edit.changed[:3]))
        return len(edit.changed)

    def finish(self) -> Parity:
        for output, declared in zip(self._graph.outputs, self._declared, strict=False):
            if isinstance(output, gs.Variable) and (seen := self.verifier.shapes.get(output.name)):
                output.shape = declared if declared and len(declared) == len(seen[0]) else [None] * len(seen[0])
        return self.verifier.finish()


def _name_nodes(graph: gs.Graph) -> None:
    """A report finds a node by its name, so each gets its own."""
    edit, seen = Editor(graph), set()
    for node in all_nodes(graph):
        if not node.name or node.name in seen:
            node.name = edit.unique(node_name(node))
        seen.add(node.name)
