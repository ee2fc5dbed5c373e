"""Runs a model, and perhaps its baseline, over examples."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from sparsify.core.digests import digest
from sparsify.core.errors import GateError, InputError
from sparsify.core.progress import log, step
from sparsify.data.batches import Batch, make_batches
from sparsify.data.encoding import text_encoder
from sparsify.data.examples import Example
from sparsify.evaluation.options import EvalOptions
from sparsify.evaluation.subjects import CheckpointSubject, OnnxSubject, Subject, align_tasks
from sparsify.models.checkpoint import Checkpoint
from sparsify.models.files import tokenizer_files
from sparsify.models.loading import choose_device
from sparsify.models.tasks import Task
from sparsify.models.tokenizer import load_tokenizer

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
    tokenizer: Any
    batches: list[Batch] = field(default_factory=list)
    predictions: dict[int, list[Any]] = field(default_factory=lambda: defaultdict(list))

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
    device, sides = choose_device(options.device), []
    with step("Loading"):
        for name, source, folder in zip(("model", "baseline"), sources, tokenizer_folders, strict=False):
            tokenizer = load_tokenizer(folder, trust_remote_code, words=isinstance(examples[0].text, tuple))
            subject: Subject
            if isinstance(source, Path):
                subject = OnnxSubject(source, folder, tokenizer.vocab_size, tokenizer.pad_token_id or 0)
            else:
                subject = CheckpointSubject(source, device, trust_remote_code)
            sides.append(_Side(name, subject, tokenizer))
    if len(sides) > 1:
        align_tasks(sides[0].subject, sides[1].subject)
    task = sides[0].subject.task
    labels = task.read_labels(examples)
    has_score = bool(labels or not task.wanted_labels)
    if not has_score and (len(sides) == 1 or options.max_drop is not None):
        raise InputError(
            f"The data has no {task.wanted_labels}, so there is no score.",
            "Name the column with --label-column, or give only --baseline to compare two models without labels.",
        )
    encodings = {
        (digest(tokenizer_files(x)), y.subject.limits.vocabulary) for x, y in zip(tokenizer_folders, sides, strict=True)
    }
    for side in sides:
        shared = len(encodings) == 1 and sides[0].batches
        side.batches = shared or _batches(side, sides, examples, options.max_length, device)
    drift = None
    with step(f"Evaluating on {len(examples)} examples"):
        if len(sides) > 1 and _tokens(sides[0]) == _tokens(sides[1]):
            drift = _run_together(*sides)
        elif len(sides) > 1 and not labels:
            cause = "The two models' tokenizers differ, so they compare only by their scores on labelled data."
            raise InputError(cause, "Give labels, or the model that it was pruned from as the baseline.")
        else:
            if len(sides) > 1:
                log.warning("The two models' tokenizers differ. Each is scored with its own, and there is no drift.")
            for side in sides:
                for batch in side.batches:
                    side.run(batch)
    scores = [task.score(side.predictions, labels) if has_score else {} for side in sides]
    doubt = None
    if len(sides) > 1 and has_score:
        metric, score = next(iter(scores[1].items()))
        if why := task.doubt_about_score(score, sides[1].predictions, labels):
            doubt = f"The baseline's {metric} is {score:.2f}: {why}."
    return Measurements(task, scores, drift, doubt)


def _batches(
    side: _Side, sides: Sequence[_Side], examples: Sequence[Example], max_length: int | None, device: torch.device
) -> list[Batch]:
    """Both models' texts are cut at one length."""
    limits = [each.subject.limits for each in sides]
    encoder = text_encoder(
        side.tokenizer,
        sides[0].subject.task.layout,
        positions=min(each.positions for each in limits),
        vocabulary=side.subject.limits.vocabulary,
        token_types=min(each.token_types for each in limits),
        max_length=max_length,
    )
    return make_batches(encoder.encode(examples), _BATCH_TOKENS, side.tokenizer.pad_token_id or 0, device)


def _tokens(side: _Side) -> list[list[int]]:
    return [feature.ids for batch in side.batches for feature in batch.features]


def _run_together(model: _Side, baseline: _Side) -> dict[str, float]:
    """Returns the drift."""
    distance, distances, matches = model.subject.task.distance, [], []
    for our_batch, their_batch in zip(model.batches, baseline.batches, strict=True):
        ours, theirs = model.run(our_batch), baseline.run(their_batch)
        if ours.shape != theirs.shape:
            raise InputError("The two models' outputs differ in shape.", "Give the model's own baseline.")
        distances.append(distance.between(theirs, ours))
        matches.append(ours.argmax(-1) == theirs.argmax(-1))
    return distance.drift(_mean(distances), _mean(matches))


def _mean(parts: list[torch.Tensor]) -> float:
    return torch.cat(parts).double().mean().item()
