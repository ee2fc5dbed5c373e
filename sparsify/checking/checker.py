"""`check`: is every prunable weight 2:4? Judged from the weights alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sparsify.checking.options import CheckOptions
from sparsify.core.finite import NOT_FINITE, is_finite
from sparsify.core.layers import Linear, Skipped
from sparsify.core.manifest import Result
from sparsify.core.options import takes
from sparsify.core.pattern import judge
from sparsify.models.source import is_onnx, locate_onnx
from sparsify.reporting.sparse_layers import read_selection


@dataclass(frozen=True)
class CheckResult(Result):
    ok: bool
    layers: list[Linear]
    skipped: list[Skipped]
    broken: list[Skipped]  # tensors that are not finite, and layers that are all zero


@takes(CheckOptions)
def check(model: str | Path, **given: Any) -> CheckResult:
    """Judge from the weights whether every prunable one is 2:4.

    Args:
        model: A Hub id, a folder, a checkpoint file or an ONNX file.

    Returns:
        Each layer's verdict. `ok` is false if any prunable weight is not 2:4, if there is none, or if any
        weight is `broken`.

    Example:
        >>> dense = [layer.name for layer in sparsify.check("pruned").layers if not layer.is_2_4]
    """
    options = CheckOptions(**given)
    if is_onnx(model):
        from sparsify.graph.analysis.health import broken_tensors
        from sparsify.graph.analysis.linears import find_linears
        from sparsify.graph.files.onnx_file import OnnxFile

        graph = OnnxFile(locate_onnx(model, options.revision)).graph
        (linears, skipped), not_finite = find_linears(graph), broken_tensors(graph)
    else:
        (linears, not_finite), skipped = _read_checkpoint(model, options), []
    selection = read_selection(options)
    selection.require_matches(linear.name for linear in linears)
    layers = []
    for linear in linears:
        if reason := selection.skip_reason(linear.name, linear.role, linear.shape):
            skipped.append(Skipped(linear.name, reason))
        else:
            layers.append(linear)
    broken = [Skipped(name, NOT_FINITE) for name in not_finite]
    broken += [Skipped(layer.name, layer.reason) for layer in layers if layer.reason_code == "all_zero"]
    return CheckResult(bool(layers) and all(layer.is_2_4 for layer in layers) and not broken, layers, skipped, broken)


def _read_checkpoint(model: str | Path, options: CheckOptions) -> tuple[list[Linear], list[str]]:
    """Its Linears, and the names of its tensors that are not finite."""
    from sparsify.models.checkpoint import open_checkpoint

    checkpoint = open_checkpoint(model, options.revision, options.config)
    linears = []
    for name in checkpoint.matrices:
        weight = checkpoint.array(f"{name}.weight")
        linears.append(Linear(name, checkpoint.role_of(name), weight.shape, weight.dtype.name, *judge(weight, 1, 0)))
    return linears, [name for name in checkpoint.keys if not is_finite(checkpoint.array(name))]
