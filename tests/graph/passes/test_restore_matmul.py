from tests.support.encoders import X, assert_close, flat, operators, rewritten, run, single


def test_a_flattened_gemm_becomes_a_3d_matmul_again(tmp_path):
    def make(b, x):
        return b("Reshape", b("Gemm", flat(b, x), b.random(32, 32), b.random(32), transB=1), b("Shape", x))

    source, _ = single(tmp_path, make)
    output = rewritten(source).output
    assert set(operators(output)) - {"Identity"} == {"MatMul", "Add"}
    assert_close(run(output, {"x": X}), run(source, {"x": X}), 1e-5)
