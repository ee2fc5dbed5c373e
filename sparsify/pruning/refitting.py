"""Gives Linears that share an input the 2:4 weights and the biases that best fit their targets."""

from collections.abc import Callable, Mapping

import torch

from sparsify.pruning.admm import Solver
from sparsify.pruning.calibration.statistics import Fit, FitMoments, is_singular, require_finite
from sparsify.pruning.network import Linears

_TABLE_SHARE = 0.3  # of the fit, against the tokens'


def refit(
    linears: Linears,
    moments: Fit,
    has_residual: bool,
    importance: Callable[[str], torch.Tensor | None],
    tables: Mapping[str, torch.Tensor],
    noise: float = 0.0,
) -> list[str]:
    """Returns the singular layers.

    With a residual, the moments' targets are the outputs wanted. Without, they are the dense model's inputs. `tables`
    holds what a Linear is applied to besides the tokens, as DeBERTa's relative positions. `noise` is as in
    `Fit.drawn_to`.
    """
    require_finite(moments.xx, next(iter(linears)))
    solvers: dict[tuple[bool, int], Solver] = {}
    for name, linear in linears.items():
        fit = moments if has_residual else moments.through(linear)
        if (table := tables.get(name)) is not None:
            on_table = FitMoments()
            on_table.add(table, linear(table))
            fit = fit.mixed(on_table.result(), _TABLE_SHARE)
        if noise:
            fit = fit.drawn_to(linear.weight, noise)
        has_bias = linear.bias is not None
        if not has_bias:
            fit = fit.uncentred()
        if (inputs := (has_bias, id(table))) not in solvers:
            solvers[inputs] = Solver(fit.xx)
        linear.weight.copy_(solvers[inputs].solve(linear.weight, fit.yx, importance(name)))
        if has_bias:
            linear.bias.copy_(fit.mean_y - linear.weight @ fit.mean_x)
    return list(linears) if is_singular(moments.xx) else []
