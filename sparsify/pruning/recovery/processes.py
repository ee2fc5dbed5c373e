"""The processes that torchrun or `accelerate launch` started. Most often there is only this one."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
import torch.distributed as dist

from sparsify.core.errors import InputError
from sparsify.core.launch import launched_processes
from sparsify.models.loading import choose_device

T = TypeVar("T")

# The others wait through the leader's whole one-shot pruning.
_PATIENCE = timedelta(days=1)


@dataclass(frozen=True)
class Processes:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """The leader alone prunes in one shot, decides when to stop, and writes."""
        return self.rank == 0

    def from_leader(self, value: T) -> T:
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box)
        return box[0]

    def copy_from_leader(self, tensors: Iterable[torch.Tensor]) -> None:
        for tensor in tensors if self.size > 1 else ():
            dist.broadcast(tensor.detach(), src=0)

    def average(self, tensors: Sequence[torch.Tensor]) -> None:
        if self.size > 1:
            for pending in [dist.all_reduce(tensor, async_op=True) for tensor in tensors]:
                pending.wait()
            torch._foreach_div_(list(tensors), self.size)


@contextmanager
def join_processes(device: str) -> Iterator[Processes]:
    chosen = choose_device(device)
    if launched_processes() == 1:
        yield Processes(chosen)
        return
    from accelerate import PartialState

    already_joined = dist.is_initialized()
    state = PartialState(cpu=chosen.type == "cpu", timeout=_PATIENCE)
    if state.num_processes != launched_processes():
        raise InputError("The launched processes did not join up.", "Start them with torchrun or `accelerate launch`.")
    try:
        yield Processes(state.device, state.process_index, state.num_processes)
    finally:
        if not already_joined:
            state.destroy_process_group()
