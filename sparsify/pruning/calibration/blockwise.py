"""The order of work of Wanda and SparseGPT: measure a block's inputs, prune it, and feed its outputs to the next."""

from collections.abc import Callable
from typing import Protocol

import torch

from sparsify.pruning.calibration.calibration import Calibration
from sparsify.pruning.network import Linears


class GroupPruner(Protocol):
    """For Linears that share one input."""

    def add(self, rows: torch.Tensor) -> None: ...

    def prune(self, linears: Linears) -> list[str]: ...


def prune_blockwise(
    new_pruner: Callable[[int, torch.device], GroupPruner], calibration: Calibration, chosen: Linears
) -> list[str]:
    """`new_pruner` gets the width and the device of a group's input."""
    replays, singular = calibration.replays(), []
    for block in calibration.each_block():
        groups = [linears for group in block.groups if (linears := group.among(chosen))]
        weights = [next(iter(linears.values())).weight for linears in groups]
        pruners = [new_pruner(weight.shape[1], weight.device) for weight in weights]
        for replay in replays:
            calls = replay.measure(block)
            for linears, pruner in zip(groups, pruners, strict=True):
                pruner.add(replay.batch.rows(calls[next(iter(linears))].input))
        for linears, pruner in zip(groups, pruners, strict=True):
            singular += pruner.prune(linears)
        if block is not calibration.blocks[-1]:
            for replay in replays:
                replay.skip(block)
    return singular
