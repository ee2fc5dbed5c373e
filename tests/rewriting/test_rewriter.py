import json

import onnx
import pytest
from onnx import helper

import sparsify
from tests.support.encoders import (
    X,
    assert_close,
    run,
)
from tests.support.graphs import dense_weight, node, save_model


def test_the_command_lists_what_it_changed_and_what_it_declined(cli, encoder, tmp_path):
    outcome = cli("rewrite", encoder, "-o", tmp_path / "y.onnx", "--tensorrt", "8.6.1", "--split-mlp")
    assert outcome.code == 0
    for expected in ("unfuse", "lower to convolutions", "fuses across the split", "The layout is conv: TensorRT 8"):
        assert expected in outcome.out
    assert "0 of 6 encoder weights are 2:4" in outcome.out
    assert "The model is dense" in outcome.out
    manifest = json.loads((tmp_path / "y.sparsify.json").read_text())
    assert (manifest["schema"], manifest["kind"], manifest["options"]["layout"]) == (1, "rewrite", "conv")


@pytest.mark.parametrize("command", ["rewrite", "prune"])
def test_outputs_never_replace_the_input_and_old_ones_only_by_force(cli, encoder, tmp_path, command):
    before, output = encoder.read_bytes(), tmp_path / "y.onnx"
    assert cli(command, encoder, "-o", encoder, "--force").code == 2
    assert [cli(command, encoder, "-o", output, *extra).code for extra in ([], [], ["--force"])] == [0, 2, 0]
    assert encoder.read_bytes() == before


def test_a_checkpoint_and_an_old_opset_are_refused(cli, dense_bert, encoder, tmp_path):
    assert "sparsify export" in cli("rewrite", dense_bert, "-o", tmp_path / "y.onnx").err
    model = onnx.load(encoder)
    model.opset_import[0].version = 10
    onnx.save(model, encoder)
    assert "at opset 11 or later" in cli("rewrite", encoder, "-o", tmp_path / "y.onnx").err


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_inputs_and_outputs_keep_their_names_types_and_shapes(encoder, tmp_path, precision):
    result = sparsify.rewrite(encoder, tmp_path / "y.onnx", precision=precision)
    before, after = onnx.load(encoder).graph, onnx.load(result.output).graph
    assert (list(after.input), list(after.output)) == (list(before.input), list(before.output))
    assert {layer.dtype for layer in result.layers} == {"float16" if precision == "fp16" else "bfloat16"}


def test_a_rewritten_graph_needs_no_more_changes(encoder, tmp_path):
    once = sparsify.rewrite(encoder, tmp_path / "y.onnx").output
    assert sparsify.rewrite(once, tmp_path / "z.onnx").changes == []


@pytest.mark.parametrize("inside", [False, True])
def test_extra_opsets_and_local_functions_stay_valid(tmp_path, inside):
    weight = node("Constant", [], "w", value=onnx.numpy_helper.from_array(dense_weight().T))
    body = [*[weight] * inside, node("MatMul", ["a", "w"], "z"), node("Relu", ["z"], "out")]
    arguments = ["a"] if inside else ["a", "w"]
    function = helper.make_function("mine", "Dense", arguments, ["out"], body, [helper.make_opsetid("", 18)])
    source = save_model(
        tmp_path / "x.onnx",
        [node("Dense", ["x", *arguments[1:]], domain="mine")],
        {} if inside else {"w": dense_weight().T},
        opsets=[("mine", 1), ("ai.onnx.ml", 3)],
        functions=[function],
    )
    pruned = sparsify.prune(source, tmp_path / "p.onnx").output
    rewritten = sparsify.rewrite(pruned, tmp_path / "r.onnx").output
    for path in (pruned, rewritten):
        onnx.checker.check_model(path, full_check=True)
        assert sparsify.check(path).ok
    assert len(onnx.load(pruned).functions) == (0 if inside else 1)
    assert_close(run(rewritten, {"x": X}), run(pruned, {"x": X}), 5e-3)
