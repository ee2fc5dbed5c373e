"""Which back ends are here, and which one a build takes."""

import shutil
from importlib.util import find_spec

from sparsify.core.errors import UnavailableError, require_choice
from sparsify.core.manifest import installed_version
from sparsify.engine import machine
from sparsify.engine.trtexec import probe_trtexec

BACKENDS = ("auto", "trtexec", "tensorrt", "rtx")
MODULES = {"tensorrt": "tensorrt", "rtx": "tensorrt_rtx"}
HOW_TO_INSTALL = {
    "trtexec": "Put trtexec on PATH. It comes with NVIDIA's TensorRT packages and containers, not with pip's.",
    "tensorrt": "Install it with `pip install tensorrt`.",
    "rtx": "Install it with `pip install tensorrt-rtx`; it builds without a GPU.",
}


def is_installed(backend: str) -> bool:
    return (shutil.which("trtexec") if backend == "trtexec" else find_spec(MODULES[backend])) is not None


def choose_backend(requested: str) -> tuple[str, str]:
    """The back end, and why it was taken."""
    require_choice("back end", requested, BACKENDS)
    if requested != "auto":
        if not is_installed(requested):
            raise UnavailableError(f"The {requested} back end is not installed.", HOW_TO_INSTALL[requested])
        return requested, "it was asked for"
    if not machine.find_gpus():
        if not is_installed("rtx"):
            raise UnavailableError("There is no GPU here, and TensorRT-RTX is not installed.", HOW_TO_INSTALL["rtx"])
        return "rtx", "there is no GPU here, and only TensorRT-RTX builds without one"
    for backend, why in (
        ("trtexec", "it is on PATH"),
        ("tensorrt", "trtexec is not on PATH"),
        ("rtx", "TensorRT-RTX is the only TensorRT installed"),
    ):
        if is_installed(backend):
            return backend, why
    raise UnavailableError("TensorRT is not installed.", HOW_TO_INSTALL["tensorrt"])


def local_tensorrt(requested: str) -> str | None:
    """The version that a build would take here, or `rtx`, if that can be told."""
    try:
        backend = "rtx" if requested == "rtx" else choose_backend(requested)[0]
        if backend == "trtexec":
            return probe_trtexec().version
    except UnavailableError:
        return None
    if backend == "rtx":
        return backend
    return next(filter(None, map(installed_version, ("tensorrt", "tensorrt-cu13", "tensorrt-cu12"))), None)
