from sparsify.ops.benchmarks.gemm_cases import model_shapes


def test_a_graph_has_its_checkpoints_shapes(pruned_bert, bert_onnx):
    assert model_shapes(bert_onnx) == model_shapes(pruned_bert) == [(192, 64), (64, 64), (128, 64), (64, 128)]
