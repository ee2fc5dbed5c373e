import numpy as np
import pytest

import sparsify
from tests.support.graphs import dense_weight, node, save_model, sparse_weight


def test_shapes_in_trtexecs_spelling_are_the_builds_shapes(matmul, tmp_path):
    result = sparsify.build(matmul, tmp_path, tensorrt="10.3", extra_args=["--optShapes=x:8x16x32"], dry_run=True)
    assert result.profile.max == {"x": (8, 16, 32)}


def test_a_graph_that_is_too_new_for_the_version_gets_a_note(bert_onnx, tmp_path):
    old, new = (sparsify.build(bert_onnx, tmp_path, tensorrt=x, dry_run=True).notes for x in ("8.5", "8.6"))
    assert ("cannot parse LayerNormalization" in old[0], new) == (True, [])


@pytest.mark.parametrize(
    ("weight", "note"), [(dense_weight(), "No weight of this graph"), (sparse_weight(), "are fp32")]
)
def test_weights_that_cannot_run_sparse_get_a_note(tmp_path, weight, note):
    graph = save_model(tmp_path / "x.onnx", [node("MatMul", ["x", "w"])], {"w": weight.T})
    (given,) = sparsify.build(graph, tmp_path / "engine", tensorrt="10.16", dry_run=True).notes
    assert note in given


def test_quantised_activations_alone_get_the_flags_of_int8(tmp_path):
    nodes = [node("QuantizeLinear", ["x", "scale", "zero"], "q"), node("DequantizeLinear", ["q", "scale", "zero"])]
    graph = save_model(tmp_path / "x.onnx", nodes, {"scale": np.float32(0.1), "zero": np.int8(0)})
    assert " --fp16 --int8 " in sparsify.build(graph, tmp_path / "engine", tensorrt="8.6", dry_run=True).command
