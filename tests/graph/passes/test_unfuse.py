import numpy as np
import onnx
import pytest
from onnx import TensorProto

import sparsify
from tests.support.encoders import (
    MS,
    X,
    as_float,
    assert_close,
    flat,
    operators,
    rewritten,
    run,
    single,
)


def heads(b, x):
    return b("Transpose", b("Reshape", x, b.ints(0, 0, 4, 8)), perm=[0, 2, 1, 3])


def kept(b, x):
    return b("Greater", b("MatMul", x, b("Transpose", x, perm=[0, 2, 1])), b.constant(0))


def whole(b, x):
    return b("Cast", b("Mul", x, b.constant(9)), to=TensorProto.INT64)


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


def test_an_operator_with_no_definition_at_its_opset_is_refused(tmp_path):
    source, _ = single(tmp_path, lambda b, x: b("Shrink", x, name="odd"), opset=13)
    with pytest.raises(sparsify.InputError, match=r"the node odd .*Write for TensorRT 8\.4"):
        rewritten(source, tensorrt="8.2")


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_handled_is_refused_by_node_name(tmp_path, cause):
    source, _ = single(tmp_path, REFUSED[cause])
    with pytest.raises(sparsify.InputError, match=f"the node odd .*{cause}"):
        rewritten(source, tensorrt="8.4")
    assert list(tmp_path.iterdir()) == [source]
