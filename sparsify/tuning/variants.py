"""The forms of a graph that `tune` tries, and the building of each."""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from sparsify.core.digests import digest
from sparsify.core.errors import SparsifyError, UnavailableError
from sparsify.core.manifest import MANIFEST_NAME, read_manifest
from sparsify.core.outputs import staged_files
from sparsify.core.ownership import require_only_own
from sparsify.core.progress import log
from sparsify.core.shapes import format_shapes
from sparsify.engine.backends.common.base import Backend
from sparsify.engine.builder import run_build
from sparsify.engine.job import BUILD_FILES, PLAN, TIMING_CACHE, Job
from sparsify.engine.preparing import prepare_job
from sparsify.graph.files.onnx_file import onnx_files
from sparsify.reporting.evidence import Timing
from sparsify.rewriting.rewriter import rewrite

DENSE, PLAIN = "dense", "matmul"
VARIANTS, GRAPH, ENGINE = "variants", "model.onnx", "engine"
TIMING_COPY = "for-timing-only.onnx"  # of a dense model, pruned by magnitude


@dataclass
class Variant:
    """One form of the graph, with sparsity on or off, and how it fared."""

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


class VariantBuilder:
    """Each variant's graph and engine appear whole or not at all, so one that is there is reused."""

    def __init__(self, backend: Backend, given: Job) -> None:
        self.folder = given.folder / VARIANTS
        self.jobs: dict[str, Job] = {}
        self._backend, self._given = backend, given
        self._rewritten: dict[tuple[Path, str, bool], Path] = {}
        self._first_with_digest: dict[str | None, str] = {}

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
        earlier = self._rewritten.get(form := (source, variant.layout, variant.split_mlp))
        if not graph.is_file():
            if earlier is None:
                self._rewrite(variant, source, graph)
            else:
                _copy_graph(earlier, graph)
        self._rewritten[form] = graph
        if variant.sparse:
            twin = self._first_with_digest.setdefault(digest(onnx_files(graph)[:2]), variant.name)
            if twin != variant.name:
                variant.give_up("skipped", f"its graph is the same as that of {twin}")
                return
        # A dense build keeps its own cache, so that its choices cannot leak into the others.
        cache = str(self.folder / TIMING_CACHE) if variant.sparse and self._backend.times_tactics else None
        options = replace(self._given.options, sparse=variant.sparse, timing_cache=cache)
        job = prepare_job(self._backend, graph, engine, options)
        variant.reused = (engine / PLAN).is_file() and (engine / MANIFEST_NAME).is_file()
        if not variant.reused:
            run_build(self._backend, job)
        manifest = read_manifest(engine / MANIFEST_NAME)
        variant.output_error = (manifest.get("parity") or {}).get("error")
        variant.timing = Timing(**manifest["timing"]) if manifest.get("timing") else None
        self.jobs[variant.name] = job

    def _rewrite(self, variant: Variant, source: Path, graph: Path) -> None:
        form: dict[str, Any] = {"layout": variant.layout, "split_mlp": variant.split_mlp}
        if target := self._backend.target:
            form["tensorrt"] = target.key
        # A graph keeps its 16-bit precision. Any other gets the default of `rewrite`.
        for each in self._given.precisions:
            if np.dtype(each.dtype).itemsize == 2:
                form["precision"] = each.name
        # An image's smallest shape is one that the graph takes. Text needs none.
        inputs, smallest = self._given.graph.inputs, self._given.profile.min
        form["shapes"] = format_shapes({name: smallest[name] for name in inputs if None in inputs[name][2:]}) or None
        rewrite(source, graph, force=True, **form)


def remove_variants(folder: Path) -> None:
    if not folder.exists():
        return
    own = [*onnx_files(folder / TIMING_COPY), folder / TIMING_CACHE, folder / f"{TIMING_CACHE}.lock"]
    for variant in filter(Path.is_dir, folder.iterdir()):
        require_only_own(variant / ENGINE, BUILD_FILES)
        own += [*onnx_files(variant / GRAPH), variant / f"{ENGINE}.failed.log", *(variant / ENGINE).rglob("*")]
    own += [path for scratch in folder.rglob(".*.partial") for path in scratch.rglob("*")]
    require_only_own(folder, [path.relative_to(folder).as_posix() for path in own])
    shutil.rmtree(folder)


def _copy_graph(source: Path, target: Path) -> None:
    with staged_files(target, onnx_files(target)[1:]) as folder:
        for file in filter(Path.is_file, onnx_files(source)):
            shutil.copy(file, folder)
