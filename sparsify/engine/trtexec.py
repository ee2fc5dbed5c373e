"""Builds through trtexec."""

import re
import shutil
import subprocess
from dataclasses import dataclass

from sparsify.core.errors import UnavailableError, first_line
from sparsify.core.shapes import Shapes
from sparsify.engine.job import LAYERS, PLAN, Command, Job, flag_name


@dataclass(frozen=True)
class Trtexec:
    path: str = "trtexec"
    version: str | None = None
    # TensorRT 10's, for a dry run on a machine without trtexec.
    flags: frozenset[str] = frozenset({"--stronglyTyped", "--skipInference"})

    def command(self, job: Job) -> Command:
        args = [f"--onnx={job.onnx}", f"--saveEngine={job.folder / PLAN}", "--sparsity=enable"]
        args += ["--stronglyTyped"] if "--stronglyTyped" in self.flags else job.precision_flags
        if job.profile.opt:
            args += [f"--{bound}Shapes={_shapes(shapes)}" for bound, shapes in vars(job.profile).items()]
        args += [f"--timingCacheFile={job.cache}", f"--exportLayerInfo={job.folder / LAYERS}"]
        args += ["--profilingVerbosity=detailed", "--verbose"]
        # The older --buildOnly is not used: early TensorRT 8 exits on it before writing the layers.
        if "--skipInference" in self.flags and not _asks_for_timings(job.extra_args):
            args.append("--skipInference")
        overridden = set(map(flag_name, job.extra_args))
        args = [argument for argument in args if flag_name(argument) not in overridden]
        args += [f"--dynamicPlugins={job.plugins}"] if job.plugins else []
        return Command("trtexec", [self.path], args + job.extra_args)


def probe_trtexec() -> Trtexec:
    """Read the version and flags from `--help`; `--version` is an error."""
    path = shutil.which("trtexec") or "trtexec"
    fix = "Check that `trtexec --help` runs, with TensorRT's libraries on the library path."
    try:
        done = subprocess.run([path, "--help"], capture_output=True, text=True, errors="replace", timeout=120)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnavailableError(f"{path} does not start ({first_line(error)}).", fix) from error
    text = done.stdout + done.stderr
    flags = frozenset(re.findall(r"--\w+", text))
    if "--onnx" not in flags:
        raise UnavailableError(f"{path} printed no help (it said: {text.strip()[-300:]}).", fix)
    return Trtexec(path, _version(text), flags)


def _version(text: str) -> str | None:
    banner = re.search(r"\[TensorRT v(\d{4,})\]", text)
    if banner is None:
        return None
    # v8601 is 8.6.1; from 10 on, the minor version has two digits.
    major_minor, patch = divmod(int(banner[1]), 100)
    major, minor = divmod(major_minor, 10 if major_minor < 100 else 100)
    return f"{major}.{minor}.{patch}"


def _shapes(shapes: Shapes) -> str:
    return ",".join(
        (f"'{name}':" if ":" in name else f"{name}:") + "x".join(map(str, dims)) for name, dims in shapes.items()
    )


def _asks_for_timings(args: list[str]) -> bool:
    return any(flag_name(arg) in ("--exportProfile", "--dumpProfile", "--exportTimes") for arg in args)
