"""`best`: fit each layer, fed by the already pruned ones, to what the dense model computes there.

Two streams of tokens run side by side, one through the dense weights and one through the pruned. A layer thus
corrects the errors made before it, the residual's included, and its bias takes the mean error.
"""

from collections.abc import Callable, Collection, Sequence

import torch
from torch import nn

from sparsify.core.progress import step
from sparsify.data.batches import Batch
from sparsify.pruning.admm import Solver
from sparsify.pruning.blocks import Encoder, Half
from sparsify.pruning.statistics import Fit, FitMoments, is_singular, require_finite

Importance = Callable[[str], torch.Tensor]


def prune_best(
    encoder: Encoder, batches: Sequence[Batch], chosen: Collection[str], importance: Importance
) -> list[str]:
    """Returns the layers whose Hessian was singular."""
    dense = [encoder.embed(batch) for batch in batches]
    sparse = list(dense)
    singular = []
    for index, half in enumerate(encoder.halves):
        with step(
            f"Pruning the {'MLP' if index % 2 else 'attention'} of block {index // 2 + 1} of {len(encoder.blocks)}"
        ):
            singular += _prune_half(half, dense, sparse, batches, chosen, importance, half is encoder.halves[-1])
    return singular


def _prune_half(
    half: Half,
    dense: list[torch.Tensor],
    sparse: list[torch.Tensor],
    batches: Sequence[Batch],
    chosen: Collection[str],
    importance: Importance,
    is_last: bool,
) -> list[str]:
    moments = FitMoments()
    for at, batch in enumerate(batches):
        moments.add(half.enter(sparse[at]), half.enter(dense[at]))
        dense[at] = half.residual_sum(dense[at], batch)
    # These layers' dense outputs are linear in the dense inputs, so the inputs' moments serve them all.
    inputs = moments.result()
    fits = {
        name: (linear, Fit(inputs.xx, linear.weight @ inputs.yx, inputs.mean_x, linear(inputs.mean_y)))
        for name, linear in half.first.items()
        if name in chosen
    }
    singular = _refit(fits, importance)

    inner = [half.inner(half.enter(x), batch) for x, batch in zip(sparse, batches, strict=True)]
    if half.last_name in chosen:
        moments = FitMoments()
        for at, rows in enumerate(inner):
            moments.add(rows, dense[at] - sparse[at])
        singular += _refit({half.last_name: (half.last, moments.result())}, importance)
    for at, rows in enumerate([] if is_last else inner):
        dense[at], sparse[at] = half.leave(dense[at]), half.leave(sparse[at] + half.last(rows))
    return singular


def _refit(fits: dict[str, tuple[nn.Linear, Fit]], importance: Importance) -> list[str]:
    """The layers share one input."""
    if not fits:
        return []
    first, (_, shared) = next(iter(fits.items()))
    require_finite(shared.xx, first)
    solver = Solver(shared.xx)
    for name, (linear, fit) in fits.items():
        linear.weight.copy_(solver.solve(linear.weight, fit.yx, importance(name)))
        linear.bias.copy_(fit.mean_y - linear.weight @ fit.mean_x)
    return list(fits) if is_singular(shared.xx) else []
