"""The magnitude rule on an ONNX file. It changes stored weights and nothing else, wherever it can."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import onnx
import onnx_graphsurgeon as gs
from onnx import numpy_helper

from sparsify.core.errors import OUR_FAULT, GateError, InputError, name_some
from sparsify.core.layers import SPARSE_LINEAR, Linear, Role, Skipped
from sparsify.core.pattern import magnitude_mask
from sparsify.core.selection import WHAT_IS_PRUNABLE, Selection
from sparsify.graph.analysis.constants import Constants
from sparsify.graph.analysis.linears import describe, merged_parts, named_uses, unread_layers, weight_value
from sparsify.graph.analysis.names import MERGED
from sparsify.graph.analysis.weights import WeightUse
from sparsify.graph.files.onnx_file import OnnxFile
from sparsify.graph.files.protos import model_graphs
from sparsify.graph.files.storage import DetachedModel
from sparsify.graph.nodes import node_name
from sparsify.graph.plugins.bodies import plugin_ops

_SAME_PLACES = ("Identity", "Cast", "QuantizeLinear", "DequantizeLinear")
_RESHAPING = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")


class GraphPruning:
    def __init__(self, file: OnnxFile, selection: Selection) -> None:
        file.keep_calls(plugin_ops(file.detached.model))
        self._file, self._selection, self._constants = file, selection, Constants(file.graph)
        self._small: dict[str, np.ndarray] = {}  # changed tensors that the model itself holds
        self._own_copies: list[tuple[str, Sequence[WeightUse], np.ndarray]] = []
        self.layers: list[Linear] = []
        self.skipped: list[Skipped] = unread_layers(file.graph, self._constants)
        self.notes: list[str] = []

    def run(self) -> DetachedModel:
        by_name: dict[tuple[str, Role], list[WeightUse]] = defaultdict(list)
        for use, name, role in named_uses(self._file.graph, self._constants):
            by_name[name, role].append(use)
        self._selection.require_matches(part for name, _ in by_name for part in name.split(MERGED))
        for (name, role), uses in by_name.items():
            self._prune(name, role, uses)
        if not self.layers:
            why = name_some(dict.fromkeys(each.reason for each in self.skipped)) or "it multiplies by no constant"
            raise InputError(f"There is nothing to prune in {self._file.paths[0]}: {why}.", WHAT_IS_PRUNABLE)
        return self._pruned_model()

    def _prune(self, name: str, role: Role, uses: Sequence[WeightUse]) -> None:
        use = uses[0]
        weight, axes = weight_value(use, self._constants), (use.reduction_axis, use.output_axis)
        if weight.ndim < 2 or not weight.size:
            return
        kept, chosen = np.ones(weight.shape, np.bool_), []
        for (module, part), (_, mask) in zip(*(merged_parts(name, use, each) for each in (weight, kept)), strict=True):
            shape = part.shape[axes[1]], part.shape[axes[0]]
            if reason := self._selection.skip_reason(module, role, shape) or _unprunable(use, self._constants):
                self.skipped.append(Skipped(module, reason))
            else:
                _require_finite(part, module)
                mask[...] = magnitude_mask(part, use.reduction_axis)
                chosen.append(module)
        if not chosen:
            return
        pruned = self._prune_in_place(uses, kept)
        if pruned is None:
            if any(node.op == "DequantizeLinear" for node in _chain(use.tensor)):
                why = "its quantised weight is shared or computed; prune the file that it was quantised from"
                self.skipped += [Skipped(module, why) for module in chosen]
                return
            self._own_copies.append((name, uses, pruned := _masked(weight, kept)))
        nodes = [node_name(each.node) for each in uses]
        for layer in describe(use, self._constants, name, role, pruned):
            if layer.name in chosen:
                if not layer.is_2_4:
                    raise GateError(f"{layer.name} is not 2:4 after pruning.", OUR_FAULT)
                self.layers.append(replace(layer, nodes=nodes))

    def _prune_in_place(self, uses: Sequence[WeightUse], kept: np.ndarray) -> np.ndarray | None:
        """Returns the weight as the product now sees it, or None if that would change another."""
        tensor, arrays = uses[0].tensor, self._file.detached.arrays
        if len(tensor.outputs) > len(uses) or (found := self._stored_source(tensor, kept)) is None:
            return None
        source, mask = found
        values = _masked(self._constants.value(source), mask)
        (source if isinstance(source, gs.Constant) else source.inputs[0].attrs["value"]).values = values
        (arrays if source.name in arrays else self._small)[source.name] = values
        return weight_value(uses[0], self._constants)

    def _stored_source(self, tensor: gs.Tensor, kept: np.ndarray) -> tuple[gs.Tensor, np.ndarray] | None:
        """The stored tensor that only this weight is made from, and the mask in its layout."""
        while not isinstance(tensor, gs.Constant):
            node = tensor.inputs[0]
            if node.op == "Constant":
                return (tensor, kept) if isinstance(node.attrs.get("value"), gs.Constant) else None
            tensor = node.inputs[0]
            if node.op == "Transpose":
                kept = kept.transpose(np.argsort(node.attrs["perm"]) if "perm" in node.attrs else None)
            elif node.op in _RESHAPING:
                kept = kept.reshape(self._constants.value(tensor).shape)
            elif node.op not in _SAME_PLACES and (
                node.op != "Mul" or self._constants.value(tensor).shape != kept.shape
            ):
                return None
            if len(tensor.outputs) > 1:
                return None
        return tensor, kept

    def _pruned_model(self) -> DetachedModel:
        file = self._file
        model = file.detached.model
        made_here = {name for graph in model_graphs(model) for name in _stored_tensors(graph)}
        has_inlined = len(model.functions) > len(file.inlined.functions)
        if has_inlined and (self._own_copies or not self._small.keys() <= made_here):
            self.notes.append("Its local functions were inlined, to reach their weights.")
            model = file.inlined
        for graph in model_graphs(model):
            for name, tensor in _stored_tensors(graph).items():
                if name in self._small:
                    tensor.CopyFrom(numpy_helper.from_array(self._small[name], tensor.name))
        pruned = DetachedModel(model, file.detached.arrays)
        by_output = {node.output[0]: node for graph in model_graphs(model) for node in graph.node if node.output}
        for module, uses, values in self._own_copies:
            name = f"{module}.weight_pruned"
            while name in made_here or name in by_output:
                name = f"_{name}"
            made_here.add(name)
            pruned.add(name, values)
            for use in uses:
                by_output[use.node.outputs[0].name].input[use.operand] = name
        if self._own_copies:
            self.notes.append(
                f"{len(self._own_copies)} layers shared or computed their weight, and now read a pruned copy. "
                "`sparsify rewrite` drops what nothing reads."
            )
        return pruned


def _unprunable(use: WeightUse, constants: Constants) -> str | None:
    if use.zero_point is not None:
        return f"TensorRT does not run {use.node.op}; prune the file that it was quantised from"
    for node in _chain(use.tensor):
        if node.op == "DequantizeLinear" and len(node.inputs) > 2 and constants.value(node.inputs[2]).any():
            return "its zero point is not zero, which TensorRT does not take"
    return None


def _chain(tensor: gs.Tensor) -> Iterator[gs.Node]:
    while tensor.inputs and (node := tensor.inputs[0]).inputs:
        yield node
        tensor = node.inputs[0]


def _require_finite(weight: np.ndarray, module: str) -> None:
    if weight.dtype.kind != "i" and not np.isfinite(weight).all():
        raise InputError(f"{module} holds NaN or infinite values.", "Use a model from before they arose.")


def _masked(values: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """On the bits, which is fast for any type and leaves no negative zeros."""
    return (values.view(f"u{values.itemsize}") * kept).view(values.dtype)


def _stored_tensors(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    constants = {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    on_plugin = [
        each.t for node in graph.node if node.op_type == SPARSE_LINEAR for each in node.attribute if each.t.name
    ]
    return {tensor.name: tensor for tensor in (*graph.initializer, *on_plugin)} | constants
