import shutil

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

import sparsify
from tests.support.graphs import (
    INPUTS,
    OUTPUTS,
    dense_weight,
    node,
    save_matmul,
    save_model,
    sparse_mask,
    sparse_weight,
)
from tests.support.models import read_weights, write_weights

PRODUCT = node("MatMul", ["x", "w"])


def quantised(weight, zero_point, dtype):
    constants = {"q": (weight.T.astype(int) + zero_point).astype(dtype), "s": np.float32(0.1), "z": dtype(zero_point)}
    return [node("DequantizeLinear", ["q", "s", "z"], "w"), PRODUCT], constants, {}


def in_a_function(weight):
    body = [node("MatMul", ["a", "b"], "c")]
    function = helper.make_function("own", "Project", ["a", "b"], ["c"], body, [helper.make_opsetid("", 18)])
    options = {"functions": [function], "opsets": [("own", 1), ("com.microsoft", 1)]}
    return [node("Project", ["x", "w"], domain="own")], {"w": weight.T}, options


def in_a_branch(weight):
    def branch(inner):
        return helper.make_graph([inner], "branch", [], [helper.make_tensor_value_info("z", TensorProto.FLOAT, None)])

    then, otherwise = branch(node("MatMul", ["x", "w"], "z")), branch(node("Identity", ["x"], "z"))
    return [node("If", ["flag"], then_branch=then, else_branch=otherwise)], {"w": weight.T, "flag": True}, {}


# Each gives the nodes, constants and model options that multiply by an [outputs, inputs] weight.
FORMS = {
    "MatMul": lambda w: ([PRODUCT], {"w": w.T}, {}),
    "bf16": lambda w: ([PRODUCT], {"w": w.T.astype(ml_dtypes.bfloat16)}, {"dtype": TensorProto.BFLOAT16}),
    "INT8 behind DequantizeLinear": lambda w: quantised(w, 0, np.int8),
    "UINT8 with a zero point": lambda w: quantised(w, 128, np.uint8),
    "Constant node": lambda w: ([node("Constant", [], "w", value=numpy_helper.from_array(w.T)), PRODUCT], {}, {}),
    "Identity": lambda w: ([node("Identity", ["v"], "w"), PRODUCT], {"v": w.T}, {}),
    "Cast": lambda w: ([node("Cast", ["v"], "w", to=TensorProto.FLOAT), PRODUCT], {"v": w.T.astype("e")}, {}),
    "Transpose with no perm": lambda w: ([node("Transpose", ["v"], "w"), PRODUCT], {"v": w}, {}),
    "mask": lambda w: ([node("Mul", ["v", "m"], "w"), PRODUCT], {"v": dense_weight().T, "m": np.float32(w.T != 0)}, {}),
    "3-D": lambda w: ([PRODUCT], {"w": np.stack([sparse_weight(1).T, w.T])}, {}),
    "on the left": lambda w: ([node("MatMul", ["w", "x"])], {"w": w}, {"shape": (INPUTS, "n")}),
    "Gemm": lambda w: ([node("Gemm", ["x", "w"])], {"w": w.T}, {"shape": ("n", INPUTS)}),
    "Gemm with transB": lambda w: ([node("Gemm", ["x", "w"], transB=1)], {"w": w}, {"shape": ("n", INPUTS)}),
    "Conv": lambda w: ([node("Conv", ["x", "w"])], {"w": w[:, :, None, None]}, {"shape": ("n", INPUTS, 1, 1)}),
    "local function": in_a_function,
    "If": in_a_branch,
}
WEIGHTS = {
    "2:4": sparse_weight(),
    "dense": dense_weight(),
    "wrong axis": dense_weight() * sparse_mask((INPUTS, OUTPUTS)).T,
}


@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize("form", FORMS)
def test_weights_are_found_and_judged_in_every_form(tmp_path, form, kind):
    nodes, constants, options = FORMS[form](WEIGHTS[kind])
    result = sparsify.check(save_model(tmp_path / "x.onnx", nodes, constants, **options))
    (layer,) = result.layers
    assert layer.shape == (OUTPUTS, INPUTS)
    assert result.ok == layer.is_2_4 == (kind == "2:4")
    if form != "3-D":  # whose other slice is always 2:4
        assert layer.reason.startswith(kind)


def test_a_dense_model_exits_3_and_a_pruned_one_0(cli, dense_bert, pruned_bert, bert_onnx):
    dense = cli("check", dense_bert, "--json")
    assert (dense.code, dense.json["schema"], dense.json["ok"]) == (3, 1, False)
    assert [layer["is_2_4"] for layer in dense.json["layers"]] == [False] * 12
    checkpoint, graph = cli("check", pruned_bert, "--json"), cli("check", bert_onnx, "--json")
    assert (checkpoint.code, graph.code) == (0, 0)
    assert {layer["name"] for layer in graph.json["layers"]} == {layer["name"] for layer in checkpoint.json["layers"]}


def test_one_bad_group_names_its_layer_and_group(cli, bert, pruned_bert):
    weights = read_weights(pruned_bert)
    weights["bert.encoder.layer.1.output.dense.weight"][7, 8:12] = 1
    write_weights(bert, weights)
    outcome = cli("check", bert)
    (row,) = [line for line in outcome.out.splitlines() if "encoder.layer" in line]
    assert outcome.code == 3
    assert row.startswith("bert.encoder.layer.1.output.dense")
    assert "group 2 (inputs 8-11) of output 7" in row


def test_the_head_of_a_graph_without_names_is_told_by_its_place(bert_onnx, tmp_path):
    model = onnx.load(bert_onnx)
    names = {tensor.name: f"t{index}" for index, tensor in enumerate(model.graph.initializer)}
    for tensor in model.graph.initializer:
        tensor.name = names[tensor.name]
    for each in model.graph.node:
        each.name = ""
        each.input[:] = [names.get(name, name) for name in each.input]
    onnx.save(model, tmp_path / "anonymous.onnx")
    result = sparsify.check(tmp_path / "anonymous.onnx")
    assert (result.ok, len(result.layers), len(result.skipped)) == (True, 12, 2)


def test_a_graph_with_no_weight_does_not_pass(cli, tmp_path):
    outcome = cli("check", save_model(tmp_path / "x.onnx", [node("Relu", ["x"])], {}))
    assert outcome.code == 3
    assert "no prunable weight" in outcome.out


def test_a_product_that_cannot_be_read_is_listed(tmp_path):
    nodes = [node("Einsum", ["x", "w"], equation="bsi,oi->bso", name="mystery")]
    (skipped,) = sparsify.check(save_model(tmp_path / "x.onnx", nodes, {"w": sparse_weight()})).skipped
    assert (skipped.name, "Einsum" in skipped.reason) == ("mystery", True)


def test_external_data_is_read_and_its_absence_explained(tmp_path):
    path = save_matmul(tmp_path / "x.onnx", sparse_weight())
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    assert sparsify.check(path).ok
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(sparsify.InputError, match="Keep its external data beside it"):
        sparsify.check(path)


@pytest.mark.parametrize("kept", [0, 10, 500])
def test_a_truncated_graph_is_bad_input(cli, matmul, kept):
    matmul.write_bytes(matmul.read_bytes()[:kept])
    outcome = cli("check", matmul)
    assert (outcome.code, "truncated" in outcome.err) == (2, True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(
    "key", ["bert.encoder.layer.1.output.dense.weight", "bert.embeddings.LayerNorm.bias", "classifier.weight"]
)
def test_a_checkpoint_that_is_not_finite_fails(cli, pruned_bert, tmp_path, key, value, dtype):
    weights = {name: tensor.to(dtype) for name, tensor in read_weights(pruned_bert).items()}
    weights[key].view(-1)[weights[key].abs().argmax()] = value
    write_weights(folder := shutil.copytree(pruned_bert, tmp_path / "broken"), weights)
    outcome = cli("check", folder)
    assert outcome.code == 3 and f"{key}  holds NaN or infinite values" in outcome.out


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_graph_that_is_not_finite_neither_passes_nor_builds(cli, tmp_path, value):
    graph = save_matmul(tmp_path / "x.onnx", np.where(sparse_weight() > 8, value, sparse_weight()))
    assert [each.name for each in sparsify.check(graph).broken] == ["proj.weight"]
    assert cli("check", graph).code == 3
    outcome = cli("build", graph, "-o", tmp_path / "engine", "--dry-run")
    assert outcome.code == 2 and "proj.weight holds NaN" in outcome.err


def test_a_mask_or_a_bound_may_be_infinite(tmp_path):
    nodes = [node("MatMul", ["x", "w"], "a"), node("Add", ["a", "mask"], "b"), node("Min", ["b", "bound"])]
    constants = {"mask": np.where(np.arange(OUTPUTS) % 2, 0, -np.inf).astype("f"), "bound": np.float32(np.inf)}
    assert sparsify.check(save_model(tmp_path / "x.onnx", nodes, constants | {"w": sparse_weight().T})).ok


def test_a_layer_of_zeros_fails_by_name(cli, pruned_bert, tmp_path):
    weights, name = read_weights(pruned_bert), "bert.encoder.layer.0.attention.self.key"
    weights[f"{name}.weight"].zero_()
    write_weights(folder := shutil.copytree(pruned_bert, tmp_path / "zero"), weights)
    outcome = cli("check", folder)
    assert outcome.code == 3 and f"{name}  every weight is zero" in outcome.out
    assert sparsify.check(folder, exclude=name).ok
    assert not sparsify.check(save_matmul(tmp_path / "x.onnx", 0 * sparse_weight())).ok
