"""One model's masks. They are buffers under apex's names, so they move, save and load with the model."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from sparsify.asp.patterns import MaskCalculator
from sparsify.core.errors import InputError


@dataclass(frozen=True)
class Masked:
    """A parameter with a mask. Each tensor is looked up when needed, because `to()` replaces buffers."""

    module_name: str
    module: nn.Module
    parameter_name: str

    @property
    def label(self) -> str:
        return f"{self.module_name}::{self.parameter_name}"

    @property
    def buffer_names(self) -> tuple[str, str]:
        return f"__{self.parameter_name}_mma_mask", f"__{self.parameter_name}_mma_pruned_p"

    @property
    def weight(self) -> torch.Tensor:
        return self.module.get_parameter(self.parameter_name)

    @property
    def mask(self) -> torch.Tensor:
        return self.module.get_buffer(self.buffer_names[0])

    @property
    def removed(self) -> torch.Tensor | None:
        return getattr(self.module, self.buffer_names[1], None)

    def attach(self, keep_removed: bool, persistent: bool) -> None:
        mask, removed = self.buffer_names
        self.module.register_buffer(mask, torch.ones_like(self.weight, dtype=torch.bool), persistent)
        if keep_removed:
            self.module.register_buffer(removed, torch.zeros_like(self.weight), persistent)
        self.module.register_load_state_dict_pre_hook(self._reconcile)

    def _reconcile(self, module: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
        """A checkpoint loads whether or not the run that saved it kept the removed weights."""
        mask, removed = (prefix + name for name in self.buffer_names)
        saved = module.state_dict(prefix=prefix, keep_vars=True).keys()
        for key in {mask, removed} - saved:
            state.pop(key, None)
        if mask in state and removed in saved:
            state.setdefault(removed, torch.zeros_like(self.weight))

    def prune(self, calculate: MaskCalculator) -> None:
        self.mask.copy_(calculate(self.weight))
        if self.removed is not None:
            self.removed.copy_(self.weight.masked_fill(self.mask, 0))
        self.weight.masked_fill_(~self.mask, 0)

    def restore(self) -> None:
        if self.mask.all():
            return
        if self.removed is None:
            raise InputError(
                f"The pruned weights of {self.label} were not kept.",
                "Call init_model_for_pruning with allow_recompute_mask=True.",
            )
        self.weight.add_(self.removed)
        self.removed.zero_()
        self.mask.fill_(True)


@dataclass
class ModelState:
    masked: list[Masked]
    calculate: MaskCalculator
    verbosity: int
    allow_permutation: bool
    permuted: bool = False
    optimizers: list[Any] = field(default_factory=list)

    def say(self, level: int, message: str) -> None:
        """apex prints, and scripts that use it set up no logging."""
        if self.verbosity >= level:
            print(f"[ASP] {message}")

    def guard(self, optimizer: Any) -> None:
        """Mask the gradients before each step, and the weights after it."""

        def before(*_: Any) -> None:
            for each in self.masked:
                if each.weight.grad is not None:
                    each.weight.grad.masked_fill_(~each.mask, 0)

        def after(*_: Any) -> None:
            for each in self.masked:
                each.weight.detach().masked_fill_(~each.mask, 0)

        if self.permuted and getattr(optimizer, "state", None):
            self.say(0, "The optimizer's state predates the permutation. Call init_optimizer_for_pruning earlier.")
        if isinstance(optimizer, torch.optim.Optimizer):
            optimizer.register_step_pre_hook(before)
            optimizer.register_step_post_hook(after)
        else:
            inner_step = optimizer.step

            def step(*args: Any, **kwargs: Any) -> Any:
                before()
                result = inner_step(*args, **kwargs)
                after()
                return result

            optimizer.step = step
        self.optimizers.append(optimizer)
