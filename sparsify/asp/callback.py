"""ASP for transformers' Trainer."""

from typing import Any

from torch import nn
from transformers import TrainerCallback

from sparsify.asp.api import ASP
from sparsify.core.layers import role_from_name


class ASPCallback(TrainerCallback):
    """Prunes the encoder's Linears as training begins, and keeps them 2:4. Checkpoints stay plain transformers ones.

    A model that is already 2:4, from `sparsify prune` or from a resumed run, keeps its weights.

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
            encoder = [name for name, _ in model.named_modules() if role_from_name(name) == "encoder"]
            defaults = {"verbosity": int(state.is_world_process_zero), "allowed_layer_names": encoder or None}
            ASP.init_model_for_pruning(model, **{**defaults, "save_masks": False, **self._options})
        ASP.init_optimizer_for_pruning(optimizer)
        if not ASP.is_sparsity_enabled(model):
            ASP.compute_sparse_masks(model)
