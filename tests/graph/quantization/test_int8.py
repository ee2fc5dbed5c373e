import numpy as np
import onnx_graphsurgeon as gs
import pytest

import sparsify
from sparsify.graph.files.onnx_file import OnnxFile, save_graph
from tests.support.models import BLOCKS


def quantised_products(path):
    return [
        x
        for x in OnnxFile(path).graph.nodes
        if x.op in ("MatMul", "Conv") and x.inputs[1].inputs and x.i(1).op == "DequantizeLinear"
    ]


@pytest.mark.parametrize(
    ("tensorrt", "layout"),
    [("rtx", "matmul"), pytest.param("rtx", "conv", marks=pytest.mark.exhaustive), ("8.2", "matmul")],
)
def test_int8_is_symmetric_per_channel_2_4_and_quantises_each_output(
    bert_onnx, pruned_bert, texts, other_texts, tmp_path, tensorrt, layout
):
    options = {"tensorrt": tensorrt, "layout": layout, "data": texts, "tokenizer": pruned_bert}
    output = sparsify.rewrite(bert_onnx, tmp_path / "y.onnx", precision="int8", **options).output
    products = quantised_products(output)
    assert len(products) == (6 if layout == "matmul" else 4) * BLOCKS
    for product in products:
        weight, steps, zeros = product.i(1).i(0).inputs
        assert steps.values.shape == (weight.shape[0 if layout == "conv" else 1],)
        assert (steps.dtype, zeros.dtype, zeros.values.any()) == ("f" if tensorrt == "8.2" else "e", np.int8, False)
        assert (product.i(0).op, product.i(0).inputs[1].values.shape) == ("DequantizeLinear", ())
        assert (product if layout == "conv" else product.o()).o().op == "QuantizeLinear"
    assert {(layer.dtype, layer.is_2_4) for layer in sparsify.check(output).layers} == {("int8", True)}
    assert sparsify.evaluate(output, other_texts, baseline=pruned_bert).drift["kl"] < 1e-3
    assert sparsify.build(output, tmp_path / "engine", seq="1,8,16").plan.stat().st_size


def test_export_calibrates_too(cli, pruned_bert, texts, tmp_path):
    args = "--precision", "int8", "--data", texts, "--tensorrt", "8.6", "--json"
    result = cli("export", pruned_bert, "-o", tmp_path / "x.onnx", *args).json
    assert {layer["dtype"] for layer in result["layers"] if layer["role"] == "encoder"} == {"int8"}
    assert "the floats stay fp32" in " ".join(result["notes"])


def test_any_input_names_and_a_fixed_shape_calibrate(bert_onnx, pruned_bert, texts, tmp_path):
    graph = OnnxFile(bert_onnx).graph
    for tensor in graph.tensors().values():
        if isinstance(tensor, gs.Variable) and tensor not in graph.outputs:
            tensor.shape = None
    for index, tensor in enumerate(graph.inputs):
        tensor.name, tensor.shape = f"input.{index}", [2, 96]
    save_graph(graph, tmp_path / "x.onnx", {})
    options = {"precision": "int8", "data": texts, "tokenizer": pruned_bert, "samples": 20}
    output = sparsify.rewrite(tmp_path / "x.onnx", tmp_path / "y.onnx", **options).output
    assert sparsify.evaluate(output, texts, baseline=pruned_bert, samples=9).drift["kl"] < 1e-3


def test_a_layer_too_noisy_for_int8_stays_in_fp16_and_says_so(bert_onnx, pruned_bert, texts, tmp_path):
    graph = OnnxFile(bert_onnx).graph
    # One input so large that even smoothing leaves the others a level or two.
    graph.tensors()["bert.encoder.layer.1.intermediate.dense.bias"].values = np.float16([20000] + [0] * 127)
    weight = graph.tensors()[(name := "bert.encoder.layer.1.output.dense") + ".weight"]
    weight.values = np.vstack([np.zeros((1, 64), "e"), weight.values[1:]])
    save_graph(graph, tmp_path / "x.onnx", {})
    result = sparsify.rewrite(
        tmp_path / "x.onnx", tmp_path / "y.onnx", precision="int8", data=texts, tokenizer=pruned_bert
    )
    assert "outliers" in {each.name: each.reason for each in result.declined}[name]
    assert {layer.name: layer.dtype for layer in result.layers}[name] == "float16"
