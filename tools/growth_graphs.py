"""ONNX graphs of any number of nodes, in the shapes that make a careless pass quadratic. Their weights are 2:4."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTH = 32


class Sketch:
    """Calling it adds a node, and gives the name of its output."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.outputs: list[str] = []
        self._random = np.random.default_rng(0)

    def __call__(self, op: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [output := f"t{len(self.nodes)}"], **attributes))
        return output

    def constant(self, values: Any, dtype: type = np.float32) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name := f"c{len(self.constants)}"))
        return name

    def weight(self) -> str:
        return self.constant(self._random.normal(0, 0.1, (WIDTH, WIDTH)) * (np.arange(WIDTH) % 2)[:, None])

    def bias(self) -> str:
        return self.constant(self._random.normal(0, 0.5, WIDTH))

    def linear(self, x: str) -> str:
        return self("Add", self("MatMul", x, self.weight()), self.bias())


Step = Callable[[str], str]  # adds a few nodes after a tensor


def chain(add: Sketch) -> Step:
    return lambda x: add("Add", add("Tanh", add("MatMul", x, add.weight())), add.bias())


def shared_weights(add: Sketch) -> Step:
    weight, bias = add.weight(), add.bias()
    return lambda x: add("Add", add("Tanh", add("MatMul", x, weight)), bias)


def fan(add: Sketch) -> Step:
    """Every product reads the input."""
    return lambda x: add("Max", x, add("Relu", add.linear("x")))


def many_outputs(add: Sketch) -> Step:
    def step(x: str) -> str:
        add.outputs.append(y := add("Tanh", add.linear(x)))
        return y

    return step


def elementwise(add: Sketch) -> Step:
    """One product, and then one long activation."""
    return lambda x: add("Tanh", add("Add", add("Identity", add.linear(x) if x == "x" else x), add.constant(0.5)))


def branches(add: Sketch) -> Step:
    is_positive = add("Greater", add("ReduceMax", "x", keepdims=0), add.constant(0))

    def branch(op: str, x: str) -> onnx.GraphProto:
        result = helper.make_tensor_value_info(f"{x}_{op}", TensorProto.FLOAT, None)
        return helper.make_graph([helper.make_node(op, [x], [result.name])], op, [], [result])

    def step(x: str) -> str:
        y = add.linear(x)
        return add("If", is_positive, then_branch=branch("Tanh", y), else_branch=branch("Sigmoid", y))

    return step


def encoder(add: Sketch) -> Step:
    """Transformer blocks, which share one mask and their shapes."""
    mask = add("Mul", add("Cast", add("Greater", add("ReduceMax", "x"), add.constant(99)), to=1), add.constant(-3e38))
    split, joined = add.constant([0, 0, 2, -1], np.int64), add.constant([0, 0, -1], np.int64)

    def norm(x: str, change: str) -> str:
        return add("LayerNormalization", add("Add", x, change), add.constant(np.full(WIDTH, 0.5)), add.bias())

    def step(x: str) -> str:
        orders = [0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]
        q, k, v = (add("Transpose", add("Reshape", add.linear(x), split), perm=order) for order in orders)
        context = add("MatMul", add("Softmax", add("Add", add("MatMul", q, k), mask)), v)
        x = norm(x, add.linear(add("Reshape", add("Transpose", context, perm=orders[0]), joined)))
        return norm(x, add.linear(add("Relu", add.linear(x))))

    return step


def save_graph(shape: Callable[[Sketch], Step], nodes: int, path: Path) -> Path:
    step, y = shape(add := Sketch()), "x"
    while len(add.nodes) < nodes:
        y = step(y)
    x, *outputs = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", "sequence", WIDTH])
        for name in ("x", *(add.outputs or [y]))
    )
    graph = helper.make_graph(add.nodes, shape.__name__, [x], outputs, add.constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path
