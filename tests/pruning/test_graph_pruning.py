import numpy as np
import onnx
import pytest
from foreign_graphs import export_by_script
from onnx import TensorProto, numpy_helper

import sparsify
from tests.support.encoders import EncoderSpec, run, save_encoder
from tests.support.graphs import INPUTS, dense_weight, node, save_matmul, save_model
from tests.support.models import tiny_model

WEIGHT = dense_weight()
IDENTITY = np.eye(INPUTS, dtype="f")


def largest_two(weight):
    groups = weight.reshape(len(weight), -1, 4)
    return np.where(np.argsort(np.argsort(-np.abs(groups), kind="stable")) < 2, groups, 0).reshape(weight.shape)


def matmul(*nodes):
    return [*nodes, node("MatMul", ["x", "w"])]


# Each computes x @ WEIGHT.T.
FORMS = {
    "MatMul": (matmul(), {"w": WEIGHT.T}),
    "Gemm": ([node("Gemm", ["x", "w"])], {"w": WEIGHT.T}),
    "Gemm, transB": ([node("Gemm", ["x", "w"], transB=1)], {"w": WEIGHT}),
    "on the left": ([node("Gemm", ["w", "x"], "t", transB=1), node("Transpose", ["t"])], {"w": WEIGHT}),
    "Transpose and Cast": (
        matmul(node("Transpose", ["s"], "t"), node("Cast", ["t"], "w", to=TensorProto.FLOAT)),
        {"s": WEIGHT.astype("d")},
    ),
    "a Constant node": (matmul(node("Constant", [], "w", value=numpy_helper.from_array(WEIGHT.T))), {}),
    "Reshape": (matmul(node("Reshape", ["s", "to"], "w")), {"s": WEIGHT.T.ravel(), "to": [INPUTS, -1]}),
    "a sum": (matmul(node("Add", ["a", "b"], "w")), {"a": WEIGHT.T / 2, "b": WEIGHT.T / 2}),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_largest_two_stay_along_the_reduction_axis(tmp_path, form):
    source = save_model(tmp_path / "x.onnx", *FORMS[form], shape=("rows", INPUTS))
    output = sparsify.prune(source, tmp_path / "y.onnx").output
    onnx.checker.check_model(output, full_check=True)
    assert np.array_equal(run(output, {"x": IDENTITY}).T, largest_two(WEIGHT))
    assert sparsify.check(output).ok


def test_int8_and_fp16_weights_keep_their_types(tmp_path):
    levels = np.r_[[-128, 1, 2, 3], np.arange(508) % 120].reshape(WEIGHT.shape)
    nodes = matmul(node("DequantizeLinear", ["q", "s"], "w"))
    int8 = save_model(tmp_path / "q.onnx", nodes, {"q": levels.T.astype("b"), "s": np.float32(1)})
    for source, weight in ((int8, levels), (save_matmul(tmp_path / "h.onnx", WEIGHT), WEIGHT.astype("e"))):
        output = sparsify.prune(source, tmp_path / "y.onnx", force=True).output
        before, after = (numpy_helper.to_array(onnx.load(path).graph.initializer[0]) for path in (source, output))
        assert (after.dtype, after.T.tolist()) == (before.dtype, largest_two(weight).tolist())


def test_nothing_but_the_weights_changes_even_in_a_fused_graph(cli, tmp_path):
    source = save_encoder(tmp_path / "x.onnx", EncoderSpec())
    result = cli("prune", source, "-o", tmp_path / "y.onnx", "--json").json
    assert [layer["shape"] for layer in result["layers"][:4]] == [[96, 32], [32, 32], [64, 32], [32, 64]]
    before, after = onnx.load(source), onnx.load(tmp_path / "y.onnx")
    changed = [(a, b) for a, b in zip(before.graph.initializer, after.graph.initializer, strict=True) if a != b]
    assert len(changed) == 8
    for old, new in changed:
        assert np.array_equal(numpy_helper.to_array(new).T, largest_two(numpy_helper.to_array(old).T))
        new.CopyFrom(old)
    assert before == after


def test_the_head_and_the_pooler_stay_dense_and_one_of_a_merged_three_can(tmp_path):
    plain = export_by_script(tiny_model(head="classification"), tmp_path / "plain.onnx", opset=17)
    source = sparsify.rewrite(plain, tmp_path / "x.onnx", layout="conv").output
    result = sparsify.prune(source, tmp_path / "y.onnx", exclude="layer.0.*.key")
    dense = {"model.bert.encoder.layer.0.attention.self.key", "model.bert.pooler.dense", "model.classifier"}
    assert ({each.name for each in result.skipped}, len(result.layers)) == (dense, 11)
    failing = [each.name for each in sparsify.check(result.output, include="pooler").layers if not each.is_2_4]
    assert set(failing) == dense - {"model.classifier"}


def test_a_weight_that_embeddings_share_is_copied(tmp_path):
    nodes = [node("Transpose", ["table"], "w"), node("MatMul", ["x", "w"], "z"), node("Gather", ["table", "at"], "row")]
    nodes += [node("Concat", ["z", "row"], axis=1)]
    source = save_model(tmp_path / "x.onnx", nodes, {"table": WEIGHT, "at": [0] * INPUTS}, shape=("rows", INPUTS))
    result = sparsify.prune(source, tmp_path / "y.onnx")
    y = run(result.output, {"x": IDENTITY})
    assert np.array_equal(y[:, :16].T, largest_two(WEIGHT))
    assert np.array_equal(y[0, 16:], WEIGHT[0])
    assert "pruned copy" in result.notes[-1]


@pytest.mark.parametrize(
    ("weight", "args", "cause"),
    [
        (WEIGHT, ["--data", "builtin"], "no tokenizer"),
        (WEIGHT, ["--permute"], "does not take --permute"),
        (WEIGHT, ["--exclude", "typo"], "matches no layer"),
        (WEIGHT[:, :24], [], "input width 24 is not a multiple of 16"),
        (WEIGHT * np.nan, [], "holds NaN"),
    ],
)
def test_mistakes(cli, tmp_path, weight, args, cause):
    source = save_matmul(tmp_path / "x.onnx", weight)
    outcome = cli("prune", source, "-o", tmp_path / "y.onnx", *args)
    assert (outcome.code, cause in outcome.err) == (2, True)
    assert list(tmp_path.iterdir()) == [source]
