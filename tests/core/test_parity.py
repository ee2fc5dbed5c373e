import numpy as np
import pytest

from sparsify import GateError
from sparsify.core.parity import require_same_output


def error_of(actual, expected, tolerance=0.2):
    return require_same_output("y", "the reference", np.array(actual, float), np.array(expected), tolerance, "")


def test_values_are_judged_by_the_largest_magnitude():
    assert error_of([1, -10, 5], [0, -10, np.inf]) == 0.1
    with pytest.raises(GateError, match=r"differs by 0\.3 of its range"):
        error_of([3, -10], [0.0, -10.0])


def test_indices_are_judged_by_how_many_differ_less_one():
    assert error_of([900, 1, 2, 3, 4], range(5)) == 0
    assert error_of([900, 900, 2, 3, 4], range(5)) == 0.2
    with pytest.raises(GateError, match=r"differs in 0\.4 of its values"):
        error_of([1, 2, 3, 3, 4], range(5))
