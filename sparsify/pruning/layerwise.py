"""Wanda and SparseGPT as published: measure a block's inputs, prune it, and feed its outputs to the next."""

from collections.abc import Collection, Sequence

import torch
from torch import nn

from sparsify.core.progress import step
from sparsify.data.batches import Batch
from sparsify.pruning.blocks import Encoder, Half
from sparsify.pruning.masks import mask_1d
from sparsify.pruning.sparsegpt import inverse_factor, sparsegpt
from sparsify.pruning.statistics import Gram, is_singular, require_finite


class _Wanda:
    """Sun et al., 2023: a weight's magnitude times the norm of its input."""

    def __init__(self, width: int, device: torch.device) -> None:
        self._squares = torch.zeros(width, device=device)

    def add(self, rows: torch.Tensor) -> None:
        self._squares += rows.square().sum(0)

    def prune(self, linears: dict[str, nn.Linear]) -> list[str]:
        for name, linear in linears.items():
            require_finite(self._squares, name)
            linear.weight.masked_fill_(~mask_1d(linear.weight.abs() * self._squares.sqrt()), 0)
        return []


class _SparseGPT(Gram):
    def prune(self, linears: dict[str, nn.Linear]) -> list[str]:
        hessian = self.total()
        require_finite(hessian, next(iter(linears)))
        factor = inverse_factor(hessian)
        for linear in linears.values():
            linear.weight.copy_(sparsegpt(linear.weight, factor))
        return list(linears) if is_singular(hessian) else []


def prune_layerwise(encoder: Encoder, batches: Sequence[Batch], chosen: Collection[str], method: str) -> list[str]:
    """Returns the layers whose Hessian was singular."""
    stream = [encoder.embed(batch) for batch in batches]
    singular = []
    for index in range(len(encoder.blocks)):
        with step(f"Pruning block {index + 1} of {len(encoder.blocks)}"):
            halves = encoder.halves[2 * index : 2 * index + 2]
            singular += _prune_block(halves, stream, batches, chosen, _Wanda if method == "wanda" else _SparseGPT)
            for half in halves if index + 1 < len(encoder.blocks) else ():
                for at, batch in enumerate(batches):
                    stream[at] = half.leave(half.residual_sum(stream[at], batch))
    return singular


def _prune_block(
    halves: list[Half],
    stream: list[torch.Tensor],
    batches: Sequence[Batch],
    chosen: Collection[str],
    method: type[_Wanda | _SparseGPT],
) -> list[str]:
    groups = [group for half in halves for group in (half.first, {half.last_name: half.last})]
    meters = [method(next(iter(group.values())).in_features, stream[0].device) for group in groups]
    for x, batch in zip(stream, batches, strict=True):
        for at, half in enumerate(halves):
            entered = half.enter(x)
            inner = half.inner(entered, batch)
            meters[2 * at].add(entered)
            meters[2 * at + 1].add(inner)
            if half is not halves[-1]:
                x = half.leave(x + half.last(inner))
    singular = []
    for group, meter in zip(groups, meters, strict=True):
        if linears := {name: linear for name, linear in group.items() if name in chosen}:
            singular += meter.prune(linears)
    return singular
