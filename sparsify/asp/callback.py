"""ASP for transformers' Trainer."""

from typing import Any

from torch import nn
from transformers import TrainerCallback

from sparsify.asp.api import ASP
from sparsify.core.errors import name_some
from sparsify.core.layers import role_from_name


class ASPCallback(TrainerCallback):
    """Prunes the encoder's Linears as training begins, and keeps them 2:4. Checkpoints stay plain transformers ones.

    A model that is already 2:4, from `sparsify prune` or from a resumed run, keeps its weights, and the layers that
    it left dense stay dense.

    Args:
        **options: Those of `ASP.init_model_for_pruning`.

    Example:
        >>> from transformers import AutoModelForSequenceClassification, Trainer, TrainingArguments
        >>> from sparsify.asp import ASPCallback
        >>> model = AutoModelForSequenceClassification.from_pretrained("pruned")
        >>> dataset = [{"input_ids": [5, 6, 7], "label": 0}, {"input_ids": [7, 6, 5], "label": 1}]
        >>> trainer = Trainer(model, TrainingArguments("trained"), train_dataset=dataset, callbacks=[ASPCallback()])
        >>> result = trainer.train()
    """

    def __init__(self, **options: Any) -> None:
        self._options = options

    def on_train_begin(
        self, args: Any, state: Any, control: Any, *, model: nn.Module, optimizer: Any, **_: Any
    ) -> None:
        if not ASP.already_init_asp_model(model):
            speaks = state.is_world_process_zero
            defaults: dict[str, Any] = {"verbosity": int(speaks)}
            if "allowed_layer_names" not in self._options:
                defaults["allowed_layer_names"] = _layers_to_keep_sparse(model, speaks) or None
            ASP.init_model_for_pruning(model, **{**defaults, "save_masks": False, **self._options})
        ASP.init_optimizer_for_pruning(optimizer)
        if not ASP.is_sparsity_enabled(model):
            ASP.compute_sparse_masks(model)


def _layers_to_keep_sparse(model: nn.Module, speaks: bool) -> list[str]:
    encoder = [name for name, _ in model.named_modules() if role_from_name(name) == "encoder"]
    linears = {name: each for name, each in model.named_modules() if isinstance(each, nn.Linear)}
    pruned = [name for name, each in linears.items() if _is_pruned(each)]
    if not set(pruned) & set(encoder):
        return encoder
    if speaks and (dense := [name for name in encoder if name in linears and name not in pruned]):
        print(f"[ASP] The model is already pruned, and left these layers dense. They stay dense: {name_some(dense)}.")
    return pruned


def _is_pruned(linear: nn.Linear) -> bool:
    """A weight that starts as zeros is not."""
    weight = linear.weight.detach()
    return weight.shape[-1] % 4 == 0 and bool(weight.any() and ((weight.reshape(-1, 4) != 0).sum(1) <= 2).all())
