"""ASP's `m4n2_1d`: in each four inputs of a row, keep the two weights of largest magnitude."""

from collections.abc import Iterable

import numpy as np
import torch

from sparsify.core.pattern import magnitude_mask
from sparsify.pruning.masks import mask_1d


def prune_by_magnitude(weights: Iterable[torch.Tensor]) -> None:
    """Prune fp32 weights in place."""
    for weight in weights:
        if not weight.is_cpu:
            weight.masked_fill_(~mask_1d(weight.abs()), 0)
            continue
        values = weight.numpy()
        # Multiplying the bits is several times faster than a masked fill, and leaves no negative zero.
        bits = values.view(np.int32)
        bits *= magnitude_mask(values)
