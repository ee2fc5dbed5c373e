"""The stages of a run: what each is made from, and which files it makes."""

import json
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from sparsify.core.digests import digest
from sparsify.core.errors import GateError, InputError
from sparsify.core.manifest import MANIFEST_NAME, damaged_manifest, read_manifest, to_json
from sparsify.core.outputs import write_text
from sparsify.data.examples import BUILTIN, data_path
from sparsify.engine import machine
from sparsify.engine.backends import choose_backend
from sparsify.engine.builder import BuildResult, build
from sparsify.engine.job import LAYERS, LOG, PLAN
from sparsify.engine.preparing import find_tool
from sparsify.evaluation.evaluator import EvalResult, evaluate, within
from sparsify.exporting.exporter import ExportResult, export
from sparsify.graph.files.onnx_file import onnx_files
from sparsify.models.checkpoint import Checkpoint
from sparsify.models.files import side_files
from sparsify.pipeline.ledger import Ledger
from sparsify.pipeline.recipe import Recipe
from sparsify.pruning.pruner import PruneResult, prune

StageResult = PruneResult | ExportResult | EvalResult | BuildResult

OUTPUTS = ("pruned", "model.onnx", "eval.json", "engine")

_EXPORTING = ("precision", "layout", "tensorrt", "pack_qkv", "split_mlp", "argmax", "plugins", "tolerance")
_READING = ("text_column", "pair_column", "max_length")
_PRUNING = (
    *("method", "samples", "include", "exclude", "permute", "sensitivity", "keep_dense"),
    *("recover", "recover_steps", "recover_minutes", "seed", "revision"),
)


@dataclass(frozen=True)
class Stages:
    recipe: Recipe
    checkpoint: Checkpoint
    folder: Path
    ledger: Ledger
    trust_remote_code: bool
    finished: Callable[[str, StageResult], None]

    def run(self) -> EvalResult | None:
        source = digest(self.checkpoint.all_files)
        graph = self._export(self._prune(source))
        if not self.recipe.eval_data:
            self.ledger.discard_if_stale("eval", {"ONNX file": graph}, self.folder / "eval.json")
        evaluation = self._evaluate(self.recipe.eval_data, source, graph) if self.recipe.eval_data else None
        self._build(graph)
        return evaluation

    @property
    def _pruned(self) -> Path:
        return self.folder / "pruned"

    @property
    def _onnx(self) -> Path:
        return self.folder / "model.onnx"

    def _options(self, *keys: str) -> dict[str, Any]:
        return self.recipe.model_dump(mode="json", include=set(keys))

    def _prune(self, source: str | None) -> str | None:
        data = self.recipe.data
        options = self._options(*_PRUNING, *_reading(data))

        def make() -> None:
            how: dict[str, Any] = {
                "device": self.recipe.device,
                "trust_remote_code": self.trust_remote_code,
                "force": True,
            }
            self.finished("prune", prune(self.checkpoint, self._pruned, data=data, **options | how))

        return self.ledger.ensure(
            "prune",
            {"model": source, "data": data and _data_digest(data), **options},
            files=lambda: [self._pruned / "model.safetensors", *side_files(self._pruned)],
            make=make,
        )

    def _export(self, pruned: str | None) -> str | None:
        data = self.recipe.data if self.recipe.precision == "int8" else None
        options = self._options(*_EXPORTING, *_reading(data))
        how: dict[str, Any] = {"data": data, "trust_remote_code": self.trust_remote_code, "force": True}
        self._complete_export_record()
        return self.ledger.ensure(
            "export",
            {"pruned model": pruned, **options, **({"data": _data_digest(data)} if data else {})},
            files=lambda: onnx_files(self._onnx)[:2] if self._onnx.exists() else [],
            make=lambda: self.finished("export", export(self._pruned, self._onnx, **options | how)),
        )

    def _complete_export_record(self) -> None:
        """An early ledger holds only some of the export's options. The export's own manifest has them all."""
        inputs, manifest = self.ledger.stages.get("export", {}).get("inputs"), onnx_files(self._onnx)[2]
        if inputs and not inputs.keys() >= set(_EXPORTING) and manifest.is_file():
            try:
                used = read_manifest(manifest)["options"]
                used |= {f"{role}_column": name for role, name in used["columns"].items()}
                used["plugins"] = used["plugins"]["argmax"]
                inputs |= {key: used[key] for key in (*_EXPORTING, *_reading(used["data"]))}
            except (KeyError, TypeError, AttributeError) as error:
                raise damaged_manifest(manifest, error) from error

    def _evaluate(self, data: str, source: str | None, graph: str | None) -> EvalResult:
        """Scores the ONNX file, which is what ships. A new limit needs no new measurement."""
        saved, limit = self.folder / "eval.json", self.recipe.max_drop
        options = self._options(*_READING, "label_column")

        def make() -> None:
            how: dict[str, Any] = {
                "max_drop": limit,
                "device": self.recipe.device,
                "trust_remote_code": self.trust_remote_code,
            }
            result = evaluate(self._onnx, data, baseline=self.checkpoint, **options | how)
            write_text(saved, to_json(result.to_dict()))
            self.finished("eval", result)

        inputs = {"model": source, "ONNX file": graph, "eval_data": _data_digest(data), **options}
        present = self.ledger.ensure("eval", inputs, files=lambda: [saved], make=make)
        try:
            record = json.loads(saved.read_bytes())
            result = EvalResult(**{field.name: record[field.name] for field in fields(EvalResult)})
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise damaged_manifest(saved, error) from error
        if result.max_drop != limit:
            result = replace(result, ok=within(result.drop, limit), max_drop=limit)
            self.ledger.redo(
                "eval", inputs, lambda: [saved], lambda: write_text(saved, to_json(result.to_dict())), present
            )
        if limit is not None and result.drop is None:
            raise InputError(f"{data} has no labels, so max_drop cannot be judged.", "Give labelled eval_data.")
        if not result.ok:
            raise GateError(
                f"{result.metric} is {result.drop:.2f} worse than the dense model's, and max_drop allows {limit:g}.",
                "No engine was built from it. Try data from your task, `recover: true` or `keep_dense`.",
            )
        return result

    def _build(self, graph: str | None) -> None:
        engine, options = self.folder / "engine", self._options("backend", "batch", "seq", "arch")
        tool = find_tool(choose_backend(self.recipe.backend)[0])
        # A plan loads only in the version that built it, and one of full TensorRT only on that kind of GPU.
        gpus = [] if tool.backend == "rtx" else [gpu.name for gpu in machine.find_gpus()[:1]]
        recorded = self.ledger.stages.get("build", {}).get("inputs")
        if recorded and "GPU" not in recorded and (engine / MANIFEST_NAME).is_file():  # an early ledger
            recorded |= {"TensorRT version": read_manifest(engine / MANIFEST_NAME).get("tensorrt"), "GPU": gpus}
        self.ledger.ensure(
            "build",
            {"ONNX file": graph, **options, "backend": tool.backend, "TensorRT version": tool.version, "GPU": gpus},
            files=lambda: [engine / name for name in (PLAN, LAYERS, LOG, MANIFEST_NAME)],
            make=lambda: self.finished("build", build(self._onnx, engine, **options, force=True)),
        )


def _reading(data: str | None) -> tuple[str, ...]:
    """The keys that say how to read it. The built-in text has its own columns."""
    return () if data is None else ("max_length",) if data == BUILTIN else _READING


def _data_digest(data: str) -> str:
    if (found := digest([data_path(data)])) is None:
        raise InputError(f"The data file {data} does not exist.", "A recipe's paths are relative to its folder.")
    return found
