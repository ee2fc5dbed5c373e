from tests.support.encoders import X, assert_close, operators, rewritten, run, single


def test_a_spelled_layer_norm_becomes_one_operator(tmp_path):
    source, _ = single(tmp_path, lambda b, x: b.spelled_norm(x, 32), opset=11)
    output = rewritten(source, precision="fp16").output
    assert set(operators(output)) <= {"Cast", "LayerNormalization", "Identity"}
    assert_close(run(output, {"x": 1000 * X}), run(source, {"x": 1000 * X}), 3e-3)
