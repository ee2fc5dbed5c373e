"""Runs a graph on small padded batches, to see its outputs and each tensor's shape and magnitude."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx
import onnx_graphsurgeon as gs
from onnx import TensorProto, helper

from sparsify.graph.analysis.constants import Constants
from sparsify.graph.analysis.inputs import InputRole, input_roles
from sparsify.graph.files.storage import detach_weights
from sparsify.graph.runtime import Feeds, GraphRunner
from sparsify.graph.types import INT64, dtype_of, is_float, static_dim

# The tokens in each row. Batch and sequence differ between the first two, which tells dynamic axes from static ones.
_LENGTHS = ((13, 8, 2), (7, 4), (7, 0))


@dataclass(frozen=True)
class ProbeBatch:
    feeds: Feeds
    # Graphs differ in what they give for a row that is all padding. There, only finiteness is judged.
    comparable: bool = True
    tokens: np.ndarray | None = None  # of real text: False at padding


@dataclass(frozen=True)
class ProbeResult:
    outputs: list[dict[str, np.ndarray]]  # for each batch
    shapes: dict[str, list[tuple[int, ...]]]
    peaks: dict[str, float]


def random_cases(graph: gs.Graph) -> list[ProbeBatch]:
    roles, generator = input_roles(graph), np.random.default_rng(0)
    return [
        ProbeBatch(
            {each.name: _random(each, roles[each.name], lengths, generator) for each in graph.inputs}, all(lengths)
        )
        for lengths in _LENGTHS
    ]


def _random(tensor: gs.Variable, role: InputRole, lengths: Sequence[int], generator: np.random.Generator) -> np.ndarray:
    rank = 2 if tensor.shape is None else len(tensor.shape)
    shape = [static_dim(tensor, axis) or (lengths[0] if axis else len(lengths)) for axis in range(rank)]
    row_lengths = np.resize(lengths, shape[0] if shape else 1)
    values: np.ndarray
    if role.rows:
        values = generator.integers(role.rows, size=shape)
    elif role.role == "attention_mask" and rank > 1:
        values = np.broadcast_to(np.arange(shape[-1]) < row_lengths.reshape(-1, *[1] * (rank - 1)), shape)
    elif is_float(tensor):
        values = generator.normal(size=shape)
    else:
        values = row_lengths if rank == 1 else np.zeros(shape)
    return np.array(values, dtype_of(tensor) or INT64, order="C")


def probe(graph: gs.Graph, batches: Sequence[ProbeBatch], peaks: bool = False) -> ProbeResult:
    """Raises whatever ONNX Runtime does."""
    constants, outputs = Constants(graph), {output.name for output in graph.outputs}
    nodes = (node for node in graph.nodes if "Sequence" not in node.op)
    made = (tensor for node in nodes for tensor in node.outputs if tensor.outputs or tensor.name in outputs)
    tensors = [each for each in (*graph.inputs, *made) if not each.is_empty() and each not in constants]
    tensors = [each for each in tensors if "float8" not in str(dtype_of(each))]  # ONNX Runtime has no Shape of those
    floats = [tensor for tensor in tensors if peaks and is_float(tensor)]
    detached = detach_weights(graph)
    model = detached.with_weights_as_inputs()
    # Measured inside the graph: fetching every tensor of a large model would take gigabytes.
    for tensor in tensors:
        model.graph.node.append(helper.make_node("Shape", [tensor.name], [f"{tensor.name}:shape"]))
    for tensor in floats:
        model.graph.node.extend(_peak_nodes(tensor.name))
    watched = [f"{each.name}:shape" for each in tensors] + [f"{each.name}:peak" for each in floats]
    runner = GraphRunner(model, detached.arrays, watched)
    runs = [runner(batch.feeds) for batch in batches]
    return ProbeResult(
        [{output.name: run[output.name] for output in graph.outputs} for run in runs],
        {each.name: [tuple(run[f"{each.name}:shape"].tolist()) for run in runs] for each in tensors},
        {each.name: float(np.fmax.reduce([run[f"{each.name}:peak"] for run in runs])) for each in floats},
    )


def _peak_nodes(name: str) -> list[onnx.NodeProto]:
    return [
        helper.make_node("Cast", [name], [f"{name}:wide"], to=TensorProto.FLOAT),
        helper.make_node("Abs", [f"{name}:wide"], [f"{name}:size"]),
        helper.make_node("ReduceMax", [f"{name}:size"], [f"{name}:peak"], keepdims=0),
    ]
