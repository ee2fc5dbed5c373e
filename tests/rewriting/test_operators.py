"""One operator at a time."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

import sparsify
from tests.support.encoders import MS, Builder, assert_close, operators, run

X = np.random.default_rng(0).normal(size=(2, 5, 32)).astype("f")


def single(tmp_path, make, opset=17, rank=3):
    b = Builder(opset)
    return b.save(tmp_path / "x.onnx", make(b, b.input("x", TensorProto.FLOAT, ["batch", "sequence", 32])), rank), b


def rewritten(source, **options):
    return sparsify.rewrite(source, source.with_name("y.onnx"), **{"precision": "fp32"} | options)


def flat(b, x):
    return b("Reshape", x, b.ints(-1, 32))


def heads(b, x):
    return b("Transpose", b("Reshape", x, b.ints(0, 0, 4, 8)), perm=[0, 2, 1, 3])


def kept(b, x):
    return b("Greater", b("MatMul", x, b("Transpose", x, perm=[0, 2, 1])), b.constant(0))


def whole(b, x):
    return b("Cast", b("Mul", x, b.constant(9)), to=TensorProto.INT64)


def as_float(b, x):
    return b("Cast", x, to=TensorProto.FLOAT)


def squeeze_if_single(b, x):
    """What torch's TorchScript exporter makes of `squeeze(-1)`."""
    column = b("MatMul", x, b.random(32, 1))
    is_single = b("Equal", b("Gather", b("Shape", column), b.ints(-1)), b.ints(1))

    def branch(op, *inputs):
        result = onnx.helper.make_tensor_value_info(f"{op}_result", TensorProto.FLOAT, None)
        return onnx.helper.make_graph([onnx.helper.make_node(op, inputs, [result.name])], op, [], [result])

    return b("If", is_single, then_branch=branch("Squeeze", column, b.ints(2)), else_branch=branch("Identity", column))


# The operator that must be gone, the opset, the rank of the output, and the graph.
SPELLED_OUT = {
    "FusedMatMul, a transposed weight": (
        17,
        3,
        lambda b, x: b("FusedMatMul", x, b.random(16, 32), transB=1, alpha=0.3, domain=MS),
    ),
    "FusedMatMul, transA": (17, 3, lambda b, x: b("FusedMatMul", x, x, transA=1, domain=MS)),
    "FusedMatMul, transBatch": (
        17,
        3,
        lambda b, x: b("FusedMatMul", x, x, transBatchA=1, transBatchB=1, transB=1, domain=MS),
    ),
    "FusedGemm": (
        17,
        2,
        lambda b, x: b(
            "FusedGemm",
            flat(b, x),
            b.random(16, 32),
            b.random(16),
            transB=1,
            activation="LeakyRelu",
            activation_alpha=0.3,
            domain=MS,
        ),
    ),
    "QuickGelu": (17, 3, lambda b, x: b("QuickGelu", x, alpha=1.1, domain=MS)),
    "Attention, unequal sizes": (
        17,
        3,
        lambda b, x: b(
            "Attention",
            x,
            b.random(32, 80),
            b.random(80),
            num_heads=2,
            qkv_hidden_sizes=[32, 32, 16],
            scale=0.4,
            domain=MS,
        ),
    ),
    "SkipLayerNormalization, its sum": (
        17,
        3,
        lambda b, x: b("SkipLayerNormalization", x, x, b.random(32), "", b.random(32), outputs=4, domain=MS)[3],
    ),
    "Gelu": (20, 3, lambda b, x: b("Gelu", x)),
    "Gelu, tanh": (20, 3, lambda b, x: b("Gelu", x, approximate="tanh")),
    "Attention, flat": (23, 3, lambda b, x: b("Attention", x, x, x, q_num_heads=4, kv_num_heads=4)),
    "Attention, a boolean mask": (
        23,
        4,
        lambda b, x: b("Attention", *[heads(b, x)] * 3, b("Unsqueeze", kept(b, x), b.ints(1))),
    ),
    "LayerNormalization": (17, 3, lambda b, x: b("LayerNormalization", x, b.random(32), b.random(32), epsilon=0.5)),
    "RMSNormalization": (23, 3, lambda b, x: b("RMSNormalization", x, b.random(32))),
    "HardSwish": (14, 3, lambda b, x: b("HardSwish", x)),
    "Mish": (18, 3, lambda b, x: b("Mish", x)),
    "CastLike": (15, 3, lambda b, x: b("CastLike", whole(b, x), x)),
    "Trilu": (14, 3, lambda b, x: b("Trilu", x, b.constant(-1, np.int64), upper=0)),
    "Mod": (13, 3, lambda b, x: as_float(b, b("Mod", whole(b, x), b.ints(4)))),
    "OneHot": (13, 4, lambda b, x: b("OneHot", whole(b, x), b.constant(5, np.int64), b.constant([0.5, 2]))),
    "Xor": (13, 3, lambda b, x: as_float(b, b("Xor", b("Greater", x, b.constant(0)), b("Less", x, b.constant(1))))),
    "IsInf": (13, 3, lambda b, x: as_float(b, b("IsInf", b("Exp", b("Mul", x, b.constant(99)))))),
    "Dropout": (11, 3, lambda b, x: b("Dropout", x, ratio=0.5)),
    "If": (13, 2, squeeze_if_single),
}


@pytest.mark.parametrize("name", SPELLED_OUT)
def test_it_is_spelled_out_for_tensorrt_8_2(tmp_path, name):
    opset, rank, make = SPELLED_OUT[name]
    source, _ = single(tmp_path, make, opset, rank)
    output = rewritten(source, tensorrt="8.2").output
    assert name.split(",")[0] not in operators(output)
    assert onnx.load(output).opset_import[0].version == 13
    assert_close(run(output, {"x": X}), run(source, {"x": X}), 1e-5)


@pytest.mark.parametrize(
    ("name", "lacks", "has"),
    [("LayerNormalization", "8.5.3", "8.6"), ("Gelu", "9.3", "10.0"), ("Attention, flat", "10.13", "10.14")],
)
def test_a_standard_operator_stays_from_the_version_that_parses_it(tmp_path, name, lacks, has):
    opset, rank, make = SPELLED_OUT[name]
    source, op = single(tmp_path, make, opset, rank)[0], name.split(",")[0]
    assert op not in operators(rewritten(source, tensorrt=lacks).output)
    assert op in operators(rewritten(source, tensorrt=has, force=True).output)


def test_shape_loses_the_bounds_that_old_parsers_ignore(tmp_path):
    source, _ = single(tmp_path, lambda b, x: b("Mul", x, as_float(b, b("Shape", x, start=1, end=2))))
    output = rewritten(source, tensorrt="8.6").output
    assert not any(each.attribute for each in onnx.load(output).graph.node if each.op_type == "Shape")
    assert_close(run(output, {"x": X}), X * 5, 1e-6)


def test_an_old_softmax_still_runs_over_all_later_axes(tmp_path):
    source, _ = single(tmp_path, lambda b, x: b("Softmax", x), opset=11)
    np.testing.assert_allclose(run(rewritten(source).output, {"x": X}).sum((1, 2)), 1, rtol=1e-5)


def test_gemm_fast_gelu_which_has_no_cpu_kernel(tmp_path):
    weight, bias = "w.weight", "w.bias"
    source, b = single(
        tmp_path, lambda b, x: b("GemmFastGelu", x, b.random(32, 16, name=weight), b.random(16, name=bias), domain=MS)
    )
    result = rewritten(source)
    z = X @ b.constants[weight] + b.constants[bias]
    assert_close(run(result.output, {"x": X}), z / 2 * (1 + np.tanh(0.7978845608 * (z + 0.044715 * z**3))), 1e-5)
    assert "does not run on a CPU" in " ".join(result.notes)


def test_multi_head_attention_on_packed_heads(tmp_path):
    def make(b, x):
        packed = b("Reshape", b("MatMul", x, b.random(32, 96, name="w")), b.ints(0, 0, 4, 3, 8))
        return b("MultiHeadAttention", packed, num_heads=4, domain=MS)

    source, b = single(tmp_path, make)
    q, k, v = (X @ b.constants["w"]).reshape(2, 5, 4, 3, 8).transpose(3, 0, 2, 1, 4)
    weights = np.exp(q @ k.swapaxes(-1, -2) / 8**0.5)
    expected = (weights / weights.sum(-1, keepdims=True) @ v).swapaxes(1, 2).reshape(2, 5, 32)
    assert_close(run(rewritten(source).output, {"x": X}), expected, 1e-5)


def test_a_flattened_gemm_becomes_a_3d_matmul_again(tmp_path):
    def make(b, x):
        return b("Reshape", b("Gemm", flat(b, x), b.random(32, 32), b.random(32), transB=1), b("Shape", x))

    source, _ = single(tmp_path, make)
    output = rewritten(source).output
    assert set(operators(output)) - {"Identity"} == {"MatMul", "Add"}
    assert_close(run(output, {"x": X}), run(source, {"x": X}), 1e-5)


def attention(b, x, *rest, **attributes):
    return b("Attention", x, b.random(32, 96), b.random(96), *rest, num_heads=2, domain=MS, name="odd", **attributes)


REFUSED = {
    "sets unidirectional": lambda b, x: attention(b, x, unidirectional=1),
    "sets do_rotary": lambda b, x: attention(b, x, do_rotary=1),
    "decoder's cache": lambda b, x: attention(b, x, "", b.random(2, 1, 2, 3, 16)),
    "mask has 4 axes": lambda b, x: attention(b, x, b.constant(np.ones((1, 1, 9, 9)), np.int32)),
    "weight is not a constant": lambda b, x: b("Attention", x, flat(b, x), num_heads=2, domain=MS, name="odd"),
    "optional output": lambda b, x: b("SkipLayerNormalization", x, x, b.random(32), outputs=2, domain=MS, name="odd")[
        1
    ],
    "not known in the domain": lambda b, x: b("Gelu", b("Mystery", x, domain=MS, name="odd"), domain=MS),
    "quantised operators": lambda b, x: as_float(b, b("DynamicQuantizeLinear", x, outputs=3, name="odd")[0]),
    "only symmetric": lambda b, x: as_float(b, b("QuantizeLinear", x, b.constant(1), b.constant(3, "b"), name="odd")),
    "lacks it. Write for TensorRT 8.5": lambda b, x: as_float(b, b("NonZero", x, name="odd")),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_handled_is_refused_by_node_name(tmp_path, cause):
    source, _ = single(tmp_path, REFUSED[cause])
    with pytest.raises(sparsify.InputError, match=f"the node odd .*{cause}"):
        rewritten(source, tensorrt="8.4")
    assert list(tmp_path.iterdir()) == [source]


def in_true_fp16(path, feeds, without_casts=False):
    """ONNX Runtime computes fp16 in fp32, and so hides an overflow. NumPy does not."""
    model = onnx.load(path)
    if without_casts:  # as TensorRT 8 may run it
        for each in model.graph.node:
            if each.op_type == "Cast":
                each.attribute[0].i = TensorProto.FLOAT16
        for tensor in model.graph.initializer:
            if tensor.data_type == TensorProto.FLOAT:
                tensor.CopyFrom(
                    onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor).astype("e"), tensor.name)
                )
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, feeds)[0].astype("f")


def test_a_spelled_layer_norm_becomes_one_operator(tmp_path):
    source, _ = single(tmp_path, lambda b, x: b.spelled_norm(x, 32), opset=11)
    output = rewritten(source, precision="fp16").output
    assert set(operators(output)) <= {"Cast", "LayerNormalization", "Identity"}
    assert_close(run(output, {"x": 1000 * X}), run(source, {"x": 1000 * X}), 3e-3)


@pytest.mark.parametrize("size", [0, 0.02, 1000])
def test_layer_norm_for_tensorrt_8_5_cannot_overflow_even_if_its_casts_are_ignored(tmp_path, size):
    source, _ = single(tmp_path, lambda b, x: b.spelled_norm(x, 32), opset=11)
    output, feeds = rewritten(source, precision="fp16", tensorrt="8.5").output, {"x": size * X}
    for without_casts in (False, True):
        assert_close(in_true_fp16(output, feeds, without_casts), run(source, feeds), 5e-3)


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
