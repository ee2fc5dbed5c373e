import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import sparsify
from sparsify.graph.files import storage
from sparsify.graph.files.onnx_file import OnnxFile
from sparsify.rewriting import pass_list
from tests.support.encoders import EncoderSpec, assert_close, encoder_feeds, operators, run, save_encoder
from tests.support.graphs import INPUTS, dense_weight, node, save_model, sparse_mask, sparse_weight

X = np.random.default_rng(0).normal(size=(2, 3, INPUTS)).astype("f")


@pytest.fixture
def encoder(tmp_path):
    return save_encoder(tmp_path / "x.onnx", EncoderSpec(blocks=1))


def test_the_command_lists_what_it_changed_and_what_it_declined(cli, encoder, tmp_path):
    outcome = cli("rewrite", encoder, "-o", tmp_path / "y.onnx", "--tensorrt", "8.6.1", "--split-mlp")
    assert outcome.code == 0
    for expected in ("unfuse", "lower to convolutions", "fuses across the split", "The layout is conv: TensorRT 8"):
        assert expected in outcome.out
    assert "0 of 6 encoder weights are 2:4" in outcome.out
    assert "The model is dense" in outcome.out
    manifest = json.loads((tmp_path / "y.sparsify.json").read_text())
    assert (manifest["schema"], manifest["kind"], manifest["options"]["layout"]) == (1, "rewrite", "conv")


@pytest.mark.parametrize(
    ("args", "layout"),
    [(["8.2"], "conv"), (["8.6", "--precision", "fp32"], "matmul"), (["10"], "matmul"), (["RTX"], "matmul")],
)
def test_auto_takes_conv_only_for_fp16_on_tensorrt_8(cli, encoder, tmp_path, args, layout):
    result = cli("rewrite", encoder, "-o", tmp_path / "y.onnx", "--json", "--tensorrt", *args).json
    assert (result["schema"], result["layout"]) == (1, layout)
    assert f"The layout is {layout}: " in result["notes"][0]


@pytest.mark.parametrize(("found", "target"), [("8.5.3", "8.5"), (None, "10.0")])
def test_the_target_defaults_to_this_machines(encoder, tmp_path, monkeypatch, found, target):
    monkeypatch.setattr("sparsify.engine.backends.local_tensorrt", lambda _: found)
    result = sparsify.rewrite(encoder, tmp_path / "y.onnx")
    assert (result.tensorrt, "pass --tensorrt" in result.notes[0]) == (target, True)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--tensorrt", "8.0"], "from 8.2"),
        (["--tensorrt", "latest"], "from 8.2"),
        (["--tensorrt", "8.6", "--layout", "plugin"], "cannot load sparsify's plugins"),
        (["--layout", "up=plugin", "--precision", "fp32"], "has no fp32"),
        (["--layout", "upp=plugin"], "Did you mean 'up'"),
        (["--layout", "up=auto"], "Use one of: matmul, conv, plugin"),
        (["--layout", "up=plugin,up=conv"], "names up twice"),
        (["--layout", "up=plugin,down"], "not KIND=LAYOUT"),
        (["--tensorrt", "8.6", "--precision", "bf16"], "has no bf16"),
        (["--layout", "cnov"], "Did you mean 'conv'"),
        (["--layout", "conv", "--pack-qkv"], "conv merges"),
        (["--precision", "int8"], "needs text"),
        (["--precision", "int8", "--data", "builtin"], "--tokenizer"),
    ],
)
def test_mistaken_options(cli, encoder, tmp_path, args, cause):
    outcome = cli("rewrite", encoder, "-o", tmp_path / "y.onnx", *args)
    assert (outcome.code, cause in outcome.err) == (2, True)
    assert list(tmp_path.iterdir()) == [encoder]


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


WEIGHT = sparse_weight()
HIDDEN_WEIGHTS = {
    "a mask": (
        [node("Mul", ["fc.weight_orig", "m"], "masked"), node("Transpose", ["masked"], "w")],
        {"fc.weight_orig": dense_weight(), "m": sparse_mask(WEIGHT.shape).astype("f")},
    ),
    "Identity and Cast": (
        [node("Identity", ["fc.weight"], "same"), node("Cast", ["same"], "w", to=TensorProto.FLOAT)],
        {"fc.weight": WEIGHT.T.astype("d")},
    ),
    "a Constant node": (
        [
            node("Constant", [], "fc.weight", value=onnx.numpy_helper.from_array(WEIGHT)),
            node("Transpose", ["fc.weight"], "w"),
        ],
        {},
    ),
}


@pytest.mark.parametrize("behind", HIDDEN_WEIGHTS)
def test_a_hidden_weight_becomes_one_named_2_4_constant(tmp_path, behind):
    nodes, constants = HIDDEN_WEIGHTS[behind]
    source = save_model(tmp_path / "x.onnx", [*nodes, node("MatMul", ["x", "w"])], constants)
    output = sparsify.rewrite(source, tmp_path / "y.onnx", precision="fp32").output
    (weight,) = onnx.load(output).graph.initializer
    assert (operators(output), weight.name) == (["MatMul"], "fc.weight")
    assert np.array_equal(onnx.numpy_helper.to_array(weight), WEIGHT.T)


def test_a_quantised_graph_keeps_its_dequantisation(tmp_path):
    nodes = [node("DequantizeLinear", ["q", "s"], "w"), node("MatMul", ["x", "w"])]
    source = save_model(tmp_path / "x.onnx", nodes, {"q": WEIGHT.T.astype("b"), "s": np.float32(0.5)})
    for tensorrt, ops in (
        ("10", ["Cast", "Cast", "DequantizeLinear", "MatMul"]),
        ("8.6", ["DequantizeLinear", "MatMul"]),
    ):
        result = sparsify.rewrite(source, tmp_path / "y.onnx", tensorrt=tensorrt, force=True)
        assert (sorted(operators(result.output)), result.layers[0].dtype, result.layers[0].is_2_4) == (
            ops,
            "int8",
            True,
        )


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


def test_a_model_past_the_limit_goes_through_as_external_data(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "INLINE_LIMIT", 1000)
    pruned = sparsify.prune(encoder, tmp_path / "p.onnx").output
    result, feeds = sparsify.rewrite(pruned, tmp_path / "r.onnx"), encoder_feeds(EncoderSpec())
    assert result.external_data.stat().st_size > result.output.stat().st_size
    assert sparsify.check(result.output).ok
    assert_close(run(result.output, feeds), run(pruned, feeds), 2e-2)


def weights(edit):
    return [each.inputs[1] for each in edit.graph.nodes if each.op == "MatMul" and hasattr(each.inputs[1], "values")]


FAULTS = {
    "differs by": lambda weight: weight * 2,
    "spoiled a 2:4 weight": lambda weight: weight + np.float32(1e-9),
    "cannot run the graph": lambda weight: weight.astype("d"),
    "is not finite": lambda weight: np.where(weight, np.nan, 0).astype("f"),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_pass_that_miscompiles_is_caught_by_name(encoder, tmp_path, monkeypatch, cause):
    def faulty_double(edit):
        weight = weights(edit)[-1]
        weight.values = FAULTS[cause](weight.values)
        edit.changed.append(weight.name)

    monkeypatch.setattr(pass_list, "tame_masks", faulty_double)
    with pytest.raises(sparsify.GateError, match=f"pass 'tame masks'.*{cause}"):
        sparsify.rewrite(sparsify.prune(encoder, tmp_path / "p.onnx").output, tmp_path / "y.onnx")
    assert not (tmp_path / "y.onnx").exists()


def test_packing_declines_attention_without_split_heads(tmp_path):
    nodes = [
        node("Transpose", ["x"], "t", perm=[0, 2, 1]),
        node("MatMul", ["x", "t"], "scores"),
        node("Softmax", ["scores"], "p", name="softmax"),
        node("MatMul", ["p", "x"]),
    ]
    result = sparsify.rewrite(save_model(tmp_path / "x.onnx", nodes, {}), tmp_path / "y.onnx", pack_qkv=True)
    assert [each.name for each in result.declined] == ["softmax"]


def test_packing_leaves_each_weight_its_own_constant(bert_onnx):
    nodes = {each.name: each for each in OnnxFile(bert_onnx).graph.nodes}
    attention = "bert.encoder.layer.0.attention.self"
    assert len(nodes[f"{attention}/PackQKV"].inputs) == 3
    for part in ("query", "key", "value"):
        weight = nodes[f"{attention}.{part}/MatMul"].inputs[1]
        assert (weight.inputs, weight.name) == ([], f"{attention}.{part}.weight")
