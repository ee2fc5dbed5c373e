"""Makes new texts of few, by swapping words for their neighbours in the model's embeddings.

The dense model answers any text, so a copy need not keep its meaning. It only has to look like the data.
"""

import random
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import cycle

import torch

from sparsify.data.batches import Feature

_COMMON = 100  # the most frequent tokens carry the grammar, and stay
_NEIGHBOURS = 32
_SWAPPED_SHARE = 0.5


def reworded(
    features: Sequence[Feature], embeddings: torch.Tensor, special_ids: Collection[int], seed: int
) -> Iterator[Feature]:
    """Copies of the features, round after round, without end."""
    counts = Counter(token for feature in features for token in feature.ids if token not in special_ids)
    rare = [token for token, _ in counts.most_common()[min(_COMMON, len(counts) // 2) :]]
    neighbours = _neighbours(rare, embeddings, special_ids)
    generator = random.Random(seed)
    for feature in cycle(features):
        # One substitute for each word throughout a sequence, so that a question still matches its context.
        swaps = {
            token: generator.choice(neighbours[token])
            for token in dict.fromkeys(feature.ids)
            if token in neighbours and generator.random() < _SWAPPED_SHARE
        }
        yield replace(feature, ids=[swaps.get(token, token) for token in feature.ids])


def _neighbours(tokens: list[int], embeddings: torch.Tensor, special_ids: Collection[int]) -> dict[int, list[int]]:
    directions = torch.nn.functional.normalize(embeddings - embeddings.mean(0), dim=1)
    found = []
    for part in torch.tensor(tokens, dtype=torch.long, device=embeddings.device).split(256):
        closeness = torch.nn.functional.linear(directions[part], directions)
        closeness[:, [token for token in special_ids if token < len(directions)]] = -torch.inf
        found += closeness.topk(min(_NEIGHBOURS + 1, len(directions) // 2)).indices[:, 1:].tolist()
    return dict(zip(tokens, found, strict=True))
