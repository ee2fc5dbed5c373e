"""The texts that pruning learns from: a seeded sample, with a slice held out to judge recovery."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch

from sparsify.core.errors import InputError
from sparsify.core.progress import log
from sparsify.data.batches import Batch, count_tokens, make_batches
from sparsify.data.encoding import Feature, TextEncoder
from sparsify.data.examples import BUILTIN, Example, as_single_texts
from sparsify.pruning.options import Options

CALIBRATION_TOKENS = 65_536
_PROBE_TOKENS = 6144
_HELD_OUT_TOKENS = 8192
_TRAINING_TOKENS = 2_000_000
_FEW_TOKENS = 8192
BATCH_TOKENS = 1024


@dataclass(frozen=True)
class DataUsed:
    source: str
    examples: int
    tokens: int
    held_out_tokens: int


@dataclass(frozen=True)
class Corpus:
    calibration: list[Batch]
    probe: list[Batch]  # a small part of the calibration texts, for the passes that go backward
    training: list[Batch]
    held_out: list[Batch]
    used: DataUsed


def make_corpus(examples: Sequence[Example], encoder: TextEncoder, options: Options, device: torch.device) -> Corpus:
    if options.data == BUILTIN and encoder.task.head != "question-answering":
        examples = as_single_texts(examples)
    sample = random.Random(options.seed).sample(examples, min(len(examples), options.samples or len(examples)))
    budget = None if options.samples else _TRAINING_TOKENS if options.recover else CALIBRATION_TOKENS
    features = encoder.encode(sample, budget)
    training, held_out = _hold_out(features) if options.recover else (features, [])
    calibration = training if options.samples else _first(training, CALIBRATION_TOKENS)
    used = DataUsed(
        str(options.data),
        len({feature.example.row for feature in calibration}),
        count_tokens(calibration),
        count_tokens(held_out),
    )
    if used.tokens < _FEW_TOKENS:
        log.warning(
            "There are only %d texts, of %d tokens. With so few samples, expect less accuracy; %d tokens are enough.",
            *(used.examples, used.tokens, CALIBRATION_TOKENS),
        )
    if encoder.task.head == "question-answering" and sample[0].pair is None:
        log.warning("This model answers questions. Data with `question` and `context` columns would suit it better.")

    def batches(part: list[Feature], tokens: int = BATCH_TOKENS) -> list[Batch]:
        return make_batches(part, tokens, encoder.tokenizer.pad_token_id or 0, device)

    return Corpus(
        batches(calibration, 2 * BATCH_TOKENS),
        batches(_first(calibration, _PROBE_TOKENS)),
        batches(training if options.recover else []),
        batches(held_out),
        used,
    )


def _first(features: list[Feature], tokens: int) -> list[Feature]:
    totals = accumulate(len(feature.ids) for feature in features)
    return features[: 1 + sum(total < tokens for total in totals)]


def _hold_out(features: list[Feature]) -> tuple[list[Feature], list[Feature]]:
    """A tenth of the tokens. Questions on one context stay together, or the slice would not be new text."""

    def subject(feature: Feature) -> object:
        return feature.example.pair or feature.example.text

    groups: dict[object, list[Feature]] = defaultdict(list)
    for feature in features:
        groups[subject(feature)].append(feature)
    if len(groups) < 2:
        raise InputError("--recover needs two different texts or more, to hold one out.", "Give more data.")
    wanted = min(_HELD_OUT_TOKENS, count_tokens(features) // 10)
    held_out = groups.popitem()[1]
    while count_tokens(held_out) < wanted and len(groups) > 1:
        held_out += groups.popitem()[1]
    return [feature for feature in features if subject(feature) in groups], held_out
