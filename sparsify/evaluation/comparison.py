"""Runs a model, and perhaps its baseline, over examples."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from sparsify.core.errors import GateError, InputError
from sparsify.core.progress import step
from sparsify.data.batches import make_batches
from sparsify.data.encoding import text_encoder
from sparsify.data.examples import Example
from sparsify.evaluation.labels import read_labels
from sparsify.evaluation.metrics import score
from sparsify.evaluation.predictions import Predictions
from sparsify.evaluation.signals import divergence, divergence_name, signal
from sparsify.evaluation.subjects import CheckpointSubject, OnnxSubject, Subject, shared_task
from sparsify.models.checkpoint import Checkpoint
from sparsify.models.loading import choose_device
from sparsify.models.task import Task
from sparsify.models.tokenizer import load_tokenizer

_BATCH_TOKENS = 2048


@dataclass(frozen=True)
class Comparison:
    task: Task
    scores: list[dict[str, float]]  # the model's, then the baseline's
    drift: dict[str, float] | None


@torch.no_grad()
def compare(
    sources: Sequence[Checkpoint | Path],
    examples: Sequence[Example],
    tokenizer_folder: Path,
    max_length: int | None,
    device_name: str,
    trust_remote_code: bool,
    needs_labels: bool,
) -> Comparison:
    device = choose_device(device_name)
    with step("Loading"):
        tokenizer = load_tokenizer(tokenizer_folder, trust_remote_code, words=isinstance(examples[0].text, tuple))
        pad_id = tokenizer.pad_token_id or 0
        subjects: list[Subject] = [
            OnnxSubject(source, tokenizer_folder, tokenizer.vocab_size, pad_id)
            if isinstance(source, Path)
            else CheckpointSubject(source, device, trust_remote_code)
            for source in sources
        ]
    task = shared_task(subjects[0], subjects[1] if len(subjects) > 1 else None)
    labels = read_labels(task, examples)
    if needs_labels and not labels and task.head != "masked-lm":
        wanted = "pairs of texts with a score" if task.head == "encoder" else "labels"
        raise InputError(
            f"The data has no {wanted}, so there is no score.",
            "Name the column with --label-column, or give only --baseline to compare two models without labels.",
        )
    limits = [subject.limits for subject in subjects]
    encoder = text_encoder(
        tokenizer,
        task,
        positions=min(each.positions for each in limits),
        vocabulary=min((each.vocabulary for each in limits if each.vocabulary), default=None),
        token_types=min(each.token_types for each in limits),
        max_length=max_length,
    )
    predictions = [Predictions(task) for _ in subjects]
    distances, matches = [], []
    with step(f"Evaluating on {len(examples)} examples"):
        for batch in make_batches(encoder.encode(examples), _BATCH_TOKENS, pad_id, device):
            signals = []
            for subject, predicted in zip(subjects, predictions, strict=True):
                outputs = subject(batch)
                signals.append(signal(task, outputs, batch))
                if not signals[-1].isfinite().all():
                    which = "model" if subject is subjects[0] else "baseline"
                    raise GateError(f"The {which}'s outputs are not finite.", "If it is in fp16, export it in fp32.")
                predicted.add(outputs, batch)
            if len(signals) > 1:
                if signals[0].shape != signals[1].shape:
                    raise InputError("The two models' outputs differ in width.", "Give the model's own baseline.")
                distances.append(divergence(task, signals[1], signals[0]))
                matches.append(signals[0].argmax(-1) == signals[1].argmax(-1))
    scores = [score(task, each.by_row, labels) for each in predictions]
    return Comparison(task, scores, _drift(task, torch.cat(distances), torch.cat(matches)) if distances else None)


def _drift(task: Task, distances: torch.Tensor, matches: torch.Tensor) -> dict[str, float]:
    name, mean = divergence_name(task), distances.double().mean().item()
    if name == "kl":
        return {"kl": mean, "agreement": matches.double().mean().item()}
    return {"cosine": 1 - mean} if name == "cosine_distance" else {name: mean}
