"""All that a calibrated method is given."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from sparsify.core.progress import step
from sparsify.data.batches import Batch
from sparsify.models.tasks import Task
from sparsify.pruning.calibration.replay import Replay, require_replayable
from sparsify.pruning.calibration.structure import Block, trace_blocks
from sparsify.pruning.network import Network


@dataclass(frozen=True)
class Calibration:
    network: Network
    task: Task
    batches: Sequence[Batch]
    probe: Sequence[Batch]  # a small part of them, for the passes that go backward
    seed: int

    @cached_property
    def blocks(self) -> list[Block]:
        sample = self.probe[0]
        blocks = trace_blocks(self.network, sample)
        require_replayable(self.network, blocks, sample)
        return blocks

    def replays(self) -> list[Replay]:
        return [Replay(self.network, batch) for batch in self.batches]

    def each_block(self) -> Iterator[Block]:
        """Tells the progress."""
        for block in self.blocks:
            with step(f"Pruning block {block.index + 1} of {len(self.blocks)}"):
                yield block
