"""Which layers' pruning moves the model's predictions most."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

from sparsify.data.batches import Batch
from sparsify.models.task import Task
from sparsify.pruning.blocks import Encoder
from sparsify.pruning.masks import mask_1d
from sparsify.pruning.probing import visit_gradients


@dataclass(frozen=True)
class Sensitivity:
    name: str
    share: float  # of the damage that pruning every layer is estimated to do


def input_norms(encoder: Encoder, batches: Sequence[Batch]) -> dict[str, torch.Tensor]:
    """The root mean square of each input of each Linear in the blocks."""
    squares: dict[str, Any] = defaultdict(float)
    for batch in batches:
        x = encoder.embed(batch)
        for half in encoder.halves:
            entered = half.enter(x)
            inner = half.inner(entered, batch)
            for name, rows in [*((name, entered) for name in half.first), (half.last_name, inner)]:
                squares[name] += rows.square().sum(0)
            x = half.leave(x + half.last(inner))
    tokens = sum(int(batch.real.sum()) for batch in batches)
    return {name: (total / tokens).sqrt() for name, total in squares.items()}


def rank_layers(
    encoder: Encoder,
    task: Task,
    batches: Sequence[Batch],
    linears: Mapping[str, nn.Linear],
    norms: Mapping[str, torch.Tensor],
    seed: int,
) -> list[Sensitivity]:
    """Most sensitive first, by a second-order estimate: one backward pass serves every layer at once.

    A layer's damage is the Fisher-weighted square of what its mask takes from each token's output.
    """
    inputs: dict[str, torch.Tensor] = {}
    damage = dict.fromkeys(linears, 0.0)

    def remember(name: str, _module: nn.Module, args: tuple[torch.Tensor, ...]) -> None:
        inputs[name] = args[0].detach()

    def visit(name: str, gradients: torch.Tensor, batch: Batch) -> None:
        weight = linears[name].weight
        removed = weight.masked_fill(mask_1d(weight.abs() * norms.get(name, 1.0)), 0)
        lost = nn.functional.linear(inputs.pop(name)[batch.real], removed)
        damage[name] += (gradients * lost).sum(1).square().sum().item()

    with ExitStack() as hooks:
        for name, linear in linears.items():
            hooks.enter_context(linear.register_forward_pre_hook(partial(remember, name)))
        visit_gradients(encoder, task, batches, linears, visit, seed)
    total = sum(damage.values()) or 1.0
    return [Sensitivity(name, damage[name] / total) for name in sorted(damage, key=damage.__getitem__, reverse=True)]
