"""Padded batches of sequences of similar length."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from sparsify.data.encoding import Feature


@dataclass(frozen=True)
class Batch:
    features: list[Feature]
    inputs: dict[str, torch.Tensor]
    real: torch.Tensor  # False at padding
    special: torch.Tensor  # True at padding too
    masked: torch.Tensor  # where a masked LM is asked for the token

    def rows(self, activations: torch.Tensor) -> torch.Tensor:
        """A row for each token that is not padding."""
        return activations[self.real]

    def inputs_for(self, names: Sequence[str]) -> dict[str, torch.Tensor]:
        return {name: self.inputs[name] for name in names}


def count_tokens(features: Sequence[Feature]) -> int:
    return sum(len(feature.ids) for feature in features)


def make_batches(features: Sequence[Feature], tokens: int, pad_id: int, device: torch.device) -> list[Batch]:
    """Each batch holds at most `tokens` places, or one sequence. It is made on `device`, and stays there."""
    groups: list[list[Feature]] = [[]]
    for feature in sorted(features, key=lambda feature: len(feature.ids)):
        if groups[-1] and (len(groups[-1]) + 1) * len(feature.ids) > tokens:
            groups.append([])
        groups[-1].append(feature)
    return [_batch(group, pad_id, device) for group in groups if group]


def _batch(features: list[Feature], pad_id: int, device: torch.device) -> Batch:
    width = len(features[-1].ids)

    def padded(rows: list[list[int]], filler: int) -> torch.Tensor:
        return torch.tensor([row + [filler] * (width - len(row)) for row in rows], device=device)

    mask = padded([[1] * len(feature.ids) for feature in features], 0)
    inputs = {
        "input_ids": padded([feature.ids for feature in features], pad_id),
        "attention_mask": mask,
        "token_type_ids": padded([feature.types for feature in features], 0),
    }
    special = padded([feature.special for feature in features], 1)
    masked = padded([[int(place in each.hidden_ids) for place in range(width)] for each in features], 0)
    return Batch(features, inputs, mask.bool(), special.bool(), masked.bool())
