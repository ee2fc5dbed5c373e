"""Runs a back end in a child process, and turns its failure into a cause."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from sparsify.core.errors import InputError, SparsifyError, UnavailableError
from sparsify.engine.job import Command

_ERROR_LINE = re.compile(r"\[[E!]\] (?:\[TRT\] )?(.+)|^(\w*Error: .+)|: error: (.+)")
_NO_GPU = re.compile(r"driver version is insufficient|no CUDA-capable device|CUDA initialization failure", re.I)
_BAD_ARGUMENT = re.compile(r"Unknown option|Unrecognized Options|argument -")
_BAD_GRAPH = re.compile(r"parse (onnx|ONNX)|Plugin not found|INVALID_NODE|UNSUPPORTED_NODE|INVALID_GRAPH")


def run_logged(command: Command, log: Path, product: Path, keep_log_at: Path, needs_gpu: bool) -> None:
    """Run `command`, which must write `product`. On failure, its log is moved to `keep_log_at`."""
    # Unbuffered, so that the last lines before a crash reach the log.
    env = os.environ | command.env | {"PYTHONUNBUFFERED": "1", "POLYGRAPHY_AUTOINSTALL_DEPS": "0"}
    with log.open("ab") as stream:
        code = subprocess.run(
            command.launcher + command.args, env=env, stdin=subprocess.DEVNULL, stdout=stream, stderr=stream
        ).returncode
    if code == 0 and product.is_file() and product.stat().st_size:
        return
    shutil.move(log, keep_log_at)
    raise _explain(code, keep_log_at, product.name, needs_gpu)


def _explain(code: int, log: Path, product: str, needs_gpu: bool) -> SparsifyError:
    see_log = f"The log is kept at {log}."
    errors = []
    no_gpu = False
    with log.open(encoding="utf-8", errors="replace") as lines:
        for line in lines:
            if _NO_GPU.search(line):
                no_gpu = True  # RTX logs this as an error in every build without a GPU, and goes on
            elif match := _ERROR_LINE.search(line):
                errors.append(next(filter(None, match.groups())).strip()[:400])
    if no_gpu and needs_gpu:
        return UnavailableError(
            "TensorRT found no usable GPU.",
            f"Check the driver, or build without a GPU with --backend rtx. {see_log}",
        )
    if argument := next(filter(_BAD_ARGUMENT.search, errors), None):
        return InputError(f"The back end refused an argument: {argument}", f"Check those after `--`. {see_log}")
    if code < 0:
        last = f" Its last error: {errors[-1]}" if errors else ""
        hint = "The system may have run out of memory. " if -code == 9 else ""
        return SparsifyError(f"TensorRT crashed (signal {-code}, {signal.strsignal(-code)}).{last}", hint + see_log)
    if any(map(_BAD_GRAPH.search, errors)):
        detail = next((error for error in errors if error.startswith("In node")), errors[0])
        return SparsifyError(
            f"TensorRT cannot parse the graph: {detail}",
            f"`sparsify rewrite` spells fused and new operators in ones that it parses. {see_log}",
        )
    said = errors[0] if errors else f"exit code {code}" if code else f"it wrote no {product}"
    return SparsifyError(f"The build failed: {said}", see_log)
