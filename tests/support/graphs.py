"""Small ONNX files, built node by node."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

INPUTS, OUTPUTS = 32, 16


def dense_weight(seed=0):
    """[outputs, inputs], as torch stores it, with no value near zero."""
    generator = np.random.default_rng(seed)
    return (generator.uniform(1, 9, (OUTPUTS, INPUTS)) * generator.choice([-1, 1], (OUTPUTS, INPUTS))).astype("f")


def sparse_mask(shape, seed=0):
    """A random two of each four along the last axis."""
    order = np.random.default_rng(seed).random((shape[0], shape[1] // 4, 4)).argsort(-1)
    return (order < 2).reshape(shape)


def sparse_weight(seed=0):
    return dense_weight(seed) * sparse_mask((OUTPUTS, INPUTS), seed)


def make_model(
    nodes, constants, shape=("batch", "sequence", INPUTS), dtype=TensorProto.FLOAT, opsets=(), functions=(), opset=18
):
    """A graph from `x` to `y`."""
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", dtype, shape)],
        [helper.make_tensor_value_info("y", dtype, [None] * len(shape))],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    imports = [helper.make_opsetid(domain, version) for domain, version in [("", opset), *opsets]]
    return helper.make_model(graph, opset_imports=imports, functions=functions, ir_version=10)


def save_model(path, nodes, constants, **options):
    onnx.save(make_model(nodes, constants, **options), path)
    return path


def node(op, inputs, output="y", **attributes):
    return helper.make_node(op, inputs, [output], **attributes)


def save_matmul(path, weight):
    """One fp16 Linear named `proj`, with a dynamic batch and sequence, that every TensorRT parses."""
    nodes = [node("MatMul", ["x", "proj.weight"], name="proj/MatMul")]
    return save_model(path, nodes, {"proj.weight": weight.T.astype(np.float16)}, dtype=TensorProto.FLOAT16, opset=13)


def save_chain(path, weights):
    """One fp16 Linear after another, each under its module's name, with a square weight."""
    tensors = ["x", *(f"h{index}" for index in range(len(weights) - 1)), "y"]
    nodes = [
        node("MatMul", [tensors[index], f"w{index}"], tensors[index + 1], name=f"{module}/MatMul")
        for index, module in enumerate(weights)
    ]
    constants = {f"w{index}": weight.T.astype(np.float16) for index, weight in enumerate(weights.values())}
    return save_model(path, nodes, constants, shape=("batch", "sequence", OUTPUTS), dtype=TensorProto.FLOAT16)


def external_tensor(name, location, size=(INPUTS, OUTPUTS)):
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=size, data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value=location)
    return tensor
