"""Makes each weight a direct constant, as a sparse tactic needs.

Before: MatMul(x, Transpose(Mul(W, mask)))
After:  MatMul(x, W')
"""

import numpy as np
import onnx_graphsurgeon as gs

from sparsify.graph.constants import Constants
from sparsify.graph.weights import weight_uses


def fold_weights(graph: gs.Graph) -> None:
    constants = Constants(graph)
    for use in list(weight_uses(graph, constants)):
        # A weight with several readers is copied, so that each can carry its own module's name.
        if isinstance(use.tensor, gs.Constant) and len(use.tensor.outputs) == 1:
            continue
        if not _is_quantised(use.tensor):
            value = np.ascontiguousarray(constants.value(use.tensor))
            use.node.inputs[use.operand] = gs.Constant(f"{use.node.outputs[0].name}.folded_weight", value)
    graph.cleanup()


def _is_quantised(tensor: gs.Tensor) -> bool:
    """TensorRT takes DequantizeLinear as the order to run in INT8, so it must stay."""
    return any(node.op == "DequantizeLinear" or any(map(_is_quantised, node.inputs)) for node in tensor.inputs)
