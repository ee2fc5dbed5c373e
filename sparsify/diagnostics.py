"""`doctor`: what this machine can do."""

import platform
from dataclasses import dataclass

from sparsify.core.errors import UnavailableError
from sparsify.core.manifest import Result, installed_version
from sparsify.core.version import __version__
from sparsify.engine import machine
from sparsify.engine.backends import HOW_TO_INSTALL, choose_backend, is_installed
from sparsify.engine.polygraphy_cli import probe_polygraphy
from sparsify.engine.trtexec import probe_trtexec

_NEEDS = {
    "prune": ("torch", "transformers", "safetensors"),
    "check": ("onnx", "onnx-graphsurgeon", "safetensors"),
    "eval": ("torch", "transformers", "onnx", "onnx-graphsurgeon", "onnxruntime"),
    "export": ("torch", "transformers", "onnx", "onnxscript", "onnx-graphsurgeon", "onnxruntime"),
}


@dataclass(frozen=True)
class Finding:
    name: str
    available: bool
    detail: str


@dataclass(frozen=True)
class DoctorResult(Result):
    versions: dict[str, str | None]
    gpus: list[machine.Gpu]
    backends: list[Finding]
    abilities: list[Finding]


def doctor() -> DoctorResult:
    """Look for GPUs, libraries and back ends, and start each back end that is found."""
    libraries = dict.fromkeys([*(name for needs in _NEEDS.values() for name in needs), "polygraphy"])
    versions = {"sparsify": __version__, "python": platform.python_version()}
    found = {name: installed_version(name) for name in libraries}
    gpus = machine.find_gpus()
    backends = {name: _backend(name, bool(gpus)) for name in ("trtexec", "tensorrt", "rtx")}
    abilities = []
    for command, needs in _NEEDS.items():
        missing = [name for name in needs if found[name] is None]
        abilities.append(Finding(command, not missing, f"needs {', '.join(missing)}" if missing else "needs no GPU"))
    abilities += [_building(backends), Finding("report", True, "from saved files"), _verdicts(gpus, backends)]
    return DoctorResult({**versions, **found}, gpus, list(backends.values()), abilities)


def _backend(name: str, has_gpu: bool) -> Finding:
    if not is_installed(name):
        return Finding(name, False, f"not installed. {HOW_TO_INSTALL[name]}")
    try:
        version = (probe_trtexec() if name == "trtexec" else probe_polygraphy(name)).version
    except UnavailableError as error:
        return Finding(name, False, str(error))
    usable = has_gpu or name == "rtx"
    return Finding(name, usable, f"version {version or 'unknown'}" + ("" if usable else ", but it needs a GPU"))


def _building(backends: dict[str, Finding]) -> Finding:
    try:
        name, why = choose_backend("auto")
    except UnavailableError as error:
        return Finding("build", False, str(error))
    backend = backends[name]
    return Finding("build", backend.available, f"with {name}: {why if backend.available else backend.detail}")


def _verdicts(gpus: list[machine.Gpu], backends: dict[str, Finding]) -> Finding:
    name = "see sparse tactics chosen"
    if not any(gpu.has_sparse_cores for gpu in gpus):
        return Finding(name, False, "needs a GPU of compute capability 8.0 or later")
    if not (backends["trtexec"].available or backends["tensorrt"].available):
        return Finding(name, False, "needs full TensorRT; TensorRT-RTX does not show its choices")
    return Finding(name, True, "in the report of a build")
