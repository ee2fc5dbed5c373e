"""Retypes a bf16 graph as fp32, keeping its rounded weights, so that ONNX Runtime can run it on a CPU.

Before: MatMul(x: bf16, W: bf16)
After:  MatMul(x: fp32, W: fp32)
"""

import ml_dtypes
import numpy as np
import onnx_graphsurgeon as gs
from onnx import TensorProto


def widen_bf16(graph: gs.Graph) -> None:
    tensors = list(graph.tensors().values())
    for node in graph.nodes:
        tensors += [value for value in node.attrs.values() if isinstance(value, gs.Constant)]
        if node.op == "Cast" and node.attrs["to"] == TensorProto.BFLOAT16:
            node.attrs["to"] = TensorProto.FLOAT
    for tensor in tensors:
        if isinstance(tensor, gs.Constant):
            if tensor.values.dtype == ml_dtypes.bfloat16:
                tensor.values = tensor.values.astype(np.float32)
        elif isinstance(tensor.dtype, int) and tensor.dtype == TensorProto.BFLOAT16:
            tensor.dtype = np.dtype(np.float32)
