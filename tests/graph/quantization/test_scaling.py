import numpy as np

from sparsify.graph.quantization.ranges import ChannelRange
from sparsify.graph.quantization.scaling import scale_input
from tests.support.graphs import INPUTS, sparse_weight


def test_only_an_input_with_outliers_is_smoothed():
    matrix, ones = sparse_weight(), np.ones(INPUTS)
    products = [(matrix, ChannelRange(ones[:16], 0 * ones[:16], np.square(matrix).sum(1)))]
    even = scale_input(ChannelRange(4 * ones, 0 * ones, ones), products)
    spiky = scale_input(ChannelRange(np.r_[200, 4 * ones[1:]], 0 * ones, ones), products)
    assert even.factors is None
    assert spiky.factors.argmax() == 0
    assert spiky.noise < 0.1 < 200 / 127 / 12**0.5
