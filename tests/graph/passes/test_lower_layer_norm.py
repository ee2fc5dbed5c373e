import pytest

from tests.support.encoders import X, assert_close, in_true_fp16, rewritten, run, single


@pytest.mark.parametrize("size", [0, 0.02, 1000])
def test_layer_norm_for_tensorrt_8_5_cannot_overflow_even_if_its_casts_are_ignored(tmp_path, size):
    source, _ = single(tmp_path, lambda b, x: b.spelled_norm(x, 32), opset=11)
    output, feeds = rewritten(source, precision="fp16", tensorrt="8.5").output, {"x": size * X}
    for without_casts in (False, True):
        assert_close(in_true_fp16(output, feeds, without_casts), run(source, feeds), 5e-3)
