"""The source Linears of any ONNX graph: name, role, shape, and whether each is 2:4."""

import re

import onnx_graphsurgeon as gs

from sparsify.core.errors import InputError, first_line
from sparsify.core.layers import Linear, Role, Skipped, role_from_name
from sparsify.core.pattern import judge
from sparsify.graph.constants import Constants
from sparsify.graph.io import node_name
from sparsify.graph.roles import structural_roles
from sparsify.graph.weights import WeightUse, unread_products, weight_uses


def find_linears(graph: gs.Graph) -> tuple[list[Linear], list[Skipped]]:
    """The Linears, and the nodes whose weights cannot be read."""
    constants = Constants(graph)
    uses = list(weight_uses(graph, constants))
    by_weight: dict[tuple[str, str, int], Linear] = {}
    taken: set[str] = set()
    unread = [
        Skipped(node_name(node), f"the weight layout of {node.op} is not known to sparsify")
        for node in unread_products(graph, constants)
    ]
    for use, role in zip(uses, structural_roles(graph, constants, uses), strict=True):
        name = _module_name(use, constants)
        key = name, use.tensor.name, use.reduction_axis
        if key not in by_weight:
            unique = f"{name} ({node_name(use.node)})" if name in taken else name
            linear = _describe(use, constants, unique, role_from_name(name) or role)
            if linear is None:
                continue
            by_weight[key] = linear
            taken.add(name)
        by_weight[key].nodes.append(node_name(use.node))
    return list(by_weight.values()), unread


def _describe(use: WeightUse, constants: Constants, name: str, role: Role) -> Linear | None:
    try:
        weight = use.value(constants)
    except Exception as error:  # onnx's reference operators raise whatever NumPy does
        raise InputError(
            f"Cannot evaluate the weight of {node_name(use.node)} ({first_line(error)}).",
            "Export the model again, or fold its constants with `polygraphy surgeon sanitize --fold-constants`.",
        ) from error
    if weight.ndim < 2 or not weight.size:
        return None
    shape = weight.shape[use.output_axis], weight.shape[use.reduction_axis]
    producer = use.tensor.inputs[0] if use.tensor.inputs else None
    while producer is not None and producer.op in ("Transpose", "Identity", "Cast") and producer.inputs[0].inputs:
        producer = producer.i()
    quantised = producer is not None and producer.op == "DequantizeLinear"
    dtype = constants.value(producer.inputs[0]).dtype if producer is not None and quantised else weight.dtype
    return Linear(name, role, shape, dtype.name, *judge(weight, use.reduction_axis, use.output_axis))


def _module_name(use: WeightUse, constants: Constants) -> str:
    """Exporters leave the module's name on the weight, on the node or on the bias."""
    sources = [source.name for source in constants.sources(use.tensor)]
    for source in sources:
        named = re.fullmatch(r"(.+)\.weight(_orig|_quantized)?", source)
        # A masked-LM decoder is tied to the embeddings, and is not them.
        if named and "word_embeddings" not in source:
            return named[1]
    if scoped := re.fullmatch(r"/?(.+)/(MatMul|Gemm|Conv)(_\w+)?", use.node.name):
        return scoped[1].replace("/", ".")
    adds = [node for node in use.node.outputs[0].outputs if node.op in ("Add", "BiasGelu", "FastGelu")]
    for node in [use.node, *adds]:
        for tensor in node.inputs:
            if tensor in constants and tensor.name.endswith(".bias"):
                return tensor.name.removesuffix(".bias")
    return sources[0]
