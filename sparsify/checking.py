"""`check`: is every prunable weight 2:4? Judged from the weights alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sparsify.core.layers import Linear, Skipped
from sparsify.core.manifest import Result
from sparsify.core.outputs import absolute
from sparsify.core.pattern import judge
from sparsify.core.selection import Selection
from sparsify.models.source import is_onnx
from sparsify.reporting.sparse_layers import read_verdicts


@dataclass(frozen=True)
class CheckResult(Result):
    ok: bool
    layers: list[Linear]
    skipped: list[Skipped]


def check(
    model: str | Path,
    *,
    include: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    only_sparse_in: str | Path | None = None,
    revision: str | None = None,
    config: str | Path | None = None,
) -> CheckResult:
    """Judge a checkpoint or an ONNX file. `ok` is false if any prunable weight is not 2:4, or there is none."""
    if is_onnx(model):
        from sparsify.graph.analysis.linears import find_linears
        from sparsify.graph.files.onnx_file import OnnxFile

        linears, skipped = find_linears(OnnxFile(absolute(model)).graph)
    else:
        linears, skipped = _checkpoint_linears(model, revision, config), []
    selection = Selection(include, exclude, read_verdicts(absolute(only_sparse_in)) if only_sparse_in else None)
    selection.require_matches(linear.name for linear in linears)
    layers = []
    for linear in linears:
        if reason := selection.skip_reason(linear.name, linear.role, linear.shape):
            skipped.append(Skipped(linear.name, reason))
        else:
            layers.append(linear)
    return CheckResult(bool(layers) and all(layer.is_2_4 for layer in layers), layers, skipped)


def _checkpoint_linears(model: str | Path, revision: str | None, config: str | Path | None) -> list[Linear]:
    from sparsify.models.checkpoint import open_checkpoint, role_of

    checkpoint = open_checkpoint(model, revision, config)
    linears = []
    for name in checkpoint.matrices:
        weight = checkpoint.array(f"{name}.weight")
        linears.append(Linear(name, role_of(name), weight.shape, weight.dtype.name, *judge(weight, 1, 0)))
    return linears
