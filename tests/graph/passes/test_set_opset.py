import numpy as np

from tests.support.encoders import (
    X,
    rewritten,
    run,
    single,
)


def test_an_old_softmax_still_runs_over_all_later_axes(tmp_path):
    source, _ = single(tmp_path, lambda b, x: b("Softmax", x), opset=11)
    np.testing.assert_allclose(run(rewritten(source).output, {"x": X}).sum((1, 2)), 1, rtol=1e-5)
