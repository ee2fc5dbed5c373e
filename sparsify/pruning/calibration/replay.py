"""Takes a batch through a model a Linear at a time, so that each can be changed before the batch meets it.

A forward pass cannot be paused. So it starts again for each step, and the modules that have already run hand back
their kept outputs. The model thus makes its own masks and positions, and hardly any product is computed twice.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import nn

from sparsify.pruning.calibration.recording import Call, Calls, FarEnoughError, recording
from sparsify.pruning.calibration.structure import Block, Group
from sparsify.pruning.network import Inputs, Network, first_output, replacing_forward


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

    @property
    def hidden(self) -> torch.Tensor:
        """What the latest block gave."""
        return first_output(self._kept[self._network.blocks[0]])

    def _run(self, block: Block, keep: Sequence[nn.Module]) -> None:
        """Raises FarEnoughError, at the end of the block if not before."""
        earlier, self._kept = self._kept, {}
        with ExitStack() as stack:
            for module, output in earlier.items():
                stack.enter_context(replacing_forward(module, _returning(output)))
            for module in keep:
                stack.enter_context(module.register_forward_hook(self._keep))
            stack.enter_context(self._network.blocks[block.index].register_forward_hook(_stop))
            self._network(self.batch)

    def _keep(self, module: nn.Module, _args: Any, output: Any) -> None:
        self._kept[module] = output


def require_replayable(network: Network, blocks: Sequence[Block], batch: Inputs) -> None:
    """A model's own code may pass more than the hidden states between blocks, or change a kept tensor in place."""
    seen = []
    with network.blocks[-1].register_forward_hook(lambda _block, _args, out: seen.append(first_output(out))):
        network(batch)
    replay = Replay(network, batch)
    for block in blocks:
        for group in block.groups:
            replay.reach(block, group)
        replay.advance(block)
    if not batch.rows(replay.hidden - seen[0]).norm() <= 1e-3 * batch.rows(seen[0]).norm():
        raise network.unfit("computes something else when its blocks are run one at a time")


def _returning(output: Any) -> Callable[..., Any]:
    return lambda *_args, **_kwargs: output


def _stop(*_args: Any) -> None:
    raise FarEnoughError
