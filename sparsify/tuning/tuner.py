"""`tune`: which form of this graph is fastest on this GPU, and does sparsity pay at all?"""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sparsify.core.digests import digest, digest_text
from sparsify.core.errors import InputError, SparsifyError, UnavailableError
from sparsify.core.manifest import MANIFEST_NAME, Result, read_manifest, to_json, write_manifest
from sparsify.core.options import takes
from sparsify.core.outputs import absolute, holds_output, staged_files, staged_folder, workspace, write_text
from sparsify.core.ownership import require_only_own
from sparsify.core.version import __version__
from sparsify.engine import machine
from sparsify.engine.backends import backend_classes, backend_for_build, find_backend
from sparsify.engine.backends.common.base import Backend
from sparsify.engine.job import BUILD_FILES, PLAN, Job
from sparsify.engine.preparing import load_first, prepare_job, why_no_plugins
from sparsify.graph.analysis.roles import KINDS
from sparsify.native.libraries import plugin_library
from sparsify.pruning.pruner import prune
from sparsify.reporting.reporter import report
from sparsify.tuning.options import TuneOptions
from sparsify.tuning.ranking import pick_winner, time_in_turns
from sparsify.tuning.variants import (
    DENSE,
    ENGINE,
    GRAPH,
    PLAIN,
    TIMING_COPY,
    VARIANTS,
    Variant,
    VariantBuilder,
    remove_variants,
)

_ALWAYS_IN_KEY = ("backend", "batch", "seq", "min_shapes", "opt_shapes", "max_shapes", "extra_args", "tolerance")


@dataclass(frozen=True)
class TuneResult(Result):
    """The variant that `tune` kept, and how each one fared."""

    output: Path
    plan: Path  # the winner's; for a dense model, always a dense one
    onnx: Path  # the graph that the plan was built from
    winner: str
    sparsity_pays: bool | None  # None where the dense variant or all the others failed, or no tactic shows
    dense_model: bool  # the sparse variants were pruned by magnitude, only to be timed
    headline: str
    backend: str
    variants: list[Variant]
    notes: list[str]


@takes(TuneOptions)
def tune(onnx: str | Path, output: str | Path, *, force: bool = False, **given: Any) -> TuneResult:
    """Build a graph with sparsity off and in each sparse form, time them on this GPU, and keep the fastest.

    Run again, it reuses the finished builds. A dense model is pruned by magnitude, to see whether 2:4 would pay.

    Args:
        onnx: The graph to tune.
        output: The folder for the winner, the variants and the report.
        force: Start again, without the earlier builds.

    Returns:
        The winner's plan and graph, whether sparsity pays, and each variant's timing.

    Example:
        >>> result = sparsify.tune("model.onnx", "tuned", batch="1,64,256", rounds=2)
    """
    options = TuneOptions(**given)
    source, folder, backend = absolute(onnx), absolute(output), _timing_backend(options.backend)
    job = prepare_job(backend, source, folder, options.for_build(), to_rewrite=True)
    backend.build_command(job)  # refuses bad arguments before the first build
    holds_output(folder, "tune", job.graph.paths)  # whether it is this tuning is judged under the lock
    require_only_own(folder / ENGINE, BUILD_FILES)
    dense_model = not any(linear.is_2_4 for linear in job.graph.linears)
    # Schema 1 has the sizes as the user spelt them.
    recorded = options.for_manifest() | {"batch": given.get("batch"), "seq": given.get("seq")}
    with workspace(folder):
        record: dict[str, Any] = {"source": str(source), "options": recorded, "key": _key(backend, job)}
        _open(folder, record, force)
        builder = VariantBuilder(backend, job)
        pruned = _pruned_copy(source, builder.folder) if dense_model else source
        variants: list[Variant] = []
        for variant in _variants(backend, variants):
            if variant.status == "built":
                builder.build(variant, pruned if variant.sparse else source)
            variants.append(variant)
        time_in_turns(variants, backend, builder.jobs, options.rounds)
        result = _conclude(backend, job, variants, dense_model)
        with staged_folder(folder / ENGINE) as staged:
            shutil.copytree(builder.folder / result.winner / ENGINE, staged, dirs_exist_ok=True)
        write_text(folder / "tune.json", to_json(result.to_dict()))
        _write_record(folder, record | {"winner": result.winner})
        verdicts = report(folder, html=folder / "report.html", force=True)
        write_text(folder / "report.json", to_json(verdicts.to_dict()))
    return result


def _timing_backend(requested: str) -> Backend:
    if machine.find_gpus():
        return backend_for_build(requested)
    # One that finds its own GPU is left to say if there is none.
    for each in backend_classes():
        if each.finds_own_gpu and (requested == each.name or (requested == "auto" and each.is_installed())):
            return find_backend(each.name)
    raise UnavailableError(
        "`tune` times engines, and there is no GPU here.",
        "Run it on the GPU that will serve the model. `build` and `report` work without one.",
    )


def _key(backend: Backend, job: Job) -> str:
    """All that the builds depend on. Stored folders hold it, so it keeps its form for the options that they know."""
    facts: list[Any] = [__version__, digest(job.graph.paths), backend.name, backend.version, machine.find_gpus()[:1]]
    facts += [job.profile, job.options.extra_args, job.options.tolerance, digest([plugin_library()])]
    facts += job.options.changed_besides(_ALWAYS_IN_KEY).items()
    return digest_text(to_json(facts))


def _open(folder: Path, record: dict[str, Any], force: bool) -> None:
    earlier = read_manifest(folder / MANIFEST_NAME) if (folder / MANIFEST_NAME).is_file() else {}
    if earlier.get("key") == record["key"] and not force:
        return
    if earlier and not force:
        raise InputError(
            f"{folder} was tuned for another graph, GPU, TensorRT or options.",
            "Pass --force to start again, or choose another folder.",
        )
    remove_variants(folder / VARIANTS)
    _write_record(folder, record)


def _write_record(folder: Path, record: dict[str, Any]) -> None:
    with staged_files(folder / MANIFEST_NAME) as staged:
        write_manifest(staged / MANIFEST_NAME, "tune", libraries=["onnx", "polygraphy"], **record)


def _pruned_copy(source: Path, folder: Path) -> Path:
    path = folder / TIMING_COPY
    return path if path.is_file() else prune(source, path, force=True).output


def _variants(backend: Backend, built: list[Variant]) -> Iterator[Variant]:
    """The simplest first. `built` fills as they are tried, and decides the mix."""
    yield from (Variant(DENSE, sparse=False), Variant(PLAIN))
    for form in (Variant("split-mlp", split_mlp=True), Variant("conv", "conv")):
        yield form
        # The form itself may be what gains.
        if form.timing and built[0].timing and form.timing.median_ms < built[0].timing.median_ms:
            yield Variant(f"{form.name}-{DENSE}", form.layout, form.split_mlp, sparse=False)
    if why := why_no_plugins(backend):
        yield Variant("plugin", "plugin", status="skipped", reason=why)
        return
    singles = {kind: Variant(f"plugin-{kind}", f"{kind}=plugin") for kind in KINDS}
    yield from singles.values()
    plain = built[1].timing
    gains = [kind for kind, x in singles.items() if plain and x.timing and x.timing.median_ms < plain.median_ms]
    if 1 < len(gains) < len(KINDS):
        yield Variant("-".join(["plugin", *gains]), ",".join(f"{kind}=plugin" for kind in gains))
    yield Variant("plugin", "plugin")


def _conclude(backend: Backend, job: Job, variants: list[Variant], dense_model: bool) -> TuneResult:
    folder = job.folder
    best, dense = pick_winner(variants), variants[0]
    if best is None or (dense_model and dense.timing is None):
        what = "The dense variant failed" if best else "No variant could be built and timed"
        raise SparsifyError(f"{what}. {dense.reason}", "Mend that, and run this again.")
    for variant in variants:
        if variant.timing:
            summary = report(folder / VARIANTS / variant.name / ENGINE).summary
            variant.sparse_layers = summary["sparse"] if summary["sparse"] or summary["dense"] else None
    pays, headline = _verdict(best, variants, dense_model)
    kept = (pick_winner([x for x in variants if not x.sparse]) or dense) if dense_model else best
    notes = backend.notes(job)
    if unchecked := [variant.name for variant in variants if variant.timing and variant.output_error is None]:
        notes.append(f"The outputs of {', '.join(unchecked)} could not be compared with ONNX Runtime's.")
    if dense_model:
        notes.append("The sparse variants were pruned by magnitude, only to be timed. The engine kept is a dense one.")
    elif "plugin" in kept.layout:
        notes.append(load_first(plugin_library()))
    graph = folder / VARIANTS / kept.name / GRAPH
    plan = folder / ENGINE / PLAN
    return TuneResult(folder, plan, graph, kept.name, pays, dense_model, headline, backend.name, variants, notes)


def _verdict(best: Variant, variants: list[Variant], dense_model: bool) -> tuple[bool | None, str]:
    rivals = [variant for variant in variants if variant.speedup and variant.sparse]
    pay = "would pay" if dense_model else "pays"
    if not rivals:
        return None, f"{best.name} is the fastest that ran, but dense and sparse could not be compared."
    no_gain = f"Dense wins: 2:4 {'would not pay' if dense_model else 'does not pay'} on this GPU at these shapes."
    if best.name == DENSE:
        rival = max(rivals, key=lambda variant: variant.speedup or 0)
        how = "slower" if rival.outcome == "slower" else "within the noise of it"
        return False, f"{no_gain} The best sparse variant, {rival.name}, is {how}."
    gain = f"{best.name} is {best.speedup:.2f}x as fast as dense"
    if not best.sparse:
        return False, f"{no_gain} {gain}, by its form alone."
    if best.sparse_layers == 0:
        return False, f"{gain}, but no layer of it runs sparse: the gain is not from 2:4."
    if best.sparse_layers is None:
        return None, f"{gain}. The engine does not show its tactics, so the gain may not be from 2:4."
    return True, f"2:4 {pay}: {gain}, with {best.sparse_layers} layers sparse."
