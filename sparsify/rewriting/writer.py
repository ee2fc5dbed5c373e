"""What `rewrite` and `export` share: the way from a graph to a checked ONNX file, its manifest and its result."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx_graphsurgeon as gs

from sparsify.core.layers import Linear, Skipped
from sparsify.core.manifest import Result, write_manifest
from sparsify.core.outputs import absolute, staged_files
from sparsify.core.parity import Parity
from sparsify.core.progress import step
from sparsify.core.version import __version__
from sparsify.data.examples import data_path
from sparsify.graph.files.onnx_file import onnx_files, require_free_onnx, save_graph
from sparsify.graph.probe import ProbeBatch
from sparsify.rewriting.notes import graph_notes
from sparsify.rewriting.options import GraphOptions
from sparsify.rewriting.pass_list import apply_passes
from sparsify.rewriting.pass_runner import Change


@dataclass(frozen=True)
class RewriteResult(Result):
    """The file that was written, what each pass did to it, and how close its outputs stayed."""

    output: Path
    external_data: Path | None
    precision: str
    layout: str
    tensorrt: str
    changes: list[Change]
    declined: list[Skipped]
    layers: list[Linear]
    parity: Parity
    notes: list[str]


class GraphWriter:
    def __init__(self, options: GraphOptions, output: str | Path) -> None:
        self.options, self._reasons = options.settled()
        self.examples = options.read_examples()
        self._output = absolute(output)

    @contextmanager
    def staging(self, inputs: Sequence[Path], force: bool) -> Iterator[Path]:
        """Gives the path that `write` writes to. The files take the output's place only if the block succeeds."""
        data = [data_path(self.options.data)] if self.options.data else []
        require_free_onnx(self._output, [*inputs, *data], force)
        _, weights, manifest = onnx_files(self._output)
        with staged_files(self._output, [weights, manifest]) as folder:
            self._staged, self._weights, self._manifest = onnx_files(folder / self._output.name)
            yield self._staged

    def write(
        self, graph: gs.Graph, text: Sequence[ProbeBatch], metadata: Mapping[str, str], modules: Mapping[str, str]
    ) -> RewriteResult:
        """Changes `graph` in place. `modules` gives a node's module by the node's name, where the graph hides it."""
        passes = apply_passes(graph, self.options, text, modules)
        parity, layers = passes.finish(), passes.verifier.layers
        graph.producer_name, graph.producer_version = "sparsify", __version__
        with step("Saving"):
            save_graph(graph, self._staged, metadata)
        return RewriteResult(
            output=self._output,
            external_data=self._output.with_name(self._weights.name) if self._weights.exists() else None,
            precision=self.options.precision,
            layout=self.options.layout,
            tensorrt=self.options.target.key,
            changes=passes.changes,
            declined=passes.declined,
            layers=layers,
            parity=parity,
            notes=[*self._reasons, *graph_notes(self.options, layers), *passes.notes, *passes.verifier.notes],
        )

    def record(self, result: RewriteResult, kind: str, source: str, tracers: Sequence[str] = (), **facts: Any) -> None:
        """Writes the manifest. `tracers` are the libraries that made the graph."""
        write_manifest(
            self._manifest,
            kind,
            source=source,
            options=self.options.for_manifest(),
            libraries=[*tracers, "onnx", "onnx-graphsurgeon", "onnxruntime"],
            **facts,
            changes=result.changes,
            declined=result.declined,
            layers=result.layers,
            parity=result.parity,
        )
