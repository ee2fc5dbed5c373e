"""`run`: a recipe drives every stage."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sparsify.core.errors import InputError, UnavailableError
from sparsify.core.manifest import MANIFEST_NAME, Result, to_json
from sparsify.core.outputs import absolute, protect_inputs, staged_files, workspace
from sparsify.core.progress import log
from sparsify.engine.backends import builds_with_rtx, choose_backend
from sparsify.engine.builder import BuildResult, build
from sparsify.engine.job import LAYERS, LOG, PLAN
from sparsify.exporting.exporter import ExportResult, export, export_files
from sparsify.models.checkpoint import Checkpoint, open_checkpoint
from sparsify.models.files import side_files
from sparsify.pipeline.ledger import Ledger, digest
from sparsify.pipeline.recipe import Recipe, find_recipe, load_recipe
from sparsify.pruning.pruner import PruneResult, prune
from sparsify.reporting.reporter import ReportResult, report

StageResult = PruneResult | ExportResult | BuildResult


@dataclass(frozen=True)
class RunResult(Result):
    ok: bool  # false only when the recipe's `require_sparse` is not met
    output: Path
    plan: Path
    reused: list[str]  # the stages that an earlier run had finished
    stages: dict[str, StageResult]  # those done now
    report: ReportResult


def run(
    recipe: str | Path,
    output: str | Path | None = None,
    *,
    model: str | Path | None = None,
    trust_remote_code: bool = False,
    force: bool = False,
    on_stage: Callable[[StageResult], None] | None = None,
) -> RunResult:
    """Prune, export, build and report. Run again, it goes on after the last finished stage."""
    path = find_recipe(recipe)
    settings = load_recipe(path, model)
    folder = absolute(output or settings.output or Path("runs") / path.stem)
    checkpoint = open_checkpoint(settings.model, settings.revision)
    protect_inputs(folder, checkpoint.paths)
    if folder.is_file() or (_holds_files(folder) and not (folder / MANIFEST_NAME).is_file()):
        raise InputError(f"The output {folder} exists, and is not an earlier run.", "Choose a new or empty folder.")
    try:
        choose_backend(settings.backend)
    except UnavailableError as error:
        log.warning("The run will stop after the export. %s", error)
    packing = builds_with_rtx(settings.backend) if settings.pack_qkv is None else settings.pack_qkv
    settings = settings.model_copy(update={"output": str(folder), "pack_qkv": packing})

    done: dict[str, StageResult] = {}

    def finished(name: str, result: StageResult) -> None:
        done[name] = result
        _write(folder / "recipe.yaml", settings.to_yaml(), unless=path)
        if on_stage is not None:
            on_stage(result)

    with workspace(folder):
        ledger = Ledger(folder, checkpoint.source, settings.model_dump(mode="json"), force)
        existed = folder.exists()
        folder.mkdir(exist_ok=True)
        try:
            _run_stages(settings, checkpoint, folder, ledger, trust_remote_code, finished)
        except BaseException:
            _remove_if_fruitless(folder, keep_folder=existed)
            raise
        verdicts = report(folder / "engine", require_sparse=settings.require_sparse)
        _write(folder / "recipe.yaml", settings.to_yaml(), unless=path)
        _write(folder / "report.json", to_json(verdicts.to_dict()))
    return RunResult(verdicts.ok, folder, folder / "engine" / PLAN, ledger.reused, done, verdicts)


def _run_stages(
    recipe: Recipe,
    checkpoint: Checkpoint,
    folder: Path,
    ledger: Ledger,
    trust_remote_code: bool,
    finished: Callable[[str, StageResult], None],
) -> None:
    pruned, onnx, engine = folder / "pruned", folder / "model.onnx", folder / "engine"

    options = recipe.model_dump(mode="json", include={"method", "include", "exclude", "revision"})
    pruned_digest = ledger.ensure(
        "prune",
        {"model": digest([*checkpoint.paths, *side_files(checkpoint.folder)]), **options},
        files=lambda: [pruned / "model.safetensors", *side_files(pruned)],
        make=lambda: finished(
            "prune", prune(checkpoint, pruned, **options, trust_remote_code=trust_remote_code, force=True)
        ),
    )
    options = recipe.model_dump(mode="json", include={"precision", "pack_qkv", "tolerance"})
    onnx_digest = ledger.ensure(
        "export",
        {"pruned model": pruned_digest, **options},
        files=lambda: export_files(onnx)[:2] if onnx.exists() else [],
        make=lambda: finished(
            "export", export(pruned, onnx, **options, trust_remote_code=trust_remote_code, force=True)
        ),
    )
    options = recipe.model_dump(mode="json", include={"backend", "batch", "seq", "arch"})
    ledger.ensure(
        "build",
        {"ONNX file": onnx_digest, **options, "backend": choose_backend(recipe.backend)[0]},
        files=lambda: [engine / name for name in (PLAN, LAYERS, LOG, MANIFEST_NAME)],
        make=lambda: finished("build", build(onnx, engine, **options, force=True)),
    )


def _holds_files(folder: Path) -> bool:
    """Whether it has more than the scratch folders that a killed run leaves."""
    return folder.is_dir() and any(not item.match(".*.partial") for item in folder.iterdir())


def _remove_if_fruitless(folder: Path, keep_folder: bool) -> None:
    if {item.name for item in folder.iterdir()} <= {MANIFEST_NAME}:
        (folder / MANIFEST_NAME).unlink(missing_ok=True)
        if not keep_folder:
            with suppress(OSError):
                folder.rmdir()


def _write(path: Path, text: str, unless: Path | None = None) -> None:
    """Replace `path` in one step, unless it is the input `unless`."""
    if unless is None or path.resolve() != unless.resolve():
        with staged_files(path) as folder:
            (folder / path.name).write_text(text, encoding="utf-8")
