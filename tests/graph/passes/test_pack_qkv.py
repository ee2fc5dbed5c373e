import sparsify
from sparsify.graph.files.onnx_file import OnnxFile
from tests.support.graphs import node, save_model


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
