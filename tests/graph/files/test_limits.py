"""A small ONNX file cannot stand for a huge one."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import sparsify
from tests.support.faults import spare_memory
from tests.support.graphs import external_tensor, make_model, node, sparse_weight

WEIGHT = sparse_weight().T.copy()
MATMUL = node("MatMul", ["x", "w"])


def calling(callees):
    """Function i calls each of `callees(i)`."""

    def function(index):
        calls = [node(f"f{each}", ["x"], f"t{at}", domain="own") for at, each in enumerate(callees(index))]
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("own", 1)]
        return helper.make_function("own", f"f{index}", ["x"], ["y"], [*calls, node("Relu", ["x"])], opsets)

    return make_model([node("f9", ["x"], domain="own")], {}, opsets=[("own", 1)], functions=[*map(function, range(10))])


def nested(depth):
    inner = node("Relu", ["x"])
    for _ in range(depth):
        inner = node("Loop", ["", ""], body=helper.make_graph([inner], "body", [], []))
    return make_model([inner], {})


def computed(nodes, **constants):
    return make_model([*nodes, MATMUL], constants)


def doubling():
    steps = [node("Add", [f"t{at}", f"t{at}"], f"t{at + 1}") for at in range(60)]
    return computed([*steps, node("Identity", ["t60"], "w")], t0=WEIGHT)


def sparse():
    model = computed([])
    values, places = numpy_helper.from_array(np.ones(1, "f"), "w"), numpy_helper.from_array(np.zeros(1, np.int64))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, HUGE))
    return model


def sharing():
    model = computed([])
    model.graph.initializer.extend(external_tensor(f"w{at}", "x.data", [1 << 18]) for at in range(5000))
    return model


HUGE = [10**5, 10**5]
FILLED = node("ConstantOfShape", ["shape"], "w")
COLUMN = np.ones((10**5, 1), "f")
BOMBS = {
    "functions": (lambda: calling(lambda index: [index - 1] * 10 * (index > 0)), "nodes, past the limit"),
    "recursion": (lambda: calling(lambda index: [index]), "calls itself"),
    "subgraphs": (lambda: nested(20), "levels of subgraphs"),
    "filled": (lambda: computed([FILLED], shape=HUGE), "elements in the constant w"),
    "broadcast": (lambda: computed([node("Mul", ["a", "b"], "w")], a=COLUMN, b=COLUMN.T), "in the constant w"),
    "computed shape": (lambda: computed([node("Abs", ["a"], "shape"), FILLED], a=HUGE), "in the constant w"),
    "hidden shape": (
        lambda: computed([node("Compress", ["a", "keep"], "shape"), FILLED], a=HUGE, keep=[True, True]),
        "in the constant w",
    ),
    "doubling": (doubling, "steps in the expression"),
    "sparse": (sparse, "sparse tensors stand for"),
    "shared bytes": (sharing, "bytes of tensors"),
    "input": (lambda: make_model([MATMUL], {"w": WEIGHT}, shape=[*HUGE, 32]), "elements in the input x"),
}


@pytest.mark.parametrize("bomb", BOMBS)
def test_a_file_past_a_limit_is_refused_in_little_memory(tmp_path, bomb):
    make, cause = BOMBS[bomb]
    (tmp_path / "x.data").write_bytes(bytes(1 << 20))
    onnx.save(make(), tmp_path / "x.onnx")
    with spare_memory(), pytest.raises(sparsify.InputError, match=cause):
        sparsify.check(tmp_path / "x.onnx")
