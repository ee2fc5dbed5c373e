"""ASP's `m4n2_1d`: in each four inputs of a row, keep the two weights of largest magnitude."""

from collections.abc import Mapping

import torch

from sparsify.core.pattern import magnitude_mask


def prune_by_magnitude(weights: Mapping[str, torch.Tensor]) -> None:
    for weight in weights.values():
        weight.masked_fill_(torch.from_numpy(~magnitude_mask(weight.numpy())), 0)
