import ml_dtypes
import numpy as np
import onnx

from sparsify.graph.editor import infer_all
from sparsify.graph.files.onnx_file import OnnxFile
from sparsify.graph.probe import probe, random_cases
from tests.support.graphs import INPUTS, make_model, node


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
