"""Makes each weight a direct constant, as a sparse tactic needs, under its module's name where the graph reveals it.

Before: MatMul(x, Transpose(Mul(val_7, mask)))
After:  MatMul(x, encoder.layer.0.output.dense.weight)
"""

from collections.abc import Mapping

import numpy as np
import onnx_graphsurgeon as gs

from sparsify.core.layers import SPARSE_LINEAR
from sparsify.graph.analysis.constants import Constants
from sparsify.graph.analysis.linears import weight_value
from sparsify.graph.analysis.names import revealed_module
from sparsify.graph.analysis.weights import weight_uses
from sparsify.graph.editor import Editor


def expose_weights(edit: Editor, traced: Mapping[str, str] | None = None) -> None:
    """`traced` gives a node's module by the node's name."""
    constants, holders = Constants(edit.graph), edit.graph.tensors()
    uses = list(weight_uses(edit.graph, constants))
    uses = [use for use in uses if use.node.op != SPARSE_LINEAR and not _is_quantised(use.tensor)]
    modules = [revealed_module(use, constants) or (traced or {}).get(use.node.name) for use in uses]
    made: dict[tuple[int, str | None], gs.Constant] = {}
    for use, module in zip(uses, modules, strict=True):
        old, name = use.tensor, f"{module}.weight" if module else f"{use.node.outputs[0].name}.folded_weight"
        # A weight that another module reads too is copied, so that each can carry its own name.
        is_own = old.name == name and all(reader.op == use.node.op for reader in old.outputs)
        if isinstance(old, gs.Constant) and (is_own or not module):
            continue
        edit.change(use.node)
        values, sources = weight_value(use, constants), constants.sources(old)
        # A module that is called again, as in ALBERT, gets the same weight through nodes of its own.
        earlier = made.get(key := (id(sources[0]), module))
        if earlier is None or not np.array_equal(earlier.values, values):
            holder = holders.pop(name, None)
            is_spare = holder is not None and any(source is holder for source in sources)
            made[key] = edit.renew(holder, values) if is_spare else edit.constant(values, name=name)
        use.node.inputs[use.operand] = made[key]


def _is_quantised(tensor: gs.Tensor) -> bool:
    """TensorRT takes DequantizeLinear as the order to run in INT8, so it must stay."""
    return any(node.op == "DequantizeLinear" or any(map(_is_quantised, node.inputs)) for node in tensor.inputs)
