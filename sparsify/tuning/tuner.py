"""`tune`: which form of this graph is fastest on this GPU, and does sparsity pay at all?"""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sparsify.core.digests import digest, digest_text
from sparsify.core.errors import InputError, SparsifyError, UnavailableError
from sparsify.core.manifest import MANIFEST_NAME, Result, read_manifest, to_json, write_manifest
from sparsify.core.outputs import (
    absolute,
    require_free_folder,
    staged_files,
    staged_folder,
    workspace,
    write_text,
)
from sparsify.core.shapes import Sizes
from sparsify.core.version import __version__
from sparsify.engine import machine
from sparsify.engine.backends import is_installed
from sparsify.engine.job import PLAN
from sparsify.engine.preparing import (
    Prepared,
    Settings,
    Tool,
    find_tool,
    load_first,
    machine_notes,
    prepare,
    why_no_plugins,
)
from sparsify.graph.analysis.roles import KINDS
from sparsify.native.libraries import plugin_library
from sparsify.pruning.pruner import prune
from sparsify.reporting.reporter import report
from sparsify.tuning.contest import pick_winner, time_in_turns
from sparsify.tuning.variants import DENSE, ENGINE, GRAPH, PLAIN, Variant, Workshop


@dataclass(frozen=True)
class TuneResult(Result):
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


def tune(
    onnx: str | Path,
    output: str | Path,
    *,
    backend: str = "auto",
    batch: Sizes | None = None,
    seq: Sizes | None = None,
    min_shapes: str | None = None,
    opt_shapes: str | None = None,
    max_shapes: str | None = None,
    rounds: int = 3,
    tolerance: float | None = None,
    timeout: float | None = None,
    extra_args: Sequence[str] = (),
    force: bool = False,
) -> TuneResult:
    """Build `onnx` with sparsity off and in each sparse form, time them in turns, and keep the fastest in `output`.

    Run again, it reuses the finished builds. A dense model is pruned by magnitude, to see whether 2:4 would pay.
    """
    settings = Settings(batch, seq, min_shapes, opt_shapes, max_shapes, extra_args, timeout, tolerance)
    if not 1 <= rounds <= 100:
        raise InputError(f"--rounds cannot be {rounds}.", "Give a number from 1 to 100.")
    if any(argument.startswith(("--sparsity", "--skipInference", "--buildOnly")) for argument in extra_args):
        raise InputError("`tune` sets the sparsity flag itself, and must run the engines.", "Leave out that argument.")
    source, folder, tool = absolute(onnx), absolute(output), _timing_tool(backend)
    given = prepare(tool, source, folder, settings)
    tool.command(given.job)  # refuses bad arguments before the first build
    require_free_folder(folder, given.graph.paths, force=True)  # an earlier tuning is judged under the lock
    dense_model = not any(linear.is_2_4 for linear in given.graph.linears)
    with workspace(folder):
        record: dict[str, Any] = {"source": str(source), "options": vars(settings), "key": _key(given)}
        _open(folder, record, force)
        precision = "bf16" if "bfloat16" in given.job.dtypes else "fp16"
        workshop = Workshop(folder / "variants", tool, settings, precision)
        pruned = _pruned_copy(source, workshop.folder) if dense_model else source
        variants: list[Variant] = []
        for variant in _variants(tool, variants):
            if variant.status == "built":
                workshop.build(variant, pruned if variant.sparse else source)
            variants.append(variant)
        time_in_turns(variants, workshop.builds, rounds)
        result = _conclude(folder, variants, dense_model, given)
        _keep(workshop.folder / result.winner / ENGINE, folder / ENGINE)
        write_text(folder / "tune.json", to_json(result.to_dict()))
        _write_record(folder, record | {"winner": result.winner})
        verdicts = report(folder, html=folder / "report.html", force=True)
        write_text(folder / "report.json", to_json(verdicts.to_dict()))
    return result


def _timing_tool(backend: str) -> Tool:
    # trtexec may run in a container that has the GPU, so it is left to say if there is none.
    if backend == "trtexec" or (backend == "auto" and is_installed("trtexec")):
        return find_tool("trtexec")
    if not machine.find_gpus():
        raise UnavailableError(
            "`tune` times engines, and there is no GPU here.",
            "Run it on the GPU that will serve the model. `build` and `report` work without one.",
        )
    return find_tool(backend)


def _key(given: Prepared) -> str:
    """All that the builds depend on."""
    job, tool = given.job, given.tool
    facts = [__version__, digest(given.graph.paths), tool.backend, tool.version, machine.find_gpus()[:1]]
    return digest_text(to_json([*facts, job.profile, job.extra_args, job.tolerance, digest([plugin_library()])]))


def _open(folder: Path, record: dict[str, Any], force: bool) -> None:
    earlier = read_manifest(folder / MANIFEST_NAME) if (folder / MANIFEST_NAME).is_file() else {}
    if earlier.get("key") == record["key"] and not force:
        return
    if earlier and earlier["kind"] != "tune":
        raise InputError(f"{folder} holds the output of `sparsify {earlier['kind']}`.", "Choose another folder.")
    if earlier and not force:
        raise InputError(
            f"{folder} was tuned for another graph, GPU, TensorRT or options.",
            "Pass --force to start again, or choose another folder.",
        )
    if (folder / "variants").exists():
        shutil.rmtree(folder / "variants")
    _write_record(folder, record)


def _write_record(folder: Path, record: dict[str, Any]) -> None:
    with staged_files(folder / MANIFEST_NAME) as staged:
        write_manifest(staged / MANIFEST_NAME, "tune", libraries=["onnx", "polygraphy"], **record)


def _pruned_copy(source: Path, folder: Path) -> Path:
    path = folder / "for-timing-only.onnx"
    return path if path.is_file() else prune(source, path, force=True).output


def _variants(tool: Tool, built: list[Variant]) -> Iterator[Variant]:
    """The simplest first. `built` fills as they are tried, and decides the mix."""
    yield from (Variant(DENSE, sparse=False), Variant(PLAIN))
    for form in (Variant("split-mlp", split_mlp=True), Variant("conv", "conv")):
        yield form
        # The form itself may be what gains.
        if form.timing and built[0].timing and form.timing.median_ms < built[0].timing.median_ms:
            yield Variant(f"{form.name}-{DENSE}", form.layout, form.split_mlp, sparse=False)
    if why := why_no_plugins(tool):
        yield Variant("plugin", "plugin", status="skipped", reason=why)
        return
    singles = {kind: Variant(f"plugin-{kind}", f"{kind}=plugin") for kind in KINDS}
    yield from singles.values()
    plain = built[1].timing
    gains = [kind for kind, x in singles.items() if plain and x.timing and x.timing.median_ms < plain.median_ms]
    if 1 < len(gains) < len(KINDS):
        yield Variant("-".join(["plugin", *gains]), ",".join(f"{kind}=plugin" for kind in gains))
    yield Variant("plugin", "plugin")


def _conclude(folder: Path, variants: list[Variant], dense_model: bool, given: Prepared) -> TuneResult:
    best, dense = pick_winner(variants), variants[0]
    if best is None or (dense_model and dense.timing is None):
        what = "The dense variant failed" if best else "No variant could be built and timed"
        raise SparsifyError(f"{what}. {dense.reason}", "Mend that, and run this again.")
    for variant in variants:
        if variant.timing:
            summary = report(folder / "variants" / variant.name / ENGINE).summary
            variant.sparse_layers = summary["sparse"] if summary["sparse"] or summary["dense"] else None
    pays, headline = _verdict(best, variants, dense_model)
    kept = (pick_winner([x for x in variants if not x.sparse]) or dense) if dense_model else best
    notes = machine_notes(given.tool)
    if unchecked := [variant.name for variant in variants if variant.timing and variant.output_error is None]:
        notes.append(f"The outputs of {', '.join(unchecked)} could not be compared with ONNX Runtime's.")
    if dense_model:
        notes.append("The sparse variants were pruned by magnitude, only to be timed. The engine kept is a dense one.")
    elif "plugin" in kept.layout:
        notes.append(load_first(plugin_library()))
    graph = folder / "variants" / kept.name / GRAPH
    plan = folder / ENGINE / PLAN
    return TuneResult(folder, plan, graph, kept.name, pays, dense_model, headline, given.tool.backend, variants, notes)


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


def _keep(engine: Path, target: Path) -> None:
    with staged_folder(target) as staged:
        shutil.copytree(engine, staged, dirs_exist_ok=True)
