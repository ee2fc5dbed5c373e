"""The 2:4 pattern: at most two non-zeros in each four weights along the reduction axis."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from sparsify.core.layers import PatternCode

_HALVES = ("float16", "bfloat16")


class Judgement(NamedTuple):
    """In the order of `Linear`'s fields."""

    is_2_4: bool
    reason: str
    reason_code: PatternCode


def magnitude_mask(weight: np.ndarray, axis: int = -1) -> np.ndarray:
    """ASP's `m4n2_1d`: True for the two largest magnitudes in each four along `axis`.

    Of equal magnitudes, the earlier is kept.
    """
    axis %= weight.ndim
    if weight.shape[axis] % 4:
        raise ValueError(f"Axis {axis} has {weight.shape[axis]} elements, not a multiple of 4")
    members = np.moveaxis(weight.reshape(*weight.shape[:axis], -1, 4, *weight.shape[axis + 1 :]), axis + 1, 0)
    magnitudes = _magnitudes(members)
    # Six comparisons rank a group, several times faster than a sort.
    beaten_by = np.zeros(magnitudes.shape, np.uint8)
    for earlier, later in combinations(range(4), 2):
        later_wins = magnitudes[later] > magnitudes[earlier]
        beaten_by[earlier] += later_wins
        beaten_by[later] += ~later_wins
    return np.stack(list(beaten_by < 2), axis=axis + 1).reshape(weight.shape)


def judge(weight: np.ndarray, reduction_axis: int, output_axis: int) -> Judgement:
    """Whether `weight` is 2:4, and why."""
    axis = reduction_axis % weight.ndim
    if weight.shape[axis] % 4:
        return Judgement(False, f"input width {weight.shape[axis]} is not a multiple of 4", "not_2_4")
    nonzero = _nonzero(weight)
    counts = _group_counts(nonzero, axis)
    overfull = counts > 2
    total = np.count_nonzero(overfull)
    if not counts.any():
        return Judgement(True, "every weight is zero", "all_zero")
    if not total:
        return Judgement(True, "2:4 along the reduction axis", "2_4")
    across = output_axis % weight.ndim
    if weight.shape[across] % 4 == 0 and _group_counts(nonzero, across).max() <= 2:
        reason = "wrong axis: 2:4 along the output axis, but TensorRT needs it along the reduction axis"
        return Judgement(False, reason, "wrong_axis")
    if total == counts.size:
        return Judgement(False, "dense: every group of four has more than 2 non-zeros", "not_2_4")
    first = np.unravel_index(np.argmax(overfull), overfull.shape)
    group = int(first[axis])
    reason = (
        f"more than 2 non-zeros in {total} of {counts.size} groups; the first is group {group} "
        f"(inputs {4 * group}-{4 * group + 3}) of output {first[across]}, with {counts[first]}"
    )
    return Judgement(False, reason, "not_2_4")


def _magnitudes(weight: np.ndarray) -> np.ndarray:
    if weight.dtype.name in _HALVES:
        # NumPy compares 16-bit floats one at a time. Without the sign bit, their bits are in the same order.
        return np.bitwise_and(weight.view(np.uint16), 0x7FFF, order="C")
    return np.abs(weight.astype(np.int16) if weight.dtype == np.int8 else weight, order="C")


def _nonzero(weight: np.ndarray) -> np.ndarray:
    return (weight.view(np.uint16) & 0x7FFF if weight.dtype.name in _HALVES else weight) != 0


def _group_counts(nonzero: np.ndarray, axis: int) -> np.ndarray:
    ones = nonzero.view(np.uint8)
    a, b, c, d = (ones[(slice(None),) * axis + (slice(start, None, 4),)] for start in range(4))
    return a + b + c + d
