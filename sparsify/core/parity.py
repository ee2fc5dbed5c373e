"""The one measure by which an output is held to its reference."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparsify.core.errors import OUR_FAULT, GateError
from sparsify.core.precision import FP16, Precision


@dataclass(frozen=True)
class Parity:
    error: float
    tolerance: float
    shapes: list[tuple[int, ...]]


class OutputPair(NamedTuple):
    actual: np.ndarray
    expected: np.ndarray
    compared: np.ndarray | bool  # over the leading axes. The rest need only be finite where `expected` is


def require_close(output: str, reference: str, batches: Iterable[OutputPair], tolerance: float, fix: str) -> float:
    """The largest error, as a share of the largest expected magnitude. `output` opens each message."""
    largest_error = largest_value = 0.0
    for actual, expected, compared in batches:
        if actual.shape != expected.shape:
            raise GateError(f"{output} has the shape {actual.shape}, not {expected.shape}.", OUR_FAULT)
        finite = np.isfinite(expected)
        if not np.isfinite(actual)[finite].all():
            raise GateError(f"{output} is not finite.", fix)
        judged = finite & np.expand_dims(compared, tuple(range(np.ndim(compared), expected.ndim)))
        wanted = expected[judged].astype(np.float64)
        largest_error = max(largest_error, float(np.abs(actual[judged] - wanted).max(initial=0)))
        largest_value = max(largest_value, float(np.abs(wanted).max(initial=0)))
    if (error := largest_error / (largest_value or 1.0)) > tolerance:
        raise GateError(
            f"{output} differs by {error:.2g} of its range from {reference}; the limit is {tolerance}.", fix
        )
    return error


def require_same_output(
    output: str, reference: str, actual: np.ndarray, expected: np.ndarray, tolerance: float, fix: str
) -> float:
    """As `require_close`, for an output that may hold indices: then the error is the share of them that differ."""
    if expected.dtype.kind not in "iub":
        return require_close(output, reference, [OutputPair(actual, expected, True)], tolerance, fix)
    # An index can flip between near ties, and then by any amount. One flip is always allowed.
    flipped = max(0, int(np.count_nonzero(actual != expected)) - 1)
    if (error := flipped / max(expected.size, 1)) > tolerance:
        raise GateError(
            f"{output} differs in {error:.2g} of its values from {reference}; the limit is {tolerance}.", fix
        )
    return error


def engine_tolerance(precisions: Iterable[Precision]) -> float:
    """That of the narrowest. A graph with no Linear does not tell its precision."""
    return max((each.engine_tolerance for each in precisions), default=FP16.engine_tolerance)
