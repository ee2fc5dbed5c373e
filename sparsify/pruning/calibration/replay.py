"""Takes a batch through a model a Linear at a time, so that each can be changed before the batch meets it.

A forward pass cannot be paused. So it starts again for each step, and the modules that have already run hand back
their kept outputs. The model thus makes its own masks and positions, and hardly any product is computed twice.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from torch import nn

from sparsify.pruning.calibration.recording import Call, Calls, FarEnoughError, recording
from sparsify.pruning.calibration.structure import Block, Group
from sparsify.pruning.network import Inputs, Network, replacing_forward, returning


class Replay:
    """Call it with the blocks in order, and with a block's groups in order."""

    def __init__(self, network: Network, batch: Inputs) -> None:
        self._network, self.batch = network, batch
        self._kept: dict[nn.Module, Any] = {}

    def reach(self, block: Block, group: Group) -> Call:
        """The group's input and residual. Its output is not computed."""
        linear = group.linears[group.first]
        with (
            replacing_forward(linear, lambda x: x.new_empty(*x.shape[:-1], linear.out_features)),
            recording({group.first: linear}, lambda call: call.residual is not None or not group.has_residual) as calls,
        ):
            self._run(block, keep=[*self._network.blocks[: block.index], *group.finished])
        return calls[group.first]

    def measure(self, block: Block) -> Calls:
        """Runs the block, and stays before it."""
        with recording(block.linears) as calls:
            self._run(block, keep=self._network.blocks[: block.index])
        return calls

    def advance(self, block: Block) -> Calls:
        """Runs the rest of the block, and moves on to the next."""
        module = self._network.blocks[block.index]
        with recording(block.linears) as calls:
            self._run(block, keep=[module])
        # Only the next block reads this, so it can stand for the outputs of those before.
        self._kept = dict.fromkeys(self._network.blocks[: block.index + 1], self._kept[module])
        return calls

    def skip(self, block: Block) -> None:
        self.advance(block)

    def _run(self, block: Block, keep: Sequence[nn.Module]) -> None:
        """Raises FarEnoughError, at the end of the block if not before."""
        earlier, self._kept = self._kept, {}
        with ExitStack() as stack:
            for module, output in earlier.items():
                stack.enter_context(replacing_forward(module, returning(output)))
            for module in keep:
                stack.enter_context(module.register_forward_hook(self._keep))
            stack.enter_context(self._network.blocks[block.index].register_forward_hook(_stop))
            self._network(self.batch)

    def _keep(self, module: nn.Module, _args: Any, output: Any) -> None:
        self._kept[module] = output


def is_replayable(network: Network, blocks: Sequence[Block], batch: Inputs) -> bool:
    """A model's own code may pass more than the hidden states between blocks, or change a kept tensor in place."""
    groups = [(block, group) for block in blocks for group in block.groups]
    if [block.index for block in blocks] != list(range(len(network.blocks))) or any(x.repeats for _, x in groups):
        return False
    with recording(network.linears) as whole:
        network(batch)
    replay = Replay(network, batch)
    try:
        for block in blocks:
            for group in block.groups:
                if not _agree(replay.reach(block, group), whole[group.first], group, batch):
                    return False
            replay.advance(block)
    except (RuntimeError, KeyError, IndexError, TypeError, ValueError):  # a kept output of the wrong shape or kind
        return False
    return True


def _agree(ours: Call, whole: Call, group: Group, batch: Inputs) -> bool:
    pairs = [(ours.input, whole.input), *([(ours.residual, whole.residual)] if group.has_residual else [])]
    return all(
        x is not None and y is not None and batch.rows(x - y).norm() <= 1e-3 * batch.rows(y).norm() for x, y in pairs
    )


def _stop(*_args: Any) -> None:
    raise FarEnoughError
