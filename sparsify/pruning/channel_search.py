"""Orders a matrix's columns so that 2:4 keeps more of its magnitude (Pool and Yu, 2021)."""

from itertools import combinations

import torch

_ROUNDS = 24
_MOST_ROWS = 4096
# The 35 ways to part eight columns into two groups. The first is the present one, and so wins ties.
_SPLITS = [
    [0, *mates, *(other for other in range(1, 8) if other not in mates)] for mates in combinations(range(1, 8), 3)
]


def search_order(scores: torch.Tensor, span: int, generator: torch.Generator) -> torch.Tensor:
    """Columns stay within their run of `span`. The order found never keeps less than the present one."""
    present = torch.arange(scores.shape[1])
    if span % 4 or span < 8:
        return present
    sample = torch.randperm(len(scores), generator=generator)[:_MOST_ROWS]
    columns = scores[sample].T.contiguous()
    # Dealing the columns out by strength puts two strong and two weak ones in every group.
    by_strength = scores.sum(0).view(-1, span).argsort(dim=1, descending=True, stable=True) + present[::span, None]
    groups = by_strength.view(-1, 4, span // 4).transpose(1, 2).contiguous()
    splits = torch.tensor(_SPLITS)
    for _ in range(_ROUNDS):
        paired = torch.randperm(span // 4, generator=generator)[: span // 8 * 2]
        eights = groups[:, paired].reshape(-1, 8)
        best = torch.cat([_best_split(columns[part.T]) for part in eights.split(32)])
        groups[:, paired] = eights.gather(1, splits[best]).view(len(groups), -1, 4)
    return max(present, groups.flatten(), key=lambda order: kept_magnitude(scores[:, order]))


def kept_magnitude(scores: torch.Tensor) -> float:
    a, b, c, d = scores.reshape(-1, 4).T
    return _top_two_sum((a + b, a.maximum(b)), (c + d, c.maximum(d))).double().sum().item()


def _best_split(members: torch.Tensor) -> torch.Tensor:
    """`members` is 8 columns x sets of eight x rows."""
    pairs = {(a, b): (members[a] + members[b], members[a].maximum(members[b])) for a, b in combinations(range(8), 2)}
    kept = [
        _top_two_sum(pairs[a, b], pairs[c, d]).sum(1) + _top_two_sum(pairs[e, f], pairs[g, h]).sum(1)
        for a, b, c, d, e, f, g, h in _SPLITS
    ]
    return torch.stack(kept).argmax(0)


def _top_two_sum(left: tuple[torch.Tensor, torch.Tensor], right: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
    """Of four values, given as two pairs' sums and maxima."""
    return left[0].maximum(right[0]).maximum(left[1] + right[1])
