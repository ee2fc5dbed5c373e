"""Records what some Linears take and give, and what their outputs are added to, while the model runs."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from sparsify.pruning.network import Linears


@dataclass
class Call:
    input: torch.Tensor
    output: torch.Tensor
    residual: torch.Tensor | None = None  # a tensor of its shape that the output was added to, as it is
    later: list["Call"] = field(default_factory=list)  # of the same Linear, if they are recorded

    @property
    def repeats(self) -> list["Call"]:
        """The later calls on the tokens, as those of a shared block are."""
        return [each for each in self.later if each.input.shape == self.input.shape]


Calls = dict[str, Call]  # each Linear's first, in the order that they were made


class FarEnoughError(Exception):
    """Stops a forward pass. `recording` catches it."""


@contextmanager
def recording(
    linears: Linears, until: Callable[[Call], bool] | None = None, with_later: bool = False
) -> Iterator[Calls]:
    """The model is stopped as soon as `until` holds for a call."""
    calls: Calls = {}

    def stop_if_enough(call: Call) -> None:
        if until is not None and until(call):
            raise FarEnoughError

    def note_call(name: str, _linear: nn.Module, args: tuple[torch.Tensor], output: torch.Tensor) -> None:
        first = calls.setdefault(name, call := Call(args[0], output))
        if with_later and first is not call:
            first.later.append(call)
        stop_if_enough(first)

    def note_sum(left: torch.Tensor, right: torch.Tensor) -> None:
        for call in (first.later[-1] if first.later else first for first in calls.values()):
            if call.residual is None and (call.output is left or call.output is right):
                call.residual = right if call.output is left else left
                stop_if_enough(call)

    with ExitStack() as hooks, _OnSum(note_sum), suppress(FarEnoughError):
        for name, linear in linears.items():
            hooks.enter_context(linear.register_forward_hook(partial(note_call, name)))
        yield calls


class _OnSum(TorchFunctionMode):
    """A residual sum is no module, so no hook sees it."""

    def __init__(self, note: Callable[[torch.Tensor, torch.Tensor], None]) -> None:
        super().__init__()
        self._note = note

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_plain_sum = func in (torch.add, torch.Tensor.add) and len(args) == 2 and not kwargs
        if is_plain_sum and all(map(torch.is_tensor, args)) and args[0].shape == args[1].shape:
            self._note(*args)
        return func(*args, **(kwargs or {}))
