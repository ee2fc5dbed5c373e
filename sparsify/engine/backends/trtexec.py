"""trtexec, from TensorRT 8.2 on."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from sparsify.core.errors import InputError, UnavailableError, first_line
from sparsify.core.precision import PRECISIONS
from sparsify.core.shapes import Shapes, format_shapes
from sparsify.engine.backends.common.base import Arrays, Backend, MakeArrays
from sparsify.engine.job import LAYERS, PLAN, PROFILE, TIMES, Job
from sparsify.engine.options import flag_name
from sparsify.engine.process import Command
from sparsify.reporting.readers.facts import BANNER, version_of_banner

_PRECISION_FLAGS = {flag for each in PRECISIONS.values() for flag in each.builder_flags}
_ALWAYS = (0, 0), (99, 0)
# The first version that has each flag, and the first that lacks it: from samples/common/sampleOptions.cpp.
_LIFETIMES = {
    **dict.fromkeys(_PRECISION_FLAGS, ((0, 0), (11, 0))),
    "--best": ((0, 0), (11, 0)),
    "--bf16": ((9, 0), (11, 0)),
    "--stronglyTyped": ((9, 0), (99, 0)),
    "--workspace": ((0, 0), (10, 0)),
    "--buildOnly": ((0, 0), (10, 0)),
    "--memPoolSize": ((8, 4), (99, 0)),
    "--skipInference": ((8, 6), (99, 0)),
    "--builderOptimizationLevel": ((8, 6), (99, 0)),
    "--dynamicPlugins": ((8, 6), (99, 0)),
    "--setPluginsToSerialize": ((8, 6), (99, 0)),
}
_INSTEAD = {"--workspace": "Use --memPoolSize=workspace:MEGABYTES.", "--buildOnly": "Use sparsify's --no-measure."}
# They time the GPU's work alone. From 11 on, they are the default.
_STEADY = ("--useCudaGraph", "--useSpinWait", "--noDataTransfers")
_WEAK_TYPING = {*_PRECISION_FLAGS, "--best", "--precisionConstraints", "--layerPrecisions"}
_FOR_EVERY_RUN = ("--device", "--staticPlugins", "--plugins", "--dynamicPlugins")
_ASSUMED = (10, 0)


@dataclass(frozen=True)
class Trtexec(Backend):
    path: str = "trtexec"
    flags: frozenset[str] | None = None  # those in its help; None if it is not here to ask

    name = "trtexec"
    how_to_install = "Put trtexec on PATH. It comes with NVIDIA's TensorRT packages and containers, not with pip's."
    rank = 10  # it shows its tactics, and times with CUDA graphs
    why_taken = "it is on PATH"
    finds_own_gpu = True  # it may be a script that starts a container, and --device may choose the GPU
    build_times_engine = True
    embeds_plugins = True

    @classmethod
    def is_installed(cls) -> bool:
        return shutil.which("trtexec") is not None

    @classmethod
    def probe(cls) -> Self:
        """Read the version and flags from `--help`; `--version` is an error."""
        path = shutil.which("trtexec") or "trtexec"
        fix = "Check that `trtexec --help` runs, with TensorRT's libraries on the library path."
        try:
            done = subprocess.run([path, "--help"], capture_output=True, text=True, errors="replace", timeout=120)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise UnavailableError(f"{path} does not start ({first_line(error)}).", fix) from error
        text = done.stdout + done.stderr
        # At the start of a line only: the text about one flag mentions others, which may be gone.
        flags = frozenset(re.findall(r"(?m)^\W*?(--\w+)", text))
        if "--onnx" not in flags:
            raise UnavailableError(f"{path} printed no help (it said: {text.strip()[-300:]}).", fix)
        if "--exportLayerInfo" not in flags:
            raise UnavailableError(f"{path} is from before TensorRT 8.2, and shows no layers.", "Use 8.2 or later.")
        banner = re.search(BANNER, text)
        return cls(version_of_banner(banner[1]) if banner else None, str(Path(path).absolute()), flags)

    @property
    def _release(self) -> tuple[int, int]:
        if self.target is not None:
            return self.target.version
        return _ASSUMED if self.flags is None or "--stronglyTyped" in self.flags else (8, 2)

    def accepts(self, flag: str) -> bool:
        return flag in self.flags if self.flags is not None else self._release_has(flag)

    def _release_has(self, flag: str) -> bool:
        first, last = _LIFETIMES.get(flag, _ALWAYS)
        return first <= self._release < last

    def build_command(self, job: Job) -> Command:
        """Builds the engine, and times it if the job asks for that."""
        theirs = set(map(flag_name, job.options.extra_args))
        self._require_known(theirs, job)
        args = [f"--onnx={job.onnx}", f"--saveEngine={job.folder / PLAN}"]
        args.append(f"--sparsity={'enable' if job.sparse else 'disable'}")
        # Strong typing would switch the user's own precision flags off.
        if not self.accepts("--stronglyTyped") or theirs & _WEAK_TYPING:
            args += job.precision_flags
        elif self._release < (11, 0):
            args.append("--stronglyTyped")
        if job.profile.opt:
            args += [f"--{bound}Shapes={format_shapes(shapes)}" for bound, shapes in vars(job.profile).items()]
        args += [f"--timingCacheFile={job.cache}", f"--exportLayerInfo={job.folder / LAYERS}"]
        args += ["--profilingVerbosity=detailed", "--verbose"]
        if job.measure:
            args += [f"--exportTimes={job.folder / TIMES}", f"--exportProfile={job.folder / PROFILE}"]
            args += self._opt_in("--separateProfileRun", *_STEADY)
        elif not theirs & {"--exportProfile", "--dumpProfile", "--exportTimes"}:
            args.append("--skipInference" if self.accepts("--skipInference") else "--buildOnly")
        args = [argument for argument in args if flag_name(argument) not in theirs]
        if job.plugins:
            args.append(f"--dynamicPlugins={job.plugins}")
            if job.embed_plugins:
                args.append(f"--setPluginsToSerialize={job.plugins}")
        return Command("trtexec", [self.path], [*args, *job.options.extra_args], job.environment)

    def save_layers(self, job: Job, failed_log: Path) -> None:
        """The build has written them."""

    def time_command(self, job: Job, feeds: MakeArrays, scratch: Path, times: Path, *profile: Path) -> Command:
        """On inputs that trtexec makes up. The profile is the build's."""
        return self._loading(job, job.profile.opt, [f"--exportTimes={times}", *self._opt_in(*_STEADY)])

    def outputs_command(self, job: Job, feeds: Arrays, scratch: Path, outputs: Path) -> Command:
        """With bare file names: trtexec splits its lists at a path's commas and colons."""
        loads = []
        for index, (name, array) in enumerate(feeds.items()):
            narrowed = array.dtype == np.int64 and not self.has_int64
            (array.astype(np.int32) if narrowed else array).tofile(scratch / f"input-{index}")
            loads.append(f"{self._quoted(name)}:input-{index}")
        shapes = {name: feeds[name].shape for name in job.profile.opt}
        once = ["--warmUp=0", "--duration=0", "--iterations=1"]
        return self._loading(job, shapes, [f"--loadInputs={','.join(loads)}", f"--exportOutput={outputs.name}", *once])

    def _loading(self, job: Job, shapes: Shapes, args: list[str]) -> Command:
        args = [f"--loadEngine={job.folder / PLAN}", *([f"--shapes={format_shapes(shapes)}"] if shapes else []), *args]
        args += [f"--dynamicPlugins={job.plugins}"] if job.plugins else []
        args += [argument for argument in job.options.extra_args if flag_name(argument) in _FOR_EVERY_RUN]
        return Command("trtexec", [self.path], args, job.environment)

    def _opt_in(self, *flags: str) -> list[str]:
        return list(filter(self.accepts, flags)) if self._release < (11, 0) else []

    def _quoted(self, name: str) -> str:
        return f"'{name}'" if ":" in name and self._release >= (8, 4) else name

    def _require_known(self, theirs: set[str], job: Job) -> None:
        """Said now, not after the graph has been parsed."""
        ours = job.precision_flags if not self.accepts("--stronglyTyped") else []
        for flag in sorted((theirs | set(ours)) & _LIFETIMES.keys()):
            if not self._release_has(flag):
                fix = (
                    "Run `sparsify rewrite` for this version first."
                    if flag in ours
                    else _INSTEAD.get(flag, "Leave it out.")
                )
                raise InputError(f"trtexec {self.version or 'from 10 on'} has no {flag}.", fix)
        for argument in job.options.extra_args:
            if re.match(r"--memPoolSize=.*\d[KMG]iB", argument) and self._release >= (10, 0):
                raise InputError(f"trtexec reads the size in {argument} as bytes.", "Give a bare number of megabytes.")


BACKEND = Trtexec
