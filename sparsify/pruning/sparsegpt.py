"""SparseGPT (Frantar and Alistarh, 2023) for one layer: prune left to right, and let the later columns make up."""

import torch

from sparsify.pruning.masks import top_two
from sparsify.pruning.statistics import with_diagonal

_DAMPING = 0.01  # of the Hessian's mean diagonal
_BLOCK = 128


def inverse_factor(hessian: torch.Tensor, damping: float = _DAMPING) -> torch.Tensor:
    """The upper Cholesky factor of the damped Hessian's inverse."""
    damped = with_diagonal(hessian / hessian.diagonal().mean().clamp_min(1e-30), damping)
    # Factoring the reversed matrix gives that factor's inverse, without inverting the Hessian itself.
    upper = torch.linalg.cholesky(damped.flip(0, 1)).flip(0, 1)
    return torch.linalg.solve_triangular(upper, torch.eye(len(upper), device=upper.device), upper=True)


def sparsegpt(weight: torch.Tensor, factor: torch.Tensor) -> torch.Tensor:
    columns = weight.T.contiguous()
    for start in range(0, len(columns), _BLOCK):
        end = start + _BLOCK
        block, local = columns[start:end], factor[start:end, start:end]
        pivots, errors = local.diagonal()[:, None], torch.zeros_like(block)
        for at in range(len(block)):
            if at % 4 == 0:
                keep = top_two((block[at : at + 4] / pivots[at : at + 4]).abs())
            errors[at] = block[at].masked_fill(keep[at % 4], 0) / pivots[at]
            block[at].masked_fill_(~keep[at % 4], 0)
            block[at + 1 :].addr_(local[at, at + 1 :], errors[at], alpha=-1)
        columns[end:].addmm_(factor[start:end, end:].T, errors, alpha=-1)
    return columns.T
