"""Learns from one forward pass in what order a block's Linears run, and which of them read the same tensor."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass

from torch import nn

from sparsify.pruning.calibration.recording import Call, recording
from sparsify.pruning.network import Inputs, Linears, Network, first_output


@dataclass(frozen=True)
class Group:
    """Linears that read one tensor, and so share its statistics."""

    linears: dict[str, nn.Linear]
    has_residual: bool  # whether it is one Linear whose output goes straight into a residual sum
    finished: list[nn.Module]  # the largest parts of the block that have run before it, and need not run again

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
    """A Linear that does not run on the tokens is in no group."""
    ended: list[nn.Module] = []
    hidden_shapes = set()
    with ExitStack() as hooks, recording(network.linears) as calls:
        for block in network.blocks:
            hook = block.register_forward_hook(lambda _b, _args, out: hidden_shapes.add(first_output(out).shape[:-1]))
            hooks.enter_context(hook)
            for module in filter(_holds_a_linear, block.modules()):
                hooks.enter_context(module.register_forward_hook(lambda module, _args, _out: ended.append(module)))
        network(batch)
    if [module for module in ended if module in network.blocks] != network.blocks:
        raise network.unfit("does not run each of its blocks once, in order")

    repeated = {module for module, count in Counter(ended).items() if count > 1}
    blocks = []
    for index, block in enumerate(network.blocks):
        parts = set(block.modules())
        groups: list[Group] = []
        for name, call in calls.items():
            linear = network.linears[name]
            if linear not in parts or call.input.shape[:-1] not in hidden_shapes:
                continue
            if groups and _can_share(calls[groups[-1].first], call):
                groups[-1].linears[name] = linear
            else:
                finished = [each for each in ended[: ended.index(linear)] if each in parts - repeated]
                groups.append(Group({name: linear}, call.residual is not None, _outermost(finished)))
        blocks.append(Block(index, groups))
    return blocks


def _holds_a_linear(module: nn.Module) -> bool:
    return any(isinstance(part, nn.Linear) for part in module.modules())


def _can_share(earlier: Call, later: Call) -> bool:
    return earlier.input is later.input and earlier.residual is None and later.residual is None


def _outermost(modules: list[nn.Module]) -> list[nn.Module]:
    inner = {part for module in modules for part in module.modules() if part is not module}
    return [module for module in modules if module not in inner]
