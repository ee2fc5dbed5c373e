"""Runs a built engine on the GPU: for its time, and to compare its outputs with ONNX Runtime's."""

import json
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sparsify.core.errors import GateError, SparsifyError, first_line
from sparsify.core.shapes import Shapes
from sparsify.engine.job import PROFILE, TIMES, Command, Job
from sparsify.engine.preparing import Tool, has_int64
from sparsify.engine.process import run_logged
from sparsify.engine.trtexec import Trtexec
from sparsify.reporting.evidence import Timing
from sparsify.reporting.readers import read_evidence

Arrays = Mapping[str, np.ndarray]

# The largest error, as a share of an output's largest magnitude. fp32 engines compute in TF32.
_TOLERANCES = {"int8": 0.3, "bfloat16": 0.1, "float16": 0.05, "float32": 0.02}
_OUTPUT = re.compile(r'"name"\s*:\s*"([^"]*)"[^\[]*"values"\s*:\s*\[([^\]]*)\]')


@dataclass(frozen=True)
class OutputCheck:
    error: float
    tolerance: float


def time_engine(tool: Tool, job: Job, keep: bool = False) -> Timing:
    """One run at the profile's usual shapes. With `keep`, the timings and a profile go into the job's folder."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        times = job.folder / TIMES if keep else folder / TIMES
        if isinstance(tool, Trtexec):
            command = tool.time_command(job, times)
        else:
            feeds = _saved(_resized(_sample(job), job.profile.opt), folder)
            command = tool.run_command(job, "time", feeds, times, *([job.folder / PROFILE] if keep else []))
        _run(command, job, folder, times)
        evidence = read_evidence(times)
    if evidence is None or evidence.timing is None:
        raise SparsifyError("The back end wrote no timings.")
    return evidence.timing


def check_outputs(tool: Tool, job: Job) -> OutputCheck:
    """Raises GateError if the outputs differ, and SparsifyError if they cannot be compared."""
    tolerance = job.tolerance or max((_TOLERANCES[x] for x in job.dtypes & _TOLERANCES.keys()), default=0.05)
    sample = _sample(job)
    shapes = {
        name: tuple(np.clip(sample[name].shape, job.profile.min[name], job.profile.max[name]).tolist())
        for name in job.profile.opt
    }
    feeds = _resized(sample, shapes)
    wanted = _reference(job, feeds, distinct_rows=min((len(sample[name]) for name in shapes), default=0))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        saved = folder / "outputs.json"
        if isinstance(tool, Trtexec):
            files = {name: f"input-{index}" for index, name in enumerate(feeds)}
            for name, array in feeds.items():
                narrowed = array.dtype == np.int64 and not has_int64(tool)
                (array.astype(np.int32) if narrowed else array).tofile(folder / files[name])
            command = tool.outputs_command(job, shapes, files, saved.name)
        else:
            command = tool.run_command(job, "outputs", _saved(feeds, folder), saved)
        _run(command, job, folder, saved)
        got = _read_outputs(saved)
    worst = 0.0
    for name, values in wanted.items():
        if name not in got or got[name].size != values.size:
            raise SparsifyError(f"The back end gave no output {name} of {values.size} values.")
        error = _error(values.ravel(), got[name])
        if not error <= tolerance:
            how = f"differs from ONNX Runtime's by {error:.2g} of its range" if np.isfinite(error) else "is not finite"
            raise GateError(
                f"The engine's output {name} {how}; the limit is {tolerance}.",
                "Try a wider precision. --tolerance raises the limit, and --no-measure skips the check.",
            )
        worst = max(worst, error)
    return OutputCheck(worst, tolerance)


def _error(wanted: np.ndarray, got: np.ndarray) -> float:
    if wanted.dtype.kind in "iub":
        # An index can flip between near ties, so indices may differ in a few places, by any amount.
        return max(0.0, float(np.count_nonzero(wanted != got) - 1) / max(wanted.size, 1))
    judged = np.isfinite(wanted := wanted.astype(np.float64))
    return float(np.abs(got[judged] - wanted[judged]).max(initial=0) / (np.abs(wanted[judged]).max(initial=0) or 1))


def _sample(job: Job) -> Arrays:
    from sparsify.graph.files.onnx_file import OnnxFile
    from sparsify.graph.probe import random_cases

    return random_cases(OnnxFile(job.onnx).graph)[0].feeds


def _resized(sample: Arrays, shapes: Shapes) -> Arrays:
    """Rows repeat. Along other axes the last value does, which keeps a mask's padding at the end."""
    resized = dict(sample)
    for name, shape in shapes.items():
        places = [np.minimum(np.arange(new), old - 1) for new, old in zip(shape, sample[name].shape, strict=True)]
        places[0] = np.arange(shape[0]) % len(sample[name])
        resized[name] = np.ascontiguousarray(sample[name][np.ix_(*places)])
    return resized


def _reference(job: Job, feeds: Arrays, distinct_rows: int) -> Arrays:
    from sparsify.graph.runtime import open_session

    try:
        session = open_session(job.onnx, "bfloat16" in job.dtypes)
        names = [output.name for output in session.get_outputs()]
        batches = [each.shape[0] if each.shape else 0 for each in (*session.get_inputs(), *session.get_outputs())]
        # A large batch takes a CPU minutes, and its rows only repeat.
        if (
            not any(isinstance(size, int) for size in batches)
            and (rows := max(map(len, feeds.values()))) > distinct_rows
        ):
            values = session.run(names, {name: x[:distinct_rows] for name, x in feeds.items()})
            if all(len(x) == distinct_rows for x in values):
                return {name: x[np.arange(rows) % distinct_rows] for name, x in zip(names, values, strict=True)}
        return dict(zip(names, session.run(names, dict(feeds)), strict=True))
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise SparsifyError(f"ONNX Runtime cannot run the graph ({first_line(error)}).") from error


def _read_outputs(path: Path) -> dict[str, np.ndarray]:
    """Not as JSON: trtexec writes nan and inf bare."""
    text = path.read_text(encoding="utf-8", errors="replace")
    try:
        return {name: _numbers(values) for name, values in _OUTPUT.findall(text)}
    except ValueError as error:
        raise SparsifyError(f"The back end's outputs cannot be read ({first_line(error)}).") from error


def _saved(feeds: Arrays, folder: Path) -> Path:
    (folder / "inputs.json").write_text(json.dumps(list(feeds)), encoding="utf-8")
    np.savez(folder / "inputs.npz", *feeds.values())
    return folder / "inputs.npz"


def _run(command: Command, job: Job, folder: Path, product: Path) -> None:
    run_logged(command, folder / "log", product, timeout=job.timeout, folder=folder, work="Running the engine")


def _numbers(text: str) -> np.ndarray:
    return np.fromstring(text.replace("true", "1").replace("false", "0"), np.float64, sep=",")
