"""Which layers' pruning moves the model's predictions most."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

from sparsify.data.batches import Batch
from sparsify.models.task import Task
from sparsify.pruning.blocks import Encoder
from sparsify.pruning.masks import mask_1d
from sparsify.pruning.probing import propagate_noise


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
    damage = dict.fromkeys(linears, 0.0)

    def count(name: str, batch: Batch, gradient: torch.Tensor) -> None:
        damage[name] += gradient[batch.real].square().sum().item()

    def watch(name: str, given: torch.Tensor, output: torch.Tensor, batch: Batch) -> torch.Tensor:
        weight = linears[name].weight
        removed = weight.masked_fill(mask_1d(weight.abs() * norms.get(name, 1.0)), 0)
        # How much of the loss each token suffers. It is zero, and only its gradient is wanted.
        amount = torch.zeros_like(output[..., :1], requires_grad=True)
        amount.register_hook(partial(count, name, batch))
        return output - amount * nn.functional.linear(given.detach(), removed)

    propagate_noise(encoder, task, batches, linears, watch, seed)
    total = sum(damage.values()) or 1.0
    return [Sensitivity(name, damage[name] / total) for name in sorted(damage, key=damage.__getitem__, reverse=True)]
