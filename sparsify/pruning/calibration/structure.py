"""Learns from one forward pass in what order a block's Linears run, and which of them read the same tensor."""

from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass

import torch
from torch import nn

from sparsify.pruning.calibration.recording import Call, recording
from sparsify.pruning.network import Inputs, Linears, Network


@dataclass(frozen=True)
class Group:
    """Linears that read one tensor, and so share its statistics."""

    linears: dict[str, nn.Linear]
    has_residual: bool  # whether it is one Linear whose output goes straight into a residual sum
    finished: list[nn.Module]  # the largest parts of the block that have run before it, and need not run again
    repeats: bool  # whether they run on the tokens more than once
    tables: dict[str, torch.Tensor]  # the rows that a Linear reads after the tokens, as DeBERTa's positions

    @property
    def first(self) -> str:
        return next(iter(self.linears))

    def among(self, chosen: Linears) -> Linears:
        return {name: linear for name, linear in self.linears.items() if name in chosen}


@dataclass(frozen=True)
class Block:
    index: int
    groups: list[Group]

    @property
    def linears(self) -> dict[str, nn.Linear]:
        return {name: linear for group in self.groups for name, linear in group.linears.items()}


def trace_blocks(network: Network, batch: Inputs) -> list[Block]:
    """Those that run, in the order that they do. A Linear that does not run is in no group."""
    ended: list[nn.Module] = []
    with ExitStack() as hooks, recording(network.linears, with_later=True) as calls:
        for module in {each for block in network.blocks for each in filter(_holds_a_linear, block.modules())}:
            hooks.enter_context(module.register_forward_hook(lambda module, _args, _out: ended.append(module)))
        network(batch)
    repeated = {module for module, count in Counter(ended).items() if count > 1}
    homes = {part: index for index, block in enumerate(network.blocks) for part in block.modules()}
    groups: dict[int, list[Group]] = defaultdict(list)
    for name, call in calls.items():
        linear = network.linears[name]
        own = groups[homes[linear]]
        if not (own and _can_share(calls[own[-1].first], call)):
            before = ended[: ended.index(linear)]
            finished = _outermost([each for each in before if homes[each] == homes[linear] and each not in repeated])
            has_residual = all(each.residual is not None for each in (call, *call.repeats))
            own.append(Group({}, has_residual, finished, bool(call.repeats), {}))
        own[-1].linears[name] = linear
        if table := next((each for each in call.later if _is_table(each, call)), None):
            own[-1].tables[name] = table.input.flatten(0, -2)
    return [Block(index, own) for index, own in groups.items()]


def _is_table(later: Call, first: Call) -> bool:
    """It has no batch axis to speak of."""
    return later.input.shape != first.input.shape and later.input.shape[:-2].numel() == 1


def _holds_a_linear(module: nn.Module) -> bool:
    return any(isinstance(part, nn.Linear) for part in module.modules())


def _can_share(earlier: Call, later: Call) -> bool:
    return earlier.input is later.input and earlier.residual is None and later.residual is None


def _outermost(modules: list[nn.Module]) -> list[nn.Module]:
    inner = {part for module in modules for part in module.modules() if part is not module}
    return [module for module in modules if module not in inner]
