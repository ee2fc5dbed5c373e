"""The one measure by which an output is held to its reference."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparsify.core.errors import OUR_FAULT, GateError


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
