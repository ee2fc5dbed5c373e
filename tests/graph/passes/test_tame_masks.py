import numpy as np
import pytest
from onnx import TensorProto

from tests.support.encoders import (
    X,
    as_float,
    in_true_fp16,
    rewritten,
    single,
)


@pytest.mark.parametrize("masked", [-1e12, np.finfo("f").min, -np.inf])
@pytest.mark.parametrize("by_where", [False, True])
def test_a_huge_mask_constant_gives_finite_fp16_even_for_a_row_of_padding(tmp_path, masked, by_where):
    def make(b, x):
        scores = b("MatMul", x, b("Transpose", x, perm=[0, 2, 1]))
        mask = b("Unsqueeze", b.input("mask", TensorProto.INT64, ["batch", "sequence"]), b.ints(1))
        if by_where:
            scores = b("Where", b("Equal", mask, b.ints(0)), b.constant(masked), scores)
        else:
            scores = b("Add", scores, b("Mul", b("Sub", b.constant(1), as_float(b, mask)), b.constant(masked)))
        return b("MatMul", b("Softmax", scores, axis=-1), x)

    output = rewritten(single(tmp_path, make)[0], precision="fp16").output
    y = in_true_fp16(output, {"x": X, "mask": np.array([[1, 0, 0, 0, 0], [0] * 5])})
    assert np.isfinite(y).all()
    np.testing.assert_allclose(y[0], X[0, [0] * 5], atol=2e-3)
