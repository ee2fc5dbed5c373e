from tests.support.encoders import X, assert_close, in_true_fp16, rewritten, run, single


def test_a_norm_that_is_not_recognised_stays_in_fp32_and_says_so(tmp_path):
    def make(b, x):
        return b("Div", x, b("Sqrt", b.with_axes("ReduceMean", b("Mul", x, x, name="square"), [-1])))

    source, _ = single(tmp_path, make)
    result = rewritten(source, precision="fp16")
    assert (result.declined[0].name, "overflow" in result.declined[0].reason) == ("square", True)
    assert_close(in_true_fp16(result.output, {"x": 1000 * X}), run(source, {"x": 1000 * X}), 3e-3)


def test_values_past_fp16_stay_in_fp32(tmp_path):
    source, _ = single(tmp_path, lambda b, x: b("Tanh", b("MatMul", x, b.random(32, 16, spread=1e4), name="huge")))
    result = rewritten(source, precision="fp16")
    assert "huge" in [each.name for each in result.declined]
    assert_close(in_true_fp16(result.output, {"x": X}), run(source, {"x": X}), 1e-3)
