"""Runs a built engine on the GPU: for its time, and to compare its outputs with ONNX Runtime's."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sparsify.core.errors import SparsifyError, first_line
from sparsify.core.parity import engine_tolerance, require_same_output
from sparsify.core.progress import step
from sparsify.core.shapes import Shapes
from sparsify.engine.backends.common.base import Arrays, Backend
from sparsify.engine.job import LOG, PROFILE, TIMES, Job
from sparsify.engine.process import Command, run_logged
from sparsify.graph.files.onnx_file import OnnxFile
from sparsify.graph.probe import random_cases
from sparsify.graph.runtime import open_session
from sparsify.reporting.evidence import Timing
from sparsify.reporting.readers import read_evidence

_OUTPUT = re.compile(r'"name"\s*:\s*"([^"]*)"[^\[]*"values"\s*:\s*\[([^\]]*)\]')
_FIX = "Try a wider precision. --tolerance raises the limit, and --no-measure skips the check."


@dataclass(frozen=True)
class OutputCheck:
    """The largest error of an engine's outputs, and the limit that it met."""

    error: float
    tolerance: float


def save_timing(backend: Backend, job: Job) -> Timing:
    """After the build: the timings and a profile of the layers go into the job's folder."""
    if backend.build_times_engine:
        return _read_timing(job.folder / TIMES, job.folder / LOG)
    with step("Timing the engine"):
        return time_engine(backend, job, job.folder / TIMES, job.folder / PROFILE)


def time_engine(backend: Backend, job: Job, times: Path | None = None, *profile: Path) -> Timing:
    """One run at the profile's usual shapes. It keeps only the files that are named."""
    with tempfile.TemporaryDirectory() as name:
        scratch, times = Path(name), times or Path(name, TIMES)
        command = backend.time_command(job, lambda: _resized(_sample(job), job.profile.opt), scratch, times, *profile)
        _run(command, job, scratch, times)
        return _read_timing(times)


def _read_timing(*files: Path) -> Timing:
    for evidence in map(read_evidence, filter(Path.is_file, files)):
        if evidence is not None and evidence.timing is not None:
            return evidence.timing
    raise SparsifyError("The back end wrote no timings.")


def check_outputs(backend: Backend, job: Job) -> OutputCheck:
    """Raises GateError if the outputs differ, and SparsifyError if they cannot be compared."""
    tolerance = job.options.tolerance or engine_tolerance(job.precisions)
    sample = _sample(job)
    shapes = {
        name: tuple(np.clip(sample[name].shape, job.profile.min[name], job.profile.max[name]).tolist())
        for name in job.profile.opt
    }
    feeds = _resized(sample, shapes)
    expected = _expected_outputs(job, feeds, distinct_rows=min((len(sample[name]) for name in shapes), default=0))
    actual = _engine_outputs(backend, job, feeds)
    worst = 0.0
    for name, values in expected.items():
        if name not in actual or actual[name].size != values.size:
            raise SparsifyError(f"The back end gave no output {name} of {values.size} values.")
        output = f"The engine's output {name}"
        worst = max(worst, require_same_output(output, "ONNX Runtime's", actual[name], values.ravel(), tolerance, _FIX))
    return OutputCheck(worst, tolerance)


def _sample(job: Job) -> Arrays:
    return random_cases(OnnxFile(job.onnx).graph)[0].feeds


def _resized(sample: Arrays, shapes: Shapes) -> Arrays:
    """Rows repeat. Along other axes the last value does, which keeps a mask's padding at the end."""
    resized = dict(sample)
    for name, shape in shapes.items():
        places = [np.minimum(np.arange(new), old - 1) for new, old in zip(shape, sample[name].shape, strict=True)]
        places[0] = np.arange(shape[0]) % len(sample[name])
        resized[name] = np.ascontiguousarray(sample[name][np.ix_(*places)])
    return resized


def _expected_outputs(job: Job, feeds: Arrays, distinct_rows: int) -> Arrays:
    try:
        session = open_session(job.onnx, job.precisions)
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


def _engine_outputs(backend: Backend, job: Job, feeds: Arrays) -> Arrays:
    """Flat. They are not read as JSON: trtexec writes nan and inf bare."""
    with tempfile.TemporaryDirectory() as name:
        scratch, saved = Path(name), Path(name, "outputs.json")
        _run(backend.outputs_command(job, feeds, scratch, saved), job, scratch, saved)
        text = saved.read_text(encoding="utf-8", errors="replace")
    try:
        return {name: _numbers(values) for name, values in _OUTPUT.findall(text)}
    except ValueError as error:
        raise SparsifyError(f"The back end's outputs cannot be read ({first_line(error)}).") from error


def _run(command: Command, job: Job, scratch: Path, product: Path) -> None:
    run_logged(
        command, scratch / "log", product, timeout=job.options.timeout, folder=scratch, work="Running the engine"
    )


def _numbers(text: str) -> np.ndarray:
    return np.fromstring(text.replace("true", "1").replace("false", "0"), np.float64, sep=",")
