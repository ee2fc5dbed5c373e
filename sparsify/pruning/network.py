"""A model with its stack of blocks, and the Linears in them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import torch
from torch import nn

from sparsify.core.errors import InputError
from sparsify.models.families import Family

Linears = Mapping[str, nn.Linear]  # by module name


class Inputs(Protocol):
    """A batch of any kind: texts, or pictures."""

    def inputs_for(self, names: Sequence[str]) -> dict[str, torch.Tensor]: ...

    def rows(self, activations: torch.Tensor) -> torch.Tensor:
        """A row for each token that counts."""


class Network:
    def __init__(self, model: Any, family: Family, input_names: Sequence[str]) -> None:
        self.model, self.family, self.input_names = model, family, input_names
        path = family.blocks if model.base_model is model else f"{family.base}.{family.blocks}"
        try:
            stack = model.get_submodule(path)
        except AttributeError as error:
            raise self.unfit(f"has no blocks at {path}") from error
        self.blocks: list[nn.Module] = list(stack.children())
        self.block_names = [f"{path}.{name}" for name, _ in stack.named_children()]
        self.linears = {name: each for name, each in stack.named_modules(prefix=path) if isinstance(each, nn.Linear)}

    def __call__(self, batch: Inputs) -> Any:
        return self.model(**batch.inputs_for(self.input_names))

    def unfit(self, fault: str) -> InputError:
        return InputError(f"{type(self.model).__name__} {fault}.", "Prune it with --method asp alone.")


@contextmanager
def replacing_forward(module: nn.Module, forward: Callable[..., Any]) -> Iterator[None]:
    module.forward = forward
    try:
        yield
    finally:
        del module.forward


def first_output(output: Any) -> torch.Tensor:
    return output[0] if isinstance(output, tuple | list) else output
