"""Runs a model, and perhaps its baseline, over examples."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from sparsify.core.errors import GateError, InputError
from sparsify.core.progress import step
from sparsify.data.batches import make_batches
from sparsify.data.encoding import text_encoder
from sparsify.data.examples import Example
from sparsify.evaluation.options import EvalOptions
from sparsify.evaluation.subjects import CheckpointSubject, OnnxSubject, Subject, shared_task
from sparsify.models.checkpoint import Checkpoint
from sparsify.models.loading import choose_device
from sparsify.models.tasks import Task
from sparsify.models.tokenizer import load_tokenizer

_BATCH_TOKENS = 2048


@dataclass(frozen=True)
class Measurements:
    task: Task
    scores: list[dict[str, float]]  # the model's, then the baseline's
    drift: dict[str, float] | None


@torch.no_grad()
def measure_models(
    sources: Sequence[Checkpoint | Path],
    examples: Sequence[Example],
    tokenizer_folder: Path,
    options: EvalOptions,
    trust_remote_code: bool,
) -> Measurements:
    device = choose_device(options.device)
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
    labels = task.read_labels(examples)
    needs_labels = len(subjects) == 1 or options.max_drop is not None
    if needs_labels and not labels and task.wanted_labels:
        raise InputError(
            f"The data has no {task.wanted_labels}, so there is no score.",
            "Name the column with --label-column, or give only --baseline to compare two models without labels.",
        )
    limits = [subject.limits for subject in subjects]
    encoder = text_encoder(
        tokenizer,
        task.layout,
        positions=min(each.positions for each in limits),
        vocabulary=min((each.vocabulary for each in limits if each.vocabulary), default=None),
        token_types=min(each.token_types for each in limits),
        max_length=options.max_length,
    )
    predictions: list[dict[int, list[Any]]] = [defaultdict(list) for _ in subjects]
    distances, matches = [], []
    with step(f"Evaluating on {len(examples)} examples"):
        for batch in make_batches(encoder.encode(examples), _BATCH_TOKENS, pad_id, device):
            signals = []
            for subject, predicted in zip(subjects, predictions, strict=True):
                outputs = subject(batch)
                signals.append(task.signal(outputs, batch))
                if not signals[-1].isfinite().all():
                    which = "model" if subject is subjects[0] else "baseline"
                    raise GateError(f"The {which}'s outputs are not finite.", "If it is in fp16, export it in fp32.")
                for feature, prediction in zip(batch.features, task.predict(outputs, batch), strict=True):
                    predicted[feature.example.row].append(prediction)
            if len(signals) > 1:
                if signals[0].shape != signals[1].shape:
                    raise InputError("The two models' outputs differ in width.", "Give the model's own baseline.")
                distances.append(task.distance.between(signals[1], signals[0]))
                matches.append(signals[0].argmax(-1) == signals[1].argmax(-1))
    scores = [task.score(each, labels) if labels or not task.wanted_labels else {} for each in predictions]
    drift = task.distance.drift(_mean(distances), _mean(matches)) if distances else None
    return Measurements(task, scores, drift)


def _mean(parts: list[torch.Tensor]) -> float:
    return torch.cat(parts).double().mean().item()
