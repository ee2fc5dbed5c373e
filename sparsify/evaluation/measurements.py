"""Runs a model, and perhaps its baseline, over examples."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from sparsify.core.digests import digest
from sparsify.core.errors import GateError, InputError
from sparsify.core.progress import log, step
from sparsify.data.batches import Batch
from sparsify.data.examples import Example
from sparsify.evaluation.options import EvalOptions
from sparsify.evaluation.subjects import CheckpointSubject, OnnxSubject, Subject, align_tasks
from sparsify.models.checkpoint import Checkpoint
from sparsify.models.encoders import Encoder, open_encoder
from sparsify.models.files import tokenizer_files
from sparsify.models.loading import choose_device
from sparsify.models.tasks import Task

_BATCH_TOKENS = 2048


@dataclass(frozen=True)
class Measurements:
    task: Task
    scores: list[dict[str, float]]  # the model's, then the baseline's
    drift: dict[str, float] | None
    doubt: str | None


@dataclass
class _Side:
    """The model or the baseline, with its own tokenizer."""

    name: str
    subject: Subject
    encoder: Encoder
    features: list[Any]
    device: torch.device
    predictions: dict[int, list[Any]] = field(default_factory=lambda: defaultdict(list))

    def batches(self) -> Iterable[Batch]:
        return self.encoder.batches(self.features, _BATCH_TOKENS, self.device)

    def run(self, batch: Batch) -> torch.Tensor:
        outputs, task = self.subject(batch), self.subject.task
        if not (signal := task.signal(outputs, batch)).isfinite().all():
            raise GateError(f"The {self.name}'s outputs are not finite.", "If it is in fp16, export it in fp32.")
        for feature, prediction in zip(batch.features, task.predict(outputs, batch), strict=True):
            self.predictions[feature.example.row].append(prediction)
        return signal


@torch.no_grad()
def measure_models(
    sources: Sequence[Checkpoint | Path],
    examples: Sequence[Example],
    tokenizer_folders: Sequence[Path],
    options: EvalOptions,
    trust_remote_code: bool,
) -> Measurements:
    device = choose_device(options.device)
    with step("Loading"):
        subjects = [
            OnnxSubject(source, folder, trust_remote_code)
            if isinstance(source, Path)
            else CheckpointSubject(source, device, trust_remote_code)
            for source, folder in zip(sources, tokenizer_folders, strict=True)
        ]
    for subject in subjects:
        subject.limits.require_kind(examples)
    if len(subjects) > 1:
        align_tasks(*subjects)
    task = subjects[0].task
    labels = task.read_labels(examples)
    has_score = bool(labels or not task.wanted_labels)
    if not has_score and (len(subjects) == 1 or options.max_drop is not None):
        raise InputError(
            f"The data has no {task.wanted_labels}, so there is no score.",
            "Name the column with --label-column, or give only --baseline to compare two models without labels.",
        )
    sides = _sides(subjects, tokenizer_folders, examples, options.max_length, device, trust_remote_code)
    drift = None
    with step(f"Evaluating on {len(examples)} examples"):
        if len(sides) > 1 and (examples[0].picture or _tokens(sides[0]) == _tokens(sides[1])):
            drift = _run_together(*sides)
        elif len(sides) > 1 and not labels:
            cause = "The two models' tokenizers differ, so they compare only by their scores on labelled data."
            raise InputError(cause, "Give labels, or the model that it was pruned from as the baseline.")
        else:
            if len(sides) > 1:
                log.warning("The two models' tokenizers differ. Each is scored with its own, and there is no drift.")
            for side in sides:
                for batch in side.batches():
                    side.run(batch)
    scores = [task.score(side.predictions, labels) if has_score else {} for side in sides]
    doubt = None
    if len(sides) > 1 and has_score:
        metric, score = next(iter(scores[1].items()))
        if why := task.doubt_about_score(score, sides[1].predictions, labels):
            doubt = f"The baseline's {metric} is {score:.2f}: {why}."
    return Measurements(task, scores, drift, doubt)


def _sides(
    subjects: Sequence[Subject],
    folders: Sequence[Path],
    examples: Sequence[Example],
    max_length: int | None,
    device: torch.device,
    trust_remote_code: bool,
) -> list[_Side]:
    """Both models' texts are cut at one length."""
    positions = min(each.limits.positions for each in subjects)
    token_types = min(each.limits.token_types for each in subjects)
    sides, encoded = [], {}
    for name, subject, folder in zip(("model", "baseline"), subjects, folders, strict=False):
        limits = replace(subject.limits, positions=positions, token_types=token_types)
        encoder = open_encoder(folder, examples, subjects[0].task.layout, limits, max_length, trust_remote_code)
        if (key := (digest(tokenizer_files(folder)), limits)) not in encoded:
            encoded[key] = encoder.encode(examples)
        subject.pad_id = encoder.pad_id
        sides.append(_Side(name, subject, encoder, encoded[key], device))
    return sides


def _tokens(side: _Side) -> list[list[int]]:
    return [feature.ids for feature in side.features]


def _run_together(model: _Side, baseline: _Side) -> dict[str, float]:
    """Returns the drift."""
    distance, distances, matches = model.subject.task.distance, [], []
    for our_batch, their_batch in zip(model.batches(), baseline.batches(), strict=True):
        ours, theirs = model.run(our_batch), baseline.run(their_batch)
        if ours.shape != theirs.shape:
            raise InputError("The two models' outputs differ in shape.", "Give the model's own baseline.")
        distances.append(distance.between(theirs, ours))
        matches.append(ours.argmax(-1) == theirs.argmax(-1))
    return distance.drift(_mean(distances), _mean(matches))


def _mean(parts: list[torch.Tensor]) -> float:
    return torch.cat(parts).double().mean().item()
