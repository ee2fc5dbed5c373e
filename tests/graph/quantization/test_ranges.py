import numpy as np

from sparsify.graph.files.onnx_file import OnnxFile
from sparsify.graph.probe import ProbeBatch
from sparsify.graph.quantization.ranges import measure_ranges
from tests.support.graphs import INPUTS, sparse_weight


def test_padding_never_enters_the_ranges(matmul):
    x, tokens = np.ones((1, 2, INPUTS), "e"), np.array([[True, False]])
    x[0, 1] = 100
    ranges = measure_ranges(OnnxFile(matmul).graph, {"y": -1}, [ProbeBatch({"x": x}, tokens=tokens)])
    np.testing.assert_allclose(ranges["y"].peak, np.abs(sparse_weight().sum(1)), atol=0.05)
