"""A model's outputs in the form in which two models are compared: one row for each thing that it predicts."""

from collections.abc import Mapping

import torch

from sparsify.data.batches import Batch
from sparsify.models.task import Task

_IMPOSSIBLE = -1e4  # finite, so that a KL divergence over padding is 0 and not NaN


def divergence_name(task: Task) -> str:
    return "cosine_distance" if task.head == "encoder" else "squared_error" if task.output == "score" else "kl"


def signal(task: Task, outputs: Mapping[str, torch.Tensor], batch: Batch) -> torch.Tensor:
    """Logits, scores or unit vectors. Padding has no row."""
    if task.head == "encoder":
        hidden = outputs["last_hidden_state"]
        vectors = pool(hidden, batch.real, task.pooling) if task.pooling else hidden[batch.real]
        return torch.nn.functional.normalize(vectors, dim=-1)
    if task.head == "question-answering":
        ends = torch.stack([outputs["start_logits"], outputs["end_logits"]], dim=1)
        return ends.masked_fill(~batch.real[:, None], _IMPOSSIBLE).flatten(0, 1)
    logits = outputs["logits"]
    if task.head != "classification":
        return logits[batch.masked if task.head == "masked-lm" else batch.real]
    if task.output == "multi-label":
        return torch.stack([torch.zeros_like(logits), logits], dim=-1).flatten(0, 1)
    return logits


def pool(hidden: torch.Tensor, real: torch.Tensor, mode: str) -> torch.Tensor:
    if mode == "cls":
        return hidden[:, 0]
    if mode == "max":
        return hidden.masked_fill(~real[..., None], -torch.inf).amax(1)
    return (hidden * real[..., None]).sum(1) / real.sum(1, keepdim=True)


def divergence(task: Task, reference: torch.Tensor, other: torch.Tensor, temperature: float = 1.0) -> torch.Tensor:
    """For each row, how far `other` is from `reference`."""
    if divergence_name(task) == "kl":
        expected, actual = (reference / temperature).log_softmax(-1), (other / temperature).log_softmax(-1)
        return (expected.exp() * (expected - actual)).sum(-1)
    squared = (reference - other).square().sum(-1)
    return squared / 2 if task.head == "encoder" else squared
