"""An encoder as a chain of residual halves that run one at a time, on tokens with the padding taken out."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from transformers.activations import ACT2FN

from sparsify.core.errors import InputError
from sparsify.data.batches import Batch
from sparsify.models.architectures import Architecture


@dataclass(frozen=True)
class Half:
    """Attention or the MLP: `leave(x + last(inner(enter(x))))`, where `inner` applies `first`."""

    first: dict[str, nn.Linear]
    last_name: str
    last: nn.Linear
    enter: nn.Module
    leave: nn.Module
    mix: Callable[[list[torch.Tensor], Batch], torch.Tensor]
    free_channels: int  # how many neighbouring inputs of `last` can change places

    def inner(self, entered: torch.Tensor, batch: Batch) -> torch.Tensor:
        return self.mix([linear(entered) for linear in self.first.values()], batch)

    def residual_sum(self, x: torch.Tensor, batch: Batch) -> torch.Tensor:
        return x + self.last(self.inner(self.enter(x), batch))


class _EnoughError(Exception):
    pass


class Encoder:
    def __init__(self, model: Any, architecture: Architecture, input_names: list[str]) -> None:
        self.model, self.input_names = model, input_names
        layout = architecture.block
        prefix = layout.path if model.base_model is model else f"{architecture.base}.{layout.path}"
        try:
            self.blocks = list(model.get_submodule(prefix))
            self.halves = [
                half for index in range(len(self.blocks)) for half in self._halves(f"{prefix}.{index}", architecture)
            ]
        except AttributeError as error:
            raise _unknown_blocks(model) from error
        self.linears = {
            name: linear for half in self.halves for name, linear in [*half.first.items(), (half.last_name, half.last)]
        }

    def __call__(self, batch: Batch) -> Any:
        return self.model(**batch.inputs_for(self.input_names))

    def embed(self, batch: Batch) -> torch.Tensor:
        """What enters the first block, a row for each real token."""
        seen = []

        def stop(_block: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            seen.append(args[0] if args else kwargs["hidden_states"])
            raise _EnoughError

        with self.blocks[0].register_forward_pre_hook(stop, with_kwargs=True), suppress(_EnoughError):
            self(batch)
        return seen[0][batch.real]

    def require_faithful(self, batch: Batch) -> None:
        """A model's own code may compute something other than the architecture table says."""
        seen = []
        with self.blocks[-1].register_forward_hook(lambda _block, _args, out: seen.append(first_output(out))):
            self(batch)
        x, expected = self.embed(batch), seen[0][batch.real]
        for half in self.halves:
            x = half.leave(half.residual_sum(x, batch))
        if not (x - expected).norm() <= 1e-2 * expected.norm():
            raise _unknown_blocks(self.model)

    def _halves(self, block: str, architecture: Architecture) -> list[Half]:
        layout, config = architecture.block, self.model.config
        query, key, value, output, up, down = (f"{block}.{name}" for name in layout.projections)
        activation = ACT2FN[getattr(config, "hidden_act", None) or config.activation]

        def half(first: list[str], last: str, norm_name: str, mix: Any, groups: int) -> Half:
            get = self.model.get_submodule
            norms = get(f"{block}.{norm_name}"), nn.Identity()
            enter, leave = norms if layout.norm_first else reversed(norms)
            linears = {name: get(name) for name in first}
            return Half(linears, last, get(last), enter, leave, mix, get(last).in_features // groups)

        return [
            half([query, key, value], output, layout.attention_norm, self._attend, config.num_attention_heads),
            half([up], down, layout.mlp_norm, lambda outputs, _batch: activation(outputs[0]), 1),
        ]

    def _attend(self, projections: list[torch.Tensor], batch: Batch) -> torch.Tensor:
        heads = []
        for packed in projections:
            padded = packed.new_zeros(*batch.real.shape, packed.shape[-1])
            padded[batch.real] = packed
            heads.append(padded.unflatten(-1, (self.model.config.num_attention_heads, -1)).transpose(1, 2))
        mask = batch.real[:, None, None, :]
        stack = getattr(self.model.base_model, "encoder", None)
        if hasattr(stack, "compute_position_bias"):  # MPNet
            mask = stack.compute_position_bias(batch.real).masked_fill(~mask, -torch.inf)  # type: ignore[union-attr]
        context = nn.functional.scaled_dot_product_attention(heads[0], heads[1], heads[2], mask)
        return context.transpose(1, 2)[batch.real].flatten(1)


def first_output(output: Any) -> torch.Tensor:
    return output[0] if isinstance(output, tuple) else output


def _unknown_blocks(model: Any) -> InputError:
    return InputError(
        f"The blocks of {type(model).__name__} do not compute what those of {model.config.model_type} do.",
        "Prune it with --method asp alone.",
    )
