"""Each task's score. All but the masked-LM loss run from 0 to 100."""

import re
import string
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch

from sparsify.core.errors import InputError
from sparsify.core.progress import log
from sparsify.models.task import Task

_PREFIXED = re.compile(r"^[BIESLU][-_]")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def score(task: Task, predictions: Mapping[int, list[Any]], labels: Mapping[int, Any]) -> dict[str, float]:
    """The headline metric comes first. Empty without labels."""
    if task.head == "masked-lm":
        return {"masked_lm_loss": torch.cat([row[0] for row in predictions.values()]).mean().item()}
    if not labels:
        return {}
    truth, given = list(labels.values()), [predictions[row] for row in labels]
    if task.head == "question-answering":
        return _squad(given, truth)
    if task.head == "encoder":
        return {"spearman": spearman([torch.cosine_similarity(a, b, dim=0).item() for a, b in given], truth)}
    if task.head == "token-classification":
        tags = [[row[0].get(word, "O") for word in range(len(gold))] for row, gold in zip(given, truth, strict=True)]
        if any(_PREFIXED.match(label) for label in task.labels):
            return entity_scores(_of_labelled_kinds(tags, truth), truth)
        # Parts of speech, or labels without names: nothing says which words are entities.
        pairs = (pair for row in zip(tags, truth, strict=True) for pair in zip(*row, strict=True))
        return {"word_accuracy": 100 * fmean(ours == gold for ours, gold in pairs)}
    if task.output == "score":
        return {"spearman": spearman([row[0] for row in given], truth)}
    return {"accuracy": 100 * fmean(row[0] == gold for row, gold in zip(given, truth, strict=True))}


def spearman(first: Sequence[float], second: Sequence[float]) -> float:
    if len(set(second)) < 2:
        raise InputError("All scores in the data are equal, so they have no ranking.", "Give rows that differ.")
    return 100 * float(np.corrcoef(_ranks(first), _ranks(second))[0, 1]) if len(set(first)) > 1 else 0.0


def _ranks(values: Sequence[float]) -> np.ndarray:
    """Equal values share their mean rank."""
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[place]


def _squad(windows: list[list[tuple[float, str, float]]], truth: list[list[str]]) -> dict[str, float]:
    may_abstain = not all(truth)  # SQuAD 2
    pairs = []
    for spans, answers in zip(windows, truth, strict=True):
        best, text, _ = max(spans)
        abstains = may_abstain and min(no_answer for _, _, no_answer in spans) > best
        pairs.append(answer_scores("" if abstains else text, answers or [""]))
    return {"f1": 100 * fmean(f1 for f1, _ in pairs), "exact_match": 100 * fmean(exact for _, exact in pairs)}


def answer_scores(prediction: str, answers: Sequence[str]) -> tuple[float, bool]:
    """SQuAD's word F1 and exact match, against the closest answer."""
    given, golds = _words(prediction), [_words(answer) for answer in answers]
    overlaps = [(Counter(given) & Counter(gold)).total() / (len(given) + len(gold) or 1) for gold in golds]
    return (1.0, True) if given in golds else (2 * max(overlaps), False)


def _words(answer: str) -> list[str]:
    return re.sub(r"\b(a|an|the)\b", " ", answer.lower().translate(_NO_PUNCTUATION)).split()


def _of_labelled_kinds(predicted: list[list[str]], truth: Sequence[Sequence[str]]) -> list[list[str]]:
    """A type that the data never labels, such as CoNLL's MISC elsewhere, cannot be judged right or wrong."""
    given, labelled = ({kind for tags in side for _, _, kind in _entities(tags)} for side in (predicted, truth))
    if not (unjudged := given - labelled) or not labelled:
        return predicted
    log.warning("The data labels no %s entity, so such predictions are not scored.", " or ".join(sorted(unjudged)))
    return [["O" if _PREFIXED.sub("", tag, count=1) in unjudged else tag for tag in tags] for tags in predicted]


def entity_scores(predicted: Sequence[Sequence[str]], truth: Sequence[Sequence[str]]) -> dict[str, float]:
    """CoNLL's: an entity counts if its span and type are both right."""
    found, real = (
        {(row, *span) for row, tags in enumerate(side) for span in _entities(tags)} for side in (predicted, truth)
    )
    right = 100 * len(found & real)
    return {
        "entity_f1": 2 * right / (len(found) + len(real) or 1),
        "precision": right / (len(found) or 1),
        "recall": right / (len(real) or 1),
    }


def _entities(tags: Sequence[str]) -> list[tuple[int, int, str]]:
    """Reads IOB, IOBES and BILOU. A tag without a prefix covers one word."""
    spans: list[tuple[int, int, str]] = []
    open_kind = None
    for place, tag in enumerate(tags):
        prefix, kind = (tag[0], tag[2:]) if _PREFIXED.match(tag) else ("S", tag)
        if prefix in "IEL" and kind == open_kind:
            spans[-1] = spans[-1][0], place, kind
        elif tag != "O":
            spans.append((place, place, kind))
        open_kind = kind if prefix in "BI" else None
    return spans
