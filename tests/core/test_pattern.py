from itertools import combinations

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sparsify.core.pattern import judge, magnitude_mask
from tests.support.graphs import dense_weight, sparse_mask, sparse_weight

# Small integers give many ties and zeros, and sum exactly.
weights = arrays(np.float32, st.tuples(st.integers(1, 5), st.sampled_from([4, 8, 16])), elements=st.integers(-3, 3))


@given(weights)
def test_the_mask_keeps_the_pair_with_the_largest_sum_of_magnitudes(weight):
    groups, kept = np.abs(weight).reshape(-1, 4), magnitude_mask(weight).reshape(-1, 4)
    best = np.max([groups[:, list(pair)].sum(1) for pair in combinations(range(4), 2)], axis=0)
    assert (kept.sum(1) == 2).all()
    assert np.array_equal((groups * kept).sum(1), best)


@given(weights)
def test_pruning_twice_changes_nothing(weight):
    once = weight * magnitude_mask(weight)
    assert np.array_equal(once * magnitude_mask(once), once)


@given(weights)
def test_the_judge_agrees_with_counting_on_either_axis(weight):
    expected = all(np.count_nonzero(group) <= 2 for group in weight.reshape(-1, 4))
    assert judge(weight, 1, 0)[0] == judge(weight.T, 0, 1)[0] == expected


def test_of_equal_magnitudes_the_earlier_is_kept():
    assert magnitude_mask(np.array([[1.0, -1.0, 1.0, -1.0]])).tolist() == [[True, True, False, False]]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.int8])
def test_negative_zero_is_zero_in_every_type(dtype):
    assert np.signbit(sparse_weight()[sparse_weight() == 0]).any()
    assert judge(sparse_weight().astype(dtype), 1, 0)[0]
    assert not judge(dense_weight().astype(dtype), 1, 0)[0]


def test_the_wrong_axis_is_named():
    weight = dense_weight()
    is_2_4, reason, code = judge(weight * sparse_mask(weight.T.shape).T, 1, 0)
    assert not is_2_4
    assert (code, reason.startswith("wrong axis")) == ("wrong_axis", True)


def test_one_bad_group_is_located():
    weight = sparse_weight()
    weight[5, 12:16] = [1, 1, 0, 1]
    is_2_4, reason, code = judge(weight, 1, 0)
    assert (is_2_4, code) == (False, "not_2_4")
    assert "1 of 128 groups; the first is group 3 (inputs 12-15) of output 5, with 3" in reason


def test_a_width_that_is_no_multiple_of_four_is_not_2_4():
    assert judge(np.zeros((4, 6)), 1, 0) == (False, "input width 6 is not a multiple of 4", "not_2_4")
