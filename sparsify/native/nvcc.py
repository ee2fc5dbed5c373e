"""Compiles the CUDA kernels, and perhaps more, into one shared library."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from sparsify.core.errors import InputError, SparsifyError, UnavailableError
from sparsify.native.libraries import sources


def find_nvcc() -> str | None:
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    return shutil.which("nvcc") or shutil.which("nvcc", path=os.pathsep.join(f"{x}/bin" for x in homes if x))


def compile_library(output: Path, architectures: Sequence[int], extra: Sequence[str | Path] = ()) -> list[int]:
    """Returns the architectures, which default to all from sm_80 to sm_120 that this nvcc has."""
    if (nvcc := find_nvcc()) is None:
        raise UnavailableError("nvcc is not on PATH.", "Install the CUDA toolkit, 12 or later, or set CUDA_HOME.")
    listed = subprocess.run([nvcc, "--list-gpu-code"], capture_output=True, text=True).stdout
    defaults = [int(line) for line in (sources() / "cuda/architectures.txt").read_text().split()]
    known = sorted({number for number in map(int, re.findall(r"sm_(\d+)", listed)) if number >= min(defaults)})
    if unknown := set(architectures) - set(known):
        raise InputError(
            f"The kernels do not build for sm{min(unknown)}.", f"Use some of: {', '.join(map(str, known))}."
        )
    chosen = sorted(architectures or set(defaults) & set(known))
    command = [nvcc, "-std=c++17", "-O3", "-shared", "--threads", "0", "-Xcompiler", "-fPIC,-fvisibility=hidden"]
    command += [f"-gencode=arch=compute_{number},code=sm_{number}" for number in chosen]
    command += [f"-gencode=arch=compute_{number},code=compute_{number}" for number in chosen[:1]]
    command += ["-Xlinker", "--exclude-libs=ALL", "-ldl"]
    command += map(str, [*sorted(sources().glob("cuda/*.cu")), sources() / "linear/interface.cpp", *extra])
    # nvcc passes its arguments through a shell, so the user's path stays out of them.
    done = subprocess.run([*command, "-o", output.name], cwd=output.parent, capture_output=True, text=True)
    if done.returncode:
        said = [line for line in done.stderr.splitlines() if "error" in line] or done.stderr.splitlines() or [""]
        raise SparsifyError(f"nvcc failed: {said[0].strip()[:400]}", "It needs CUDA 12 or later, and a C++17 compiler.")
    return chosen
