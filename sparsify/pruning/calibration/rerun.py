"""Takes a batch through a model whose blocks cannot run one at a time, by running all of it at each call.

That is so where the blocks are shared, as in ALBERT, or pass more than hidden states from one to the next.
"""

from collections.abc import Mapping, Sequence

import torch

from sparsify.pruning.calibration.recording import Call, Calls, recording
from sparsify.pruning.calibration.structure import Block, Group
from sparsify.pruning.network import Inputs, Network


class Rerun:
    """Called as `Replay` is. With `weights`, it does not see the pruning of those parameters."""

    def __init__(self, network: Network, batch: Inputs, weights: Mapping[str, torch.Tensor] | None = None) -> None:
        self._network, self.batch, self._weights = network, batch, weights

    def reach(self, block: Block, group: Group) -> Call:
        return self._record([group])[group.first]

    def measure(self, block: Block) -> Calls:
        return self._record(block.groups)

    advance = measure

    def skip(self, block: Block) -> None:
        """The next call starts from the inputs anyway."""

    def _record(self, groups: Sequence[Group]) -> Calls:
        linears = {name: linear for group in groups for name, linear in group.linears.items()}
        repeats = any(group.repeats for group in groups)

        def has_all(_latest: Call) -> bool:
            summed = (calls[group.first].residual is not None for group in groups if group.has_residual)
            return not repeats and len(calls) == len(linears) and all(summed)

        with recording(linears, has_all, with_later=repeats) as calls:
            self._network(self.batch, self._weights)
        return {name: _one_for_each_token(calls[name], group) for group in groups for name in group.linears}


def _one_for_each_token(first: Call, group: Group) -> Call:
    """Each token is taken at one of a shared Linear's calls, so the work and the memory are those of a single call."""
    calls = [first, *first.repeats]
    turns = torch.randint(len(calls), first.input.shape[:-1], generator=torch.Generator().manual_seed(0))

    def mixed(tensors: Sequence[torch.Tensor | None]) -> torch.Tensor:
        result = tensors[0]
        for turn, tensor in enumerate(tensors[1:], 1):
            if tensor is not None and result is not None:
                result = torch.where((turns == turn).to(tensor.device)[..., None], tensor, result)
        assert result is not None
        return result

    residual = mixed([each.residual for each in calls]) if group.has_residual else None
    return Call(mixed([each.input for each in calls]), mixed([each.output for each in calls]), residual)
