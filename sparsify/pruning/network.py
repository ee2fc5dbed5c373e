"""A model with its stack of blocks, and the Linears in them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

import torch
from torch import nn

from sparsify.core.errors import InputError
from sparsify.data.batches import Entry
from sparsify.models.families import Family
from sparsify.models.outline import find_blocks, linears_of

Linears = Mapping[str, nn.Linear]  # by module name


class Inputs(Protocol):
    """A batch of any kind: texts, or pictures."""

    @property
    def entry(self) -> Entry | None: ...

    @property
    def real(self) -> torch.Tensor: ...

    def inputs_for(self, names: Sequence[str]) -> dict[str, torch.Tensor]: ...

    def rows(self, activations: torch.Tensor) -> torch.Tensor:
        """A row for each token that counts."""


class Network:
    def __init__(self, model: Any, family: Family, input_names: Sequence[str]) -> None:
        self.model, self.family, self.input_names = model, family, input_names
        blocks = find_blocks(model)
        if not blocks:
            raise self.unfit("has no list of blocks")
        self.blocks, self.block_names = list(blocks.values()), list(blocks)
        self.linears = {name: each for path, block in blocks.items() for name, each in linears_of(block, path).items()}

    def __call__(self, batch: Inputs, weights: Mapping[str, torch.Tensor] | None = None) -> Any:
        """`weights` stand in for the parameters of those names."""
        inputs = batch.inputs_for(self.input_names)
        with ExitStack() as stack:
            if entry := batch.entry:
                for block in self.blocks[: entry.block]:
                    stack.enter_context(replacing_forward(block, returning(entry.hidden)))
            if weights:
                return torch.func.functional_call(self.model, dict(weights), (), inputs)
            return self.model(**inputs)

    @property
    def token_embeddings(self) -> torch.Tensor:
        try:
            return self.model.get_input_embeddings().weight
        except (NotImplementedError, AttributeError) as error:
            raise self.unfit("has no table of token embeddings") from error

    def unfit(self, fault: str) -> InputError:
        return InputError(f"{type(self.model).__name__} {fault}.", "Prune it with --method asp alone.")


@contextmanager
def replacing_forward(module: nn.Module, forward: Callable[..., Any]) -> Iterator[None]:
    earlier, module.forward = vars(module).get("forward"), forward
    try:
        yield
    finally:
        del module.forward
        if earlier:
            module.forward = earlier


def returning(output: Any) -> Callable[..., Any]:
    return lambda *_args, **_kwargs: output


def first_output(output: Any) -> torch.Tensor:
    return output[0] if isinstance(output, tuple | list) else output
