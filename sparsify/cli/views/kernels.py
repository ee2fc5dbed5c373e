"""The results of `plugins build` and `doctor`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sparsify.cli.terminal import say, table
from sparsify.cli.views.parts import show_notes

if TYPE_CHECKING:
    from sparsify.diagnostics import DoctorResult
    from sparsify.engine.plugin_compiler import PluginsResult


def show_plugins(result: PluginsResult) -> None:
    say(f"Built for TensorRT {result.tensorrt} ({result.headers}) and {', '.join(result.architectures)}.")
    show_notes(result.notes)
    say(f"Wrote {result.library}")


def show_doctor(result: DoctorResult) -> None:
    say(", ".join(f"{name} {version or 'missing'}" for name, version in result.versions.items()))
    gpus = [f"{gpu.name} (compute capability {gpu.capability[0]}.{gpu.capability[1]})" for gpu in result.gpus]
    say(f"GPU: {', '.join(gpus) or 'none found'}")
    for title, findings in (
        ("back end", result.backends),
        ("kernels", result.kernels),
        ("this machine can", result.abilities),
    ):
        say()
        table([title, "", ""], ([x.name, "yes" if x.available else "no", x.detail] for x in findings))
