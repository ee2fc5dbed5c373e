import numpy as np
import onnx_graphsurgeon as gs
import onnxruntime

from sparsify.graph.io import OnnxFile
from sparsify.graph.passes.fold_weights import fold_weights
from sparsify.graph.passes.pack_qkv import pack_qkv
from tests.support.graphs import INPUTS, dense_weight, make_model, node, sparse_mask

X = np.random.default_rng(0).normal(size=(2, 3, INPUTS)).astype("f")


def run(graph):
    return onnxruntime.InferenceSession(gs.export_onnx(graph).SerializeToString()).run(None, {"x": X})[0]


def test_a_masked_weight_folds_into_one_constant():
    weight = dense_weight()
    mask = sparse_mask(weight.shape).astype("f")
    nodes = [node("Mul", ["w", "m"], "masked"), node("Transpose", ["masked"], "t"), node("MatMul", ["x", "t"])]
    graph = gs.import_onnx(make_model(nodes, {"w": weight, "m": mask}))
    fold_weights(graph)
    (product,) = graph.nodes
    assert np.array_equal(product.inputs[1].values, (weight * mask).T)
    np.testing.assert_allclose(run(graph), X @ (weight * mask).T, atol=1e-4)


def test_dequantisation_is_not_folded():
    nodes = [node("DequantizeLinear", ["q", "s"], "w"), node("MatMul", ["x", "w"])]
    graph = gs.import_onnx(make_model(nodes, {"q": dense_weight().T.astype("b"), "s": np.float32(1)}))
    fold_weights(graph)
    assert [each.op for each in graph.nodes] == ["DequantizeLinear", "MatMul"]


def test_packing_declines_attention_without_split_heads():
    nodes = [
        node("Transpose", ["x"], "t", perm=[0, 2, 1]),
        node("MatMul", ["x", "t"], "scores"),
        node("Softmax", ["scores"], "p", name="softmax"),
        node("MatMul", ["p", "x"]),
    ]
    graph = gs.import_onnx(make_model(nodes, {}))
    assert pack_qkv(graph) == ["softmax"]
    assert len(graph.nodes) == 4


def test_packing_leaves_each_weight_its_own_constant(bert_onnx):
    nodes = {each.name: each for each in OnnxFile(bert_onnx).graph.nodes}
    attention = "bert.encoder.layer.0.attention.self"
    assert len(nodes[f"{attention}/PackQKV"].inputs) == 3
    for part in ("query", "key", "value"):
        weight = nodes[f"{attention}.{part}/MatMul"].inputs[1]
        assert (type(weight), weight.name) == (gs.Constant, f"{attention}.{part}.weight")
