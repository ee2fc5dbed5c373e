"""From a graph and the user's options to a job, and the tool that will run it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sparsify.core.errors import InputError, require_choice, require_positive
from sparsify.core.outputs import absolute, protect_inputs
from sparsify.core.progress import log, step
from sparsify.core.shapes import Sizes, make_profile
from sparsify.engine import machine
from sparsify.engine.backends import BACKENDS, choose_backend, is_installed
from sparsify.engine.job import TIMING_CACHE, Job, release, require_safe_args
from sparsify.engine.polygraphy_cli import Polygraphy, parse_architectures, probe_polygraphy
from sparsify.engine.trtexec import Trtexec, probe_trtexec
from sparsify.graph.analysis.summary import GraphSummary, summarise
from sparsify.graph.plugins import FIRST_TO_PREFER_PLUGINS, RTX_LACKS_SPARSE_RELU, SPARSE_RELU
from sparsify.graph.target import FIRST_PARSED, Target
from sparsify.native.libraries import plugin_library

Tool = Trtexec | Polygraphy


@dataclass(frozen=True)
class Settings:
    """What all the builds of one `tune` share."""

    batch: Sizes | None = None
    seq: Sizes | None = None
    min_shapes: str | None = None
    opt_shapes: str | None = None
    max_shapes: str | None = None
    extra_args: Sequence[str] = ()
    timeout: float | None = None
    tolerance: float | None = None

    def __post_init__(self) -> None:
        require_safe_args(self.extra_args)
        require_positive("--timeout", self.timeout)
        require_positive("--tolerance", self.tolerance)


@dataclass(frozen=True)
class Prepared:
    tool: Tool
    job: Job
    graph: GraphSummary
    notes: list[str]


def find_tool(requested: str, dry_run: bool = False, tensorrt: str | None = None) -> Tool:
    require_choice("back end", requested, BACKENDS)
    if tensorrt is not None:
        return _tool_for(requested, Target.parse(tensorrt), dry_run)
    if dry_run and requested != "auto" and not is_installed(requested):
        log.warning("%s is not installed here. --tensorrt VERSION says which to write the command for.", requested)
        return Trtexec() if requested == "trtexec" else Polygraphy(requested)
    backend, why = choose_backend(requested)
    if requested == "auto":
        log.info("Taking the %s back end: %s.", backend, why)
    return probe_trtexec() if backend == "trtexec" else probe_polygraphy(backend)


def _tool_for(requested: str, target: Target, dry_run: bool) -> Tool:
    if requested != "auto" and (requested == "rtx") != target.rtx:
        raise InputError(f"The {requested} back end is not {target}.", "Leave out --backend or --tensorrt.")
    if dry_run:
        if target.rtx:
            return Polygraphy("rtx")
        return Polygraphy("tensorrt", target.key) if requested == "tensorrt" else Trtexec(version=target.key)
    tool = find_tool("rtx" if target.rtx else requested)
    if not target.rtx and (tool.backend == "rtx" or release(tool.version) != target.version):
        raise InputError(
            f"The back end here is {tool.backend} {tool.version}, not {target}.",
            "Leave out --tensorrt, or add --dry-run for a command to run on another machine.",
        )
    return tool


def has_int64(tool: Tool) -> bool:
    return tool.backend == "rtx" or (release(tool.version) or (9, 0)) >= (9, 0)


def prepare(
    tool: Tool,
    onnx: Path,
    output: Path,
    settings: Settings,
    *,
    sparse: bool = True,
    measure: bool = True,
    arch: str | Sequence[str] = (),
    timing_cache: str | Path | None = None,
) -> Prepared:
    with step(f"Reading {onnx.name}"):
        graph = summarise(onnx)
    shapes = {name: getattr(settings, name) for name in ("batch", "seq", "min_shapes", "opt_shapes", "max_shapes")}
    for flag, _, value in (argument.partition("=") for argument in settings.extra_args):
        if bound := re.fullmatch("--(min|opt|max)Shapes", flag):  # trtexec's own spelling of these options
            shapes[f"{bound[1]}_shapes"] = value
    profile = make_profile(graph.inputs, max_sequence=graph.max_sequence, **shapes)
    if arch and tool.backend != "rtx":
        raise InputError(f"--arch is for TensorRT-RTX; {tool.backend} builds for the GPU it runs on.", "Leave it out.")
    plugins, about_plugins = _plugins(graph, tool)
    job = Job(
        onnx=onnx,
        folder=output,
        profile=profile,
        dtypes=frozenset([linear.dtype for linear in graph.linears] + ["int8", "float16"] * graph.quantised),
        timing_cache=_shared_cache(timing_cache, output, graph),
        capabilities=parse_architectures(arch, tool.targets) if isinstance(tool, Polygraphy) else [],
        extra_args=list(settings.extra_args),
        plugins=plugins,
        sparse=sparse and "--sparsity=disable" not in settings.extra_args,
        measure=measure and not {"--skipInference", "--buildOnly"} & set(settings.extra_args),
        timeout=settings.timeout,
        tolerance=settings.tolerance,
    )
    return Prepared(tool, job, graph, _notes(tool, graph, job) + about_plugins)


def why_no_plugins(tool: Tool) -> str | None:
    if tool.backend == "rtx":
        return "TensorRT-RTX loads no plugins"
    if (release(tool.version) or FIRST_TO_PREFER_PLUGINS) < FIRST_TO_PREFER_PLUGINS:
        return "before 10.7, TensorRT's parser takes a node's body in place of its plugin"
    return (
        None if plugin_library().is_file() else f"{plugin_library()} is missing, and `sparsify plugins build` makes it"
    )


def _plugins(graph: GraphSummary, tool: Tool) -> tuple[Path | None, list[str]]:
    """The library to load, if any, and a note. A loaded plugin makes TensorRT-RTX's parser abort."""
    if not graph.plugins:
        return None, []
    if tool.backend == "rtx" and SPARSE_RELU in graph.plugins:
        raise InputError(RTX_LACKS_SPARSE_RELU, "Build with full TensorRT, or rewrite without --sparse-relu.")
    if why := why_no_plugins(tool):
        return None, [f"{', '.join(graph.plugins)} will run as plain ONNX operators: {why}."]
    library = absolute(plugin_library())
    return library, [load_first(library)]


def load_first(library: Path) -> str:
    return f"Load {library} before this plan, as with trtexec --dynamicPlugins."


def _shared_cache(timing_cache: str | Path | None, output: Path, graph: GraphSummary) -> Path | None:
    if timing_cache is None or (cache := absolute(timing_cache)) == output / TIMING_CACHE:
        return None
    protect_inputs(cache, graph.paths)
    if cache.is_dir() or cache.is_relative_to(output):
        raise InputError(
            f"The timing cache {cache} must be a file outside the output folder.",
            f"Move it, or leave out the option to use {output / TIMING_CACHE}.",
        )
    return cache


def machine_notes(tool: Tool) -> list[str]:
    if tool.backend == "rtx":
        return ["This plan loads only in TensorRT-RTX, not in TensorRT."]
    old = [gpu for gpu in machine.find_gpus()[:1] if not gpu.has_sparse_cores]
    return [f"{gpu.name} has no sparse tensor cores; they need compute capability 8.0." for gpu in old]


def _notes(tool: Tool, graph: GraphSummary, job: Job) -> list[str]:
    notes = machine_notes(tool)
    if tool.backend == "rtx" and job.timing_cache is not None:
        notes.append("TensorRT-RTX times no tactics while it builds, so the timing cache saves no time.")
    if any(capability < (8, 0) for capability in job.capabilities):
        notes.append("GPUs before sm80 have no sparse tensor cores.")
    version = None if tool.backend == "rtx" else release(tool.version)
    if version and (newer := [op for op in graph.operators if FIRST_PARSED.get(op, version) > version]):
        fix = f"Run `sparsify rewrite --tensorrt {tool.version}` first."
        notes.append(f"TensorRT {tool.version} cannot parse {', '.join(newer)}. {fix}")
    pruned = [linear for linear in graph.linears if linear.is_2_4]
    if not pruned and job.sparse:
        notes.append("No weight of this graph is 2:4, so no layer can run sparse. Run `sparsify prune` first.")
    elif pruned and all(linear.dtype == "float32" for linear in pruned):
        notes.append("The 2:4 weights are fp32, and sparse tactics need fp16 or INT8. Run `sparsify rewrite`.")
    return notes
