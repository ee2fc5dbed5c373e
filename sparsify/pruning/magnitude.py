"""ASP's `m4n2_1d`: in each four inputs of a row, keep the two weights of largest magnitude."""

from collections.abc import Mapping

import numpy as np
import torch

from sparsify.core.pattern import magnitude_mask


def prune_by_magnitude(weights: Mapping[str, torch.Tensor]) -> None:
    """Prune fp32 weights in place."""
    for weight in weights.values():
        values = weight.numpy()
        # Multiplying the bits is several times faster than a masked fill, and leaves no negative zero.
        bits = values.view(np.int32)
        bits *= magnitude_mask(values)
