"""ASP's mask patterns, for the weights of Linears and convolutions."""

from collections.abc import Callable

import torch

from sparsify.core.errors import require_choice
from sparsify.pruning.masks import mask_1d, mask_2d_best, mask_2d_greedy

MaskCalculator = Callable[[torch.Tensor], torch.Tensor]

_PATTERNS = {"m4n2_1d": mask_1d, "m4n2_2d_best": mask_2d_best, "m4n2_2d_greedy": mask_2d_greedy}


def calculator_for(pattern: str) -> MaskCalculator:
    require_choice("mask pattern", pattern, _PATTERNS)

    def calculate(weight: torch.Tensor) -> torch.Tensor:
        # A convolution is one outputs-by-inputs matrix for each place in its kernel.
        matrices = weight.detach().abs().movedim((0, 1), (-2, -1))
        mask = _PATTERNS[pattern](matrices.reshape(-1, weight.shape[1]))
        return mask.reshape(matrices.shape).movedim((-2, -1), (0, 1))

    return calculate
