"""The source Linears of any ONNX graph: name, role, shape, and whether each is 2:4."""

import numpy as np
import onnx_graphsurgeon as gs

from sparsify.core.errors import InputError, first_line
from sparsify.core.layers import SPARSE_LINEAR, Linear, Role, Skipped, role_from_name
from sparsify.core.pattern import judge
from sparsify.graph.analysis.constants import Constants
from sparsify.graph.analysis.names import MERGED, revealed_module
from sparsify.graph.analysis.roles import structural_roles
from sparsify.graph.analysis.weights import WeightUse, unread_products, weight_uses
from sparsify.graph.nodes import node_name
from sparsify.graph.plugins import BODY_PRODUCT, linear_node_names


def named_uses(graph: gs.Graph, constants: Constants) -> list[tuple[WeightUse, str, Role]]:
    """Uses of one weight by one module share a name. Any other use has its own."""
    uses = list(weight_uses(graph, constants))
    names: dict[tuple[str, str, int], str] = {}
    taken: set[str] = set()
    found = []
    for use, role in zip(uses, structural_roles(graph, constants, uses), strict=True):
        name = revealed_module(use, constants) or constants.sources(use.tensor)[0].name
        key = name, use.tensor.name, use.reduction_axis
        names.setdefault(key, f"{name} ({node_name(use.node)})" if name in taken else name)
        taken.add(name)
        found.append((use, names[key], role_from_name(name) or role))
    return found


def find_linears(graph: gs.Graph) -> tuple[list[Linear], list[Skipped]]:
    """The Linears, and the nodes whose weights cannot be read."""
    constants = Constants(graph)
    by_name: dict[str, list[Linear]] = {}
    for use, name, role in named_uses(graph, constants):
        if name not in by_name:
            by_name[name] = describe(use, constants, name, role, weight_value(use, constants))
        for linear in by_name[name]:
            linear.nodes.extend(linear_node_names(name) if is_on_plugin(use) else [node_name(use.node)])
    return [linear for parts in by_name.values() for linear in parts], unread_layers(graph, constants)


def is_on_plugin(use: WeightUse) -> bool:
    """A file's functions are inlined when it is read."""
    return use.node.op == SPARSE_LINEAR or use.node.name.startswith(BODY_PRODUCT)


def unread_layers(graph: gs.Graph, constants: Constants) -> list[Skipped]:
    return [
        Skipped(node_name(node), f"the weight layout of {node.op} is not known to sparsify")
        for node in unread_products(graph, constants)
    ]


def weight_value(use: WeightUse, constants: Constants) -> np.ndarray:
    try:
        return use.value(constants)
    except Exception as error:  # onnx's reference operators raise whatever NumPy does
        raise InputError(
            f"Cannot evaluate the weight of {node_name(use.node)} ({first_line(error)}).",
            "Export the model again, or fold its constants with `polygraphy surgeon sanitize --fold-constants`.",
        ) from error


def merged_parts(name: str, use: WeightUse, weight: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """Each module of a weight that stacks several, with a view of its part."""
    names = name.split(MERGED)
    if weight.shape[use.output_axis] % len(names) or not all(names):
        return [(name, weight)]
    return list(zip(names, np.split(weight, len(names), use.output_axis), strict=True))


def describe(use: WeightUse, constants: Constants, name: str, role: Role, weight: np.ndarray) -> list[Linear]:
    if weight.ndim < 2 or not weight.size:
        return []
    producer = use.tensor.inputs[0] if use.tensor.inputs else None
    while producer is not None and producer.op in ("Transpose", "Identity", "Cast") and producer.inputs[0].inputs:
        producer = producer.i()
    dtype = weight.dtype
    if producer is not None and producer.op == "DequantizeLinear":
        stored = producer.inputs[-1] if len(producer.inputs) == 3 and producer.inputs[2].name else producer.inputs[0]
        dtype = constants.value(stored).dtype  # a zero point has the type of the values, and is far smaller
    elif is_on_plugin(use) and ("weight_scales" in use.node.attrs or (producer is not None and producer.op == "Mul")):
        dtype = np.dtype(np.int8)  # as the plugin runs it
    axes = use.reduction_axis, use.output_axis
    return [
        Linear(module, role, (part.shape[axes[1]], part.shape[axes[0]]), dtype.name, *judge(part, *axes))
        for module, part in merged_parts(name, use, weight)
    ]
