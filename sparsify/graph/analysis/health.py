"""Finds the stored tensors of a graph that no sound model has."""

import numpy as np
import onnx_graphsurgeon as gs

from sparsify.core.finite import is_finite
from sparsify.graph.nodes import all_nodes


def broken_tensors(graph: gs.Graph) -> list[str]:
    """The names of those with NaN, or with infinities where they have no use."""
    stored: dict[str, gs.Constant] = {}
    for node in all_nodes(graph):
        stored |= {each.name: each for each in node.inputs if isinstance(each, gs.Constant)}
        stored |= {
            each.name or node.outputs[0].name: each for each in node.attrs.values() if isinstance(each, gs.Constant)
        }
    return [name for name, each in stored.items() if not (is_finite(each.values) or _is_bound_or_mask(each.values))]


def _is_bound_or_mask(values: np.ndarray) -> bool:
    return bool(np.isinf(values).all() if values.size == 1 else ((values == 0) | (values == -np.inf)).all())
