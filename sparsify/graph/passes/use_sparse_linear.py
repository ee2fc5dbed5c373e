"""Puts 2:4 projections onto the cuSPARSELt plugin, which holds the weight as an attribute.

Before: q, k, v = (MatMul(x, W) + b for each);    Relu(MatMul(h, W) + b);            QDQ(MatMul(QDQ(x), QDQ(W)) + b)
After:  q, k, v = Split(SparsifySparseLinear(x)); SparsifySparseLinear<relu>(h);     DQ(SparsifySparseLinear(Q(x)))
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx_graphsurgeon as gs

from sparsify.core.errors import InputError
from sparsify.core.layers import SPARSE_LINEAR
from sparsify.core.pattern import judge
from sparsify.graph.analysis.activations import activation_after
from sparsify.graph.analysis.constants import Constants
from sparsify.graph.analysis.linears import named_uses
from sparsify.graph.analysis.names import MERGED, query_key_value_order
from sparsify.graph.analysis.projections import encoder_projections, kinds_by_node
from sparsify.graph.editor import Editor
from sparsify.graph.nodes import other_operand, sole_reader
from sparsify.graph.plugins import DOMAIN, LOOKUP, linear_node_names
from sparsify.graph.quantization.products import quantised_product, rounding_after
from sparsify.graph.types import BFLOAT16, FLOAT16, dtype_of
from sparsify.native.cusparselt import ACTIVATIONS, shape_refusal

# Protobuf stops at 2 GiB, and TensorRT's parser is not known to read an attribute from external data.
MOST_BYTES = 1_900_000_000
_STAYS_OFF = "stays off the plugin: "


@dataclass(frozen=True)
class _Steps:
    input: np.ndarray
    weight: np.ndarray
    output: np.ndarray


@dataclass(frozen=True)
class _Layer:
    name: str
    node: gs.Node
    input: gs.Tensor
    matrix: np.ndarray  # [outputs, inputs]
    bias: np.ndarray
    output: gs.Variable  # for INT8, the levels
    steps: _Steps | None = None  # for INT8
    activation: str | None = None


def use_sparse_linear(edit: Editor, kinds: Collection[str]) -> None:
    layers = list(_layers(edit, kinds))
    has_calls = any(node.op == SPARSE_LINEAR for node in edit.graph.nodes)  # only those in INT8 come with a file
    is_int8 = has_calls or any(each.steps for each in layers)
    groups: dict[tuple[object, ...], list[_Layer]] = defaultdict(list)
    for layer in layers:
        if reason := _refusal(layer, is_int8):
            edit.decline(layer.name, _STAYS_OFF + reason)
        else:
            groups[id(layer.input), layer.matrix.shape, layer.steps and layer.steps.input.item()].append(layer)
    if not groups and not has_calls:
        why = edit.declined[0].reason.removeprefix(_STAYS_OFF) if edit.declined else "the encoder has none"
        raise InputError(f"No projection can go onto the plugin: {why}.", "Prune first, or use another layout.")
    if (size := sum(each.matrix.size * each.bias.itemsize for group in groups.values() for each in group)) > MOST_BYTES:
        raise InputError(
            f"The plugin's weights take {size / 1e9:.1f} GB, and must lie inside an ONNX file of under 2 GiB.",
            "Put fewer kinds onto the plugin, as with --layout up=plugin.",
        )
    # All are matched before any is replaced, since a replacement renames what its readers see.
    calls = [[_with_activation(edit, group[0])] if len(group) == 1 else group for group in groups.values()]
    heirs: dict[int, gs.Tensor] = {}
    for group in calls:
        _replace(edit, sorted(group, key=lambda each: query_key_value_order(each.name)), heirs)


def _layers(edit: Editor, kinds: Collection[str]) -> Iterator[_Layer]:
    constants, kind_of = Constants(edit.graph), kinds_by_node(edit.graph)
    plain = {id(each.node): each for each in encoder_projections(Editor(edit.graph))}
    for use, name, role in named_uses(edit.graph, constants):
        node = use.node
        if role != "encoder" or node.op == SPARSE_LINEAR or kind_of.get(id(node)) not in kinds:
            continue
        if len(use.tensor.outputs) > 1:
            edit.decline(name, _STAYS_OFF + "its weight is shared, and each call would hold a copy")
        elif (each := plain.get(id(node))) and node.op != "Conv":
            yield _Layer(name, node, each.input, each.matrix, _bias(each.bias, each.matrix), each.output)
        elif rounded := quantised_product(edit, constants, node):
            steps, bias = _Steps(rounded.before.step, rounded.steps, rounded.after.step), rounded.bias
            x, y = rounded.before.levels, rounded.after.levels
            yield _Layer(name, node, x, rounded.matrix, _bias(bias, rounded.steps), y, steps)
        else:
            edit.decline(name, _STAYS_OFF + "it is not a plain MatMul, or one quantised on every side")


def _bias(bias: gs.Constant | None, like: np.ndarray) -> np.ndarray:
    return np.zeros(len(like), like.dtype) if bias is None else bias.values


def _refusal(layer: _Layer, is_int8: bool) -> str | None:
    if is_int8 and not layer.steps:
        return "it is not INT8, and one file's plugin nodes share one body"
    if not is_int8 and layer.matrix.dtype not in (FLOAT16, BFLOAT16):
        return "it runs in fp32"
    if reason := shape_refusal(layer.matrix.shape[0], layer.matrix.shape[1], is_int8):
        return reason
    return None if judge(layer.matrix, 1, 0)[0] else "its weight is not 2:4"


def _with_activation(edit: Editor, layer: _Layer) -> _Layer:
    y, factors = layer.output, np.ones(len(layer.matrix), np.float32)
    if layer.steps:
        y = _real(y)
        scaling = None if edit.is_output(y) else sole_reader(y, "Mul")
        if scaling and isinstance(by := other_operand(scaling, y), gs.Constant) and by.values.shape == factors.shape:
            y, factors = scaling.outputs[0], by.values.astype(np.float32)
    if (found := activation_after(edit, y)) is None:
        return layer
    if found.name is None:
        why = "cuSPARSELt has only ReLU and GELU"
    elif layer.steps is None:
        if found.name == "relu" and dtype_of(found.output) == layer.matrix.dtype:
            return replace(layer, output=found.output, activation="relu")
        why = "cuSPARSELt has GELU for INT8 only" if found.name == "gelu" else "it runs in fp32"
    elif after := rounding_after(edit, found.output):
        steps = _Steps(layer.steps.input, _times(layer.steps.weight, factors), after.step)
        return replace(layer, bias=_times(layer.bias, factors), output=after.levels, steps=steps, activation=found.name)
    else:
        why = "its result is smoothed or stays in floats, and the plugin would round it first"
    edit.decline(layer.name, f"on the plugin, but without its activation: {why}")
    return layer


def _real(levels: gs.Variable) -> gs.Variable:
    """The result of the DequantizeLinear that alone reads `levels`."""
    return levels.outputs[0].outputs[0]


def _times(values: np.ndarray, factors: Any) -> np.ndarray:
    return (values.astype(np.float32) * factors).astype(values.dtype)


def _replace(edit: Editor, group: Sequence[_Layer], heirs: dict[int, gs.Tensor]) -> None:
    first, name = group[0], MERGED.join(each.name for each in group)
    edit.changed += [each.name for each in group]
    edit.at(first.node, first.name)
    # One call rounds with one step. A layer with a finer one is scaled up to it, and back afterwards.
    steps = [each.steps for each in group if each.steps]
    ratios = [float(max(x.output for x in steps)) / float(each.output) for each in steps] or [1.0] * len(group)
    tensors = {
        "weight": np.concatenate([each.matrix.T for each in group], axis=1).astype(first.bias.dtype, copy=False),
        "bias": np.concatenate([_times(each.bias, ratio) for each, ratio in zip(group, ratios, strict=True)]),
    }
    if steps:
        scales = np.concatenate([_times(each.weight, ratio) for each, ratio in zip(steps, ratios, strict=True)])
        tensors |= {
            "input_scale": steps[0].input,
            "weight_scales": scales,
            "output_scale": max(x.output for x in steps),
        }
    x = heirs.get(id(first.input), first.input)
    node = edit.node(SPARSE_LINEAR, [x], name=linear_node_names(name)[0])
    node.domain, (y,) = DOMAIN, node.outputs
    node.attrs = {key: gs.Constant(f"{name}.{key}", np.asarray(each, order="C")) for key, each in tensors.items()}
    node.attrs |= {"activation": ACTIVATIONS.index(first.activation), **LOOKUP}
    y.dtype, y.shape = first.matrix.dtype, x.shape and [*x.shape[:-1], len(tensors["bias"])]
    if len(group) == 1:
        heirs[id(first.output)] = y
        edit.replace(first.output, y)
        return
    if steps:
        y = edit.add("DequantizeLinear", y, edit.constant(tensors["output_scale"]), edit.constant(0, y.dtype))
    parts = edit.node("Split", [y, edit.ints(*[len(first.matrix)] * len(group))], len(group), axis=-1).outputs
    for layer, part, ratio in zip(group, parts, ratios, strict=True):
        old = _real(layer.output) if steps else layer.output
        heirs[id(old)] = heir = part if ratio == 1 else edit.apply("Mul", part, 1 / ratio)
        edit.replace(old, heir)
