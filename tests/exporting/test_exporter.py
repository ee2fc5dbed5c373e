import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import transformers
from onnx import TensorProto

import sparsify
from sparsify.graph.files import storage
from tests.support.encoders import TEXT_INPUTS, padded_batch
from tests.support.models import POSITIONS, read_weights, write_weights


def test_the_interface_is_the_contracts(bert_onnx):
    graph = onnx.load(bert_onnx).graph
    assert [each.name for each in graph.input] == TEXT_INPUTS
    for each in graph.input:
        assert each.type.tensor_type.elem_type == TensorProto.INT64
        assert [dim.dim_param for dim in each.type.tensor_type.shape.dim] == ["batch", "sequence"]
    assert [(x.name, x.type.tensor_type.elem_type) for x in graph.output] == [("logits", TensorProto.FLOAT16)]
    operators = {each.op_type for each in graph.node}
    assert "LayerNormalization" in operators
    assert "Pow" not in operators
    manifest = json.loads(bert_onnx.with_suffix(".sparsify.json").read_text())
    assert (manifest["schema"], manifest["kind"], manifest["options"]["precision"]) == (1, "export", "fp16")


@pytest.mark.parametrize("shape", [(1, 1), (5, 33), (2, POSITIONS)])
def test_it_equals_plain_transformers_at_shapes_that_the_gate_did_not_try(bert_onnx, pruned_bert, shape):
    batch = padded_batch(*shape)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(pruned_bert)
    expected = model(**{name: torch.from_numpy(array) for name, array in batch.items()}).logits.detach()
    (actual,) = onnxruntime.InferenceSession(bert_onnx).run(None, batch)
    np.testing.assert_allclose(actual, expected, atol=5e-3)


def test_a_row_of_padding_is_finite_and_the_mask_leaves_room_in_fp16(bert_onnx):
    batch = padded_batch(2, 8)
    batch["attention_mask"][1] = 0
    assert np.isfinite(onnxruntime.InferenceSession(bert_onnx).run(None, batch)[0]).all()
    constants = [onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(bert_onnx).graph.initializer]
    lowest = min(float(constant.min()) for constant in constants if constant.dtype == np.float16)
    assert -np.finfo(np.float16).max / 2 < lowest < -1e4


@pytest.mark.parametrize(
    ("precision", "dtype", "note"),
    [
        pytest.param("fp32", "float32", "runs dense", marks=pytest.mark.exhaustive),
        ("bf16", "bfloat16", "in fp32 arithmetic"),
    ],
)
def test_other_precisions_are_typed_in_the_graph_and_build(pruned_bert, tmp_path, precision, dtype, note):
    result = sparsify.export(pruned_bert, tmp_path / "x.onnx", precision=precision, pack_qkv=False)
    assert {layer.dtype for layer in result.layers} == {dtype}
    assert note in " ".join(result.notes)
    assert {path.name for path in tmp_path.iterdir()} == {"x.onnx", "x.sparsify.json"}
    attention = sparsify.report(sparsify.build(result.output, tmp_path / "engine").output).attention
    assert (attention.fused, attention.unfused) == ((0, 2) if precision == "fp32" else (2, 0))


def test_weights_past_the_limit_go_to_external_data_that_builds(pruned_bert, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "INLINE_LIMIT", 1000)
    result = sparsify.export(pruned_bert, tmp_path / "x.onnx")
    assert result.external_data.stat().st_size > result.output.stat().st_size
    assert sparsify.check(result.output).ok
    assert sparsify.build(result.output, tmp_path / "engine").plan.stat().st_size > 100_000


def test_a_dense_model_exports_with_a_note(cli, dense_bert, tmp_path):
    outcome = cli("export", dense_bert, "-o", tmp_path / "x.onnx")
    assert outcome.code == 0
    assert "0 of 12 encoder weights are 2:4" in outcome.out
    assert "The model is dense" in outcome.out


def test_activations_past_fp16_fail_the_gate_and_leave_nothing(cli, bert, tmp_path):
    weights = read_weights(bert)
    weights["bert.encoder.layer.1.output.dense.weight"] *= 1e5
    write_weights(bert, weights)
    outcome = cli("export", bert, "-o", tmp_path / "x.onnx")
    assert outcome.code == 3
    assert "bert.encoder.layer.1.output.dense" in outcome.err
    assert "--precision bf16" in outcome.err
    assert list(tmp_path.iterdir()) == [bert]


def test_the_tolerance_can_be_set(cli, pruned_bert, tmp_path):
    outcome = cli("export", pruned_bert, "-o", tmp_path / "x.onnx", "--tolerance", "1e-7")
    assert (outcome.code, "the limit is 1e-07" in outcome.err) == (3, True)
    assert cli("export", pruned_bert, "-o", tmp_path / "x.onnx", "--tolerance", "5").code == 2
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("args", "cause"), [(["-o", "x.plan"], "does not end in .onnx"), (["-o", "x.onnx", "--precision", "16"], "fp16")]
)
def test_mistaken_options(cli, dense_bert, tmp_path, monkeypatch, args, cause):
    monkeypatch.chdir(tmp_path)
    outcome = cli("export", dense_bert, *args)
    assert (outcome.code, cause in outcome.err) == (2, True)
    assert list(tmp_path.iterdir()) == []
