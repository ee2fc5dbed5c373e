"""Puts nodes onto sparsify's TensorRT plugins.

Before: ArgMax(x);          MatMul(Relu(x), W)
After:  SparsifyArgMax(x);  SparsifySpMM(SparsifySparseRelu(x), W)
"""

import numpy as np
import onnx_graphsurgeon as gs

from sparsify.graph.editor import Editor
from sparsify.graph.nodes import sole_reader
from sparsify.graph.plugins import ARG_OPS, DOMAIN, LOOKUP, SPARSE_RELU, SPMM
from sparsify.graph.types import INT64, dtype_of, is_float, static_dim

_ARG_DEFAULTS = {"axis": 0, "keepdims": 1, "select_last_index": 0}
_INT32 = np.dtype(np.int32)


def use_argmax_plugins(edit: Editor) -> None:
    for node in [node for node in edit.graph.nodes if node.op in ARG_OPS]:
        if not is_float(node.inputs[0]):
            edit.decline(node.name, "the plugin takes only fp32, fp16 and bf16")
            continue
        edit.change(node)
        node.op, node.domain, node.attrs = ARG_OPS[node.op], DOMAIN, _ARG_DEFAULTS | node.attrs | LOOKUP


def use_sparse_relu(edit: Editor, capacity: int | None) -> None:
    """With a capacity, the graph gains an output for each Relu, which is 1 if entries were dropped."""
    for relu in [node for node in edit.graph.nodes if node.op == "Relu"]:
        x, y = relu.inputs[0], relu.outputs[0]
        product = None if edit.is_output(y) else sole_reader(y, "MatMul", "Gemm")
        if product is None or product.inputs[0] is not y or not is_float(x):
            edit.decline(relu.name, "it does not feed one MatMul alone, as its left operand")
        elif (dense := _right_matrix(edit, product)) is None:
            edit.decline(relu.name, "its product is not a plain one with a matrix")
        else:
            edit.changed.append(relu.name)
            _replace(edit, x, product, dense, capacity)


def _right_matrix(edit: Editor, product: gs.Node) -> gs.Tensor | None:
    dense, attrs = product.inputs[1], product.attrs
    if edit.rank(dense) != 2 or attrs.get("transA") or (attrs.get("alpha", 1), attrs.get("beta", 1)) != (1, 1):
        return None
    edit.at(product)
    if not attrs.get("transB"):
        return dense
    return edit.renew(dense, dense.values.T) if isinstance(dense, gs.Constant) else edit.add("Transpose", dense)


def _replace(edit: Editor, x: gs.Tensor, product: gs.Node, dense: gs.Tensor, capacity: int | None) -> None:
    def plugin(op: str, inputs: list[gs.Tensor], dtypes: list[np.dtype | None], **attrs: int) -> list[gs.Variable]:
        node = edit.node(op, inputs, len(dtypes))
        node.domain, node.attrs = DOMAIN, attrs | LOOKUP
        for output, dtype in zip(node.outputs, dtypes, strict=True):
            output.dtype = dtype
        return list(node.outputs)

    *matrix, _, overflow = plugin(SPARSE_RELU, [x], [INT64, INT64, dtype_of(x), _INT32, _INT32], capacity=capacity or 0)
    (rows,) = plugin(SPMM, [*matrix, dense], [dtype_of(x)])
    width = edit.ints(size) if (size := static_dim(dense, 1)) else edit.dims(dense, 1, 2)
    y = edit.add("Reshape", rows, edit.add("Concat", edit.dims(x, 0, -1), width, axis=0))
    has_bias = len(product.inputs) > 2 and not product.inputs[2].is_empty()
    edit.replace(product.outputs[0], edit.add("Add", y, product.inputs[2]) if has_bias else y)
    if capacity:
        overflow.name, overflow.shape = edit.unique("sparse_relu_overflow"), []
        edit.add_output(overflow)
