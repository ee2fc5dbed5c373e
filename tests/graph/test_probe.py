import ml_dtypes
import numpy as np
import onnx
import pytest

import sparsify
from sparsify.graph.editor import infer_all
from sparsify.graph.files.onnx_file import OnnxFile
from sparsify.graph.probe import probe, random_cases
from tests.support.graphs import INPUTS, make_model, node, save_model


def test_a_graph_that_rounds_to_fp8_is_probed(tmp_path):
    nodes = [node("QuantizeLinear", ["x", "step", "zero"], "levels"), node("DequantizeLinear", ["levels", "step"])]
    model = make_model(nodes, {"step": np.float32(1), "zero": np.zeros((), ml_dtypes.float8_e4m3fn)})
    model.opset_import[0].version = 19
    onnx.save(model, tmp_path / "x.onnx")
    infer_all(graph := OnnxFile(tmp_path / "x.onnx").graph)
    batch = random_cases(graph)[0]
    result = probe(graph, [batch])
    assert result.shapes["y"] == [(3, 13, INPUTS)]
    assert np.array_equal(result.outputs[0]["y"], batch.feeds["x"].astype(ml_dtypes.float8_e4m3fn).astype("f"))


@pytest.fixture
def patches(tmp_path):
    nodes, weight = [node("Conv", ["x", "w"], strides=[14, 14])], np.full((16, 4, 14, 14), 0.01, "f")
    return save_model(tmp_path / "x.onnx", nodes, {"w": weight}, shape=("n", "channels", None, None))


def test_a_graph_that_the_usual_shapes_do_not_fit_asks_for_its_own(cli, patches, tmp_path):
    command = "rewrite", patches, "-o", tmp_path / "y.onnx"
    outcome = cli(*command)
    assert (outcome.code, "x:3x13x13x13" in outcome.err, "--shapes" in outcome.err) == (2, True, True)
    assert "The graph needs NxNxNxN" in cli(*command, "--shapes", "x:1x4").err
    # Every axis but the channels can grow, and so is not taken for a static one.
    assert cli(*command, "--shapes", "x:1x4x28x42", "--json").json["parity"]["shapes"] == [
        [1, 4, 28, 42],
        [2, 4, 56, 84],
    ]


def test_an_axis_that_was_given_stays_dynamic(tmp_path):
    nodes = [
        node("ReduceMean", ["x", "last"], "mean"),
        node("Sub", ["x", "mean"], "centred"),
        node("Mul", ["centred", "centred"], "square"),
        node("ReduceMean", ["square", "last"], "variance"),
        node("Add", ["variance", "epsilon"], "total"),
        node("Sqrt", ["total"], "deviation"),
        node("Div", ["centred", "deviation"]),
    ]
    source = save_model(tmp_path / "x.onnx", nodes, {"last": [-1], "epsilon": np.float32(0.01)}, shape=("n", "width"))
    result = sparsify.rewrite(source, tmp_path / "y.onnx", shapes="x:2x8")
    assert "LayerNormalization" not in {each.op_type for each in onnx.load(result.output).graph.node}
