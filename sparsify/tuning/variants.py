"""The forms of a graph that `tune` tries, and the building of each."""

from dataclasses import dataclass, field
from pathlib import Path

from sparsify.core.digests import digest
from sparsify.core.errors import SparsifyError, UnavailableError
from sparsify.core.manifest import MANIFEST_NAME, read_manifest
from sparsify.core.progress import log
from sparsify.engine.builder import run_build
from sparsify.engine.job import PLAN, TIMING_CACHE
from sparsify.engine.preparing import Prepared, Settings, Tool, prepare
from sparsify.graph.files.onnx_file import onnx_files
from sparsify.reporting.evidence import Timing
from sparsify.rewriting.rewriter import rewrite

DENSE, PLAIN = "dense", "matmul"
GRAPH, ENGINE = "model.onnx", "engine"


@dataclass
class Variant:
    name: str
    layout: str = PLAIN
    split_mlp: bool = False
    sparse: bool = True  # the builder's flag
    status: str = "built"  # built, failed or skipped
    reason: str | None = None  # why it failed or was skipped
    reused: bool = False  # from an earlier run
    output_error: float | None = None  # against ONNX Runtime; None if that could not be checked
    sparse_layers: int | None = None
    timing: Timing | None = None
    rounds_ms: list[float] = field(default_factory=list)
    speedup: float | None = None  # over the dense variant
    outcome: str | None = None

    def give_up(self, status: str, reason: str) -> None:
        self.status, self.reason, self.timing = status, reason, None
        (log.warning if status == "failed" else log.info)("The variant %s %s: %s", self.name, status, reason)


class Workshop:
    """Each variant's graph and engine appear whole or not at all, so one that is there is reused."""

    def __init__(self, folder: Path, tool: Tool, settings: Settings, precision: str) -> None:
        self.folder, self._tool, self._settings, self._precision = folder, tool, settings, precision
        self.builds: dict[str, Prepared] = {}
        self._graphs: dict[str | None, str] = {}

    def build(self, variant: Variant, source: Path) -> None:
        log.info("Variant %s", variant.name)
        try:
            self._build(variant, source)
        except UnavailableError:
            raise
        except SparsifyError as error:
            variant.give_up("failed", str(error))

    def _build(self, variant: Variant, source: Path) -> None:
        graph, engine = self.folder / variant.name / GRAPH, self.folder / variant.name / ENGINE
        if not graph.is_file():
            target = "rtx" if self._tool.backend == "rtx" else self._tool.version
            rewrite(
                source,
                graph,
                precision=self._precision,
                layout=variant.layout,
                tensorrt=target,
                split_mlp=variant.split_mlp,
                force=True,
            )
        sparse = variant.sparse
        if sparse and (twin := self._graphs.setdefault(digest(onnx_files(graph)[:2]), variant.name)) != variant.name:
            variant.give_up("skipped", f"its graph is the same as that of {twin}")
            return
        # A dense build keeps its own cache, so that its choices cannot leak into the others.
        cache = self.folder / TIMING_CACHE if sparse and self._tool.backend != "rtx" else None
        prepared = prepare(self._tool, graph, engine, self._settings, sparse=sparse, timing_cache=cache)
        variant.reused = (engine / PLAN).is_file() and (engine / MANIFEST_NAME).is_file()
        if not variant.reused:
            run_build(prepared)
        manifest = read_manifest(engine / MANIFEST_NAME)
        variant.output_error = (manifest.get("parity") or {}).get("error")
        variant.timing = Timing(**manifest["timing"]) if manifest.get("timing") else None
        self.builds[variant.name] = prepared
