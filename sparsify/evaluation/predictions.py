"""From a model's outputs to what it predicts for each example."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from sparsify.data.batches import Batch
from sparsify.data.encoding import Feature
from sparsify.evaluation.signals import pool
from sparsify.models.task import Task

_LONGEST_ANSWER = 30  # tokens


class Predictions:
    def __init__(self, task: Task) -> None:
        self._task = task
        self.by_row: dict[int, list[Any]] = defaultdict(list)  # an entry for each of the row's sequences

    def add(self, outputs: Mapping[str, torch.Tensor], batch: Batch) -> None:
        for feature, prediction in zip(batch.features, self._predict(outputs, batch), strict=True):
            self.by_row[feature.example.row].append(prediction)

    def _predict(self, outputs: Mapping[str, torch.Tensor], batch: Batch) -> Iterator[Any]:
        task = self._task
        if task.head == "encoder":
            yield from pool(outputs["last_hidden_state"], batch.real, task.pooling or "mean").cpu()
            return
        if task.head == "question-answering":
            for each in zip(batch.features, outputs["start_logits"].cpu(), outputs["end_logits"].cpu(), strict=True):
                yield _best_span(*each)
            return
        for feature, logits in zip(batch.features, outputs["logits"], strict=True):
            if task.head == "masked-lm":
                truth = torch.tensor(list(feature.hidden_ids.values()), dtype=torch.long, device=logits.device)
                yield torch.nn.functional.cross_entropy(logits[list(feature.hidden_ids)], truth, reduction="none").cpu()
            elif task.head == "token-classification":
                yield _word_tags(feature, [task.labels[index] for index in logits.argmax(-1).tolist()])
            elif task.output == "multi-label":
                yield frozenset((logits > 0).nonzero().flatten().tolist())
            else:
                yield logits[0].item() if task.output == "score" else int(logits.argmax())


def _best_span(feature: Feature, starts: torch.Tensor, ends: torch.Tensor) -> tuple[float, str, float]:
    """The best span's score and text, and the score of giving no answer."""
    places = [place for place, side in enumerate(feature.encoding.sequence_ids) if side == 1]
    no_answer = (starts[0] + ends[0]).item()
    if not places or not isinstance(feature.example.text, str):
        return -torch.inf, "", no_answer
    scores = starts[places, None] + ends[None, places]
    allowed = torch.ones_like(scores, dtype=torch.bool).triu().tril(_LONGEST_ANSWER - 1)
    first, last = divmod(int(scores.masked_fill(~allowed, -torch.inf).argmax()), len(places))
    offsets = feature.encoding.offsets
    text = str(feature.example.pair)[offsets[places[first]][0] : offsets[places[last]][1]]
    return scores[first, last].item(), text, no_answer


def _word_tags(feature: Feature, token_tags: list[str]) -> dict[int, str]:
    """A word takes the tag of its first token."""
    tags: dict[int, str] = {}
    for word, tag in zip(feature.encoding.word_ids, token_tags, strict=False):
        if word is not None:
            tags.setdefault(word, tag)
    return tags
