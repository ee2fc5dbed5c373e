"""`build`: from an ONNX file to a folder with the engine and all that a report needs."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sparsify.core.errors import GateError, SparsifyError
from sparsify.core.manifest import MANIFEST_NAME, Result, write_manifest
from sparsify.core.options import takes
from sparsify.core.outputs import absolute, require_free_folder, staged_folder
from sparsify.core.ownership import files_in
from sparsify.core.progress import log, step
from sparsify.core.shapes import Profile
from sparsify.engine import machine
from sparsify.engine.backends import backend_for_build
from sparsify.engine.backends.common.base import Backend
from sparsify.engine.job import BUILD_FILES, COMMAND, LAYERS, LOG, PLAN, TIMING_CACHE, Job
from sparsify.engine.measuring import OutputCheck, check_outputs, save_timing
from sparsify.engine.options import BuildOptions
from sparsify.engine.preparing import job_notes, prepare_job
from sparsify.engine.process import run_logged
from sparsify.engine.triton import configuration, model_folder, save_model_folder, triton_notes
from sparsify.reporting.evidence import Timing


@dataclass(frozen=True)
class BuildResult(Result):
    """What `build` made, with which back end and command, and what it measured."""

    output: Path
    plan: Path | None  # None after a dry run
    backend: str
    version: str | None
    sparse_weights: bool
    profile: Profile
    command: str
    notes: list[str]
    timing: Timing | None = None  # None without a GPU, as is `parity`
    parity: OutputCheck | None = None
    triton: Path | None = None


@takes(BuildOptions)
def build(
    onnx: str | Path,
    output: str | Path,
    *,
    triton: str | Path | None = None,
    dry_run: bool = False,
    force: bool = False,
    **given: Any,
) -> BuildResult:
    """Build a TensorRT engine with sparse weights on. On a GPU, time it and compare it with ONNX Runtime.

    Args:
        onnx: The graph to build.
        output: The folder for the plan, the log and the layer information.
        triton: Also put the engine into this Triton model repository.
        dry_run: Return the command, and build nothing.
        force: Replace an old output.

    Returns:
        The plan's path, the command, and on a GPU the timing and the outputs' error.

    Example:
        >>> result = sparsify.build("model.onnx", "engine", batch="1,8,64", seq=128, force=True)
    """
    options = BuildOptions(**given)
    backend = backend_for_build(options.backend, options.tensorrt, dry_run)
    job = prepare_job(backend, absolute(onnx), absolute(output), options)
    job = replace(job, embed_plugins=triton is not None)
    if dry_run:
        # With the paths as they were given, which may also hold on another machine.
        as_given = replace(job, onnx=Path(onnx).expanduser(), folder=Path(output).expanduser())
        return replace(_result(backend, as_given), output=job.folder)
    require_free_folder(job.folder, "build", BUILD_FILES, job.graph.paths, force)
    if triton is None:
        return run_build(backend, job)

    model = model_folder(absolute(triton), backend, job, force)
    config = configuration(job.onnx, model.name, job.profile, backend.has_int64)
    result = run_build(backend, job)
    save_model_folder(model, job.folder / PLAN, config)
    return replace(result, triton=model, notes=result.notes + triton_notes(backend, job))


def run_build(backend: Backend, job: Job) -> BuildResult:
    result = _result(backend, job)
    failed_log = job.folder.with_name(f"{job.folder.name}.failed.log")
    with staged_folder(job.folder) as folder:
        staged = replace(job, folder=folder)
        if job.options.timing_cache is not None:
            job.cache.parent.mkdir(parents=True, exist_ok=True)
        elif job.cache.is_file():
            shutil.copyfile(job.cache, staged.cache)
        with step(f"Building with {backend.name} {backend.version or ''}".strip()):
            _build(backend, staged, failed_log)
        gpus = machine.find_gpus()
        if job.measure and (gpus or backend.finds_own_gpu):
            result = _measured(result, backend, staged, failed_log)
        elif job.measure:
            result.notes.append("There is no GPU here, so the engine was not timed and its outputs were not checked.")
        (folder / COMMAND).write_text(result.command + "\n", encoding="utf-8")
        write_manifest(
            folder / MANIFEST_NAME,
            "build",
            source=str(job.onnx),
            options=job.options.for_manifest() | {"profile": job.profile},
            libraries=["onnx", "polygraphy"],
            backend=backend.name,
            tensorrt=backend.version,
            # One that finds its own GPU names it in the log.
            gpu=gpus[0] if gpus and backend.needs_gpu and not backend.finds_own_gpu else None,
            sparse_weights=job.sparse,
            command=result.command,
            layers=job.graph.linears,
            attention=job.graph.attention,
            timing=result.timing,
            parity=result.parity,
            files=files_in(folder),
        )
    failed_log.unlink(missing_ok=True)
    return replace(result, plan=job.folder / PLAN)


def _result(backend: Backend, job: Job) -> BuildResult:
    command, notes = str(backend.build_command(job)), job_notes(backend, job)
    return BuildResult(job.folder, None, backend.name, backend.version, job.sparse, job.profile, command, notes)


def _build(backend: Backend, job: Job, failed_log: Path) -> None:
    run_logged(
        backend.build_command(job),
        job.folder / LOG,
        job.folder / PLAN,
        keep_log_at=failed_log,
        needs_gpu=backend.needs_gpu,
        timeout=job.options.timeout,
    )
    backend.save_layers(job, failed_log)
    if not (job.folder / LAYERS).is_file():
        log.warning("The back end gave no layer information, so the report will have no tactics.")
    (job.folder / f"{TIMING_CACHE}.lock").unlink(missing_ok=True)


def _measured(result: BuildResult, backend: Backend, job: Job, failed_log: Path) -> BuildResult:
    """An engine that cannot be measured here may still be good, so it is kept, with a note."""
    try:
        with step("Comparing the engine's outputs with ONNX Runtime's"):
            result = replace(result, parity=check_outputs(backend, job))
    except GateError as error:
        shutil.move(job.folder / LOG, failed_log)
        raise GateError(error.cause, f"{error.fix} The log is kept at {failed_log}.") from error
    except SparsifyError as error:
        result.notes.append(f"The engine's outputs were not checked. {error.cause}")
    try:
        result = replace(result, timing=save_timing(backend, job))
    except SparsifyError as error:
        result.notes.append(f"The engine was not timed. {error.cause}")
    return result
