import numpy as np
import onnx
import pytest
from onnx import TensorProto

import sparsify
from tests.support.encoders import operators
from tests.support.graphs import dense_weight, node, save_model, sparse_mask, sparse_weight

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
