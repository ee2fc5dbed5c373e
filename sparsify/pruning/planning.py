"""Sorts a model's weights into those to prune and those to skip."""

from typing import Any

import torch

from sparsify.core.errors import InputError, name_some
from sparsify.core.layers import Skipped
from sparsify.core.selection import WHAT_IS_PRUNABLE, Selection
from sparsify.models.checkpoint import Checkpoint


def plan(checkpoint: Checkpoint, model: Any, selection: Selection) -> tuple[dict[str, torch.Tensor], list[Skipped]]:
    weights: dict[str, torch.Tensor] = {
        name: module.weight
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear | torch.nn.Embedding)
    }
    unused = [name for name in checkpoint.matrices if name not in weights]
    selection.require_matches([*weights, *unused])
    reasons = {
        name: selection.skip_reason(name, checkpoint.role_of(name), (weight.shape[0], weight.shape[1]))
        for name, weight in weights.items()
    }
    staying = {id(weights[name]): name for name, reason in reasons.items() if reason}
    for name, weight in weights.items():
        if not reasons[name] and id(weight) in staying:
            reasons[name] = f"shares its weight with {staying[id(weight)]}, which stays dense"
    reasons |= dict.fromkeys(unused, f"in the checkpoint, but {type(model).__name__} does not use it")
    chosen = {name: weight for name, weight in weights.items() if not reasons[name]}
    if not chosen:
        why = name_some(dict.fromkeys(str(reasons[name]) for name in weights if checkpoint.role_of(name) == "encoder"))
        raise InputError(f"Every layer of {checkpoint.source} was skipped: {why}.", WHAT_IS_PRUNABLE)
    return chosen, [Skipped(name, reason) for name, reason in reasons.items() if reason]
