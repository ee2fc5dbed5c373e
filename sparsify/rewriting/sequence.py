"""The passes, in order. Each that changes the graph is checked before the next."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import onnx_graphsurgeon as gs

from sparsify.core.errors import InputError
from sparsify.core.layers import Skipped
from sparsify.core.parity import Parity
from sparsify.core.progress import step
from sparsify.graph.editor import Editor, infer_all
from sparsify.graph.nodes import all_nodes, node_name
from sparsify.graph.parser_check import require_parsed
from sparsify.graph.passes.expose_weights import expose_weights
from sparsify.graph.passes.fold_constants import fold_constants
from sparsify.graph.passes.fuse_layer_norm import fuse_layer_norm
from sparsify.graph.passes.lower_layer_norm import lower_layer_norm
from sparsify.graph.passes.lower_to_conv import lower_to_conv
from sparsify.graph.passes.pack_qkv import pack_qkv
from sparsify.graph.passes.restore_matmul import restore_matmul
from sparsify.graph.passes.set_opset import set_opset
from sparsify.graph.passes.set_precision import set_precision
from sparsify.graph.passes.split_mlp import split_mlp
from sparsify.graph.passes.tame_masks import tame_masks
from sparsify.graph.passes.unfuse import unfuse
from sparsify.graph.passes.use_plugins import use_argmax_plugins, use_sparse_relu
from sparsify.graph.passes.use_sparse_linear import use_sparse_linear
from sparsify.graph.probe import Case, random_cases
from sparsify.graph.quantization.int8 import quantize
from sparsify.graph.types import FLOATS, dtype_of
from sparsify.rewriting.options import TOLERANCES, Form
from sparsify.rewriting.verifier import Verifier

_OLDEST_OPSET = 11
_LAYER_NORM_OPSET = 17
_FP16_SCALES_OPSET = 19
_MOST_ROUNDS = 8


@dataclass
class Change:
    name: str  # of the pass
    count: int
    first: list[str]  # a few of the nodes or layers


@dataclass
class Outcome:
    changes: list[Change] = field(default_factory=list)
    declined: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def apply_passes(
    graph: gs.Graph, form: Form, text: Sequence[Case], traced: Mapping[str, str] | None = None
) -> tuple[Outcome, Parity]:
    """Changes `graph` in place. `text` calibrates INT8, and `traced` gives modules by node name."""
    if graph.opset < _OLDEST_OPSET:
        raise InputError(f"The graph has opset {graph.opset}.", f"Export it again at opset {_OLDEST_OPSET} or later.")
    run, target = _Passes(graph, form, text), form.target
    is_quantised = any(node.op == "DequantizeLinear" for node in all_nodes(graph))
    floats = "fp32" if is_quantised and target.is_8 else form.floats
    has_scales = (is_quantised or form.precision == "int8") and floats != "fp32"
    opset = max(graph.opset, _FP16_SCALES_OPSET if has_scales else _LAYER_NORM_OPSET)

    run("expose weights", expose_weights, traced)
    run("fold constants", fold_constants)
    run(f"move to opset {opset}", set_opset, opset)
    for _ in range(_MOST_ROUNDS):  # a definition or a branch may hold more to spell out or to fold
        if not run("unfuse", unfuse, target) + run("fold constants", fold_constants):
            break
    require_parsed(graph, target, besides=("LayerNormalization",))
    run.verifier.require_runnable()
    run("expose weights", expose_weights)
    run("restore 3-D MatMuls", restore_matmul)
    run("fuse LayerNorm", fuse_layer_norm)
    run("tame masks", tame_masks)
    run.loosen(floats)
    run(f"convert to {floats}", set_precision, FLOATS[floats], run.verifier.peaks() if floats == "fp16" else {})
    if kinds := form.kinds_in("conv"):
        run("lower to convolutions", lower_to_conv, kinds)
    if form.pack_qkv:
        run("pack Q, K and V", pack_qkv)
    if not target.parses("LayerNormalization"):
        run("spell out LayerNorm", lower_layer_norm, form.precision != "fp32" or is_quantised)
    run(f"move to opset {min(opset, target.max_opset)}", set_opset, min(opset, target.max_opset))
    if form.precision == "int8":
        run.loosen("int8")
        run("quantise", quantize, text)
    require_parsed(graph, target)
    if kinds := form.kinds_in("plugin"):
        run("use the sparse linear", use_sparse_linear, kinds)
    if form.split_mlp:
        run("split the MLP", split_mlp)
    if form.plugins.argmax and not run("use the argmax plugins", use_argmax_plugins):
        run.outcome.notes.append("No ArgMax or ArgMin went onto a plugin. `export --argmax` adds one to a model.")
    if form.plugins.sparse_relu and not run("use sparse relu", use_sparse_relu, form.plugins.relu_capacity):
        run.outcome.notes.append("No Relu went onto the plugins.")
    if floats == "fp32" != form.precision:
        run.outcome.notes.append(f"{target} reads scales as fp32, so the floats stay fp32; `build` allows fp16.")
    return run.finish()


class _Passes:
    def __init__(self, graph: gs.Graph, form: Form, text: Sequence[Case]) -> None:
        self._graph, self._given_tolerance = graph, form.tolerance
        self._declared = [output.shape for output in graph.outputs]
        _prepare(graph)
        present = {dtype_of(tensor) for tensor in graph.tensors().values()} - {None}
        self._precision = next((name for name in ("bf16", "fp16") if FLOATS[name] in present), "fp32")
        self.outcome = Outcome()
        with step("Running the graph as it is"):
            self.verifier = Verifier(graph, [*random_cases(graph), *text[:1]])

    def __call__(self, title: str, apply: Callable[..., None], *args: Any) -> int:
        """Returns the number of changes."""
        edit, opset = Editor(self._graph, self.verifier.shapes), self._graph.opset
        apply(edit, *args)
        self.outcome.declined += [each for each in edit.declined if each not in self.outcome.declined]
        if not edit.changed and opset == self._graph.opset:
            return 0
        with step(f"Checking the pass {title!r}"):
            edit.finish()
            self.verifier.check(title, self._tolerance, text_only=self._precision == "int8")
        if earlier := next((change for change in self.outcome.changes if change.name == title), None):
            earlier.count += len(edit.changed)
        else:
            self.outcome.changes.append(Change(title, len(edit.changed), edit.changed[:3]))
        return len(edit.changed)

    def loosen(self, precision: str) -> None:
        self._precision = max(self._precision, precision, key=TOLERANCES.__getitem__)

    def finish(self) -> tuple[Outcome, Parity]:
        for output, declared in zip(self._graph.outputs, self._declared, strict=False):
            if isinstance(output, gs.Variable) and (seen := self.verifier.shapes.get(output.name)):
                output.shape = declared if declared and len(declared) == len(seen[0]) else [None] * len(seen[0])
        parity = self.verifier.finish(self._tolerance, text_only=self._precision == "int8")
        self.outcome.notes += self.verifier.notes
        return self.outcome, parity

    @property
    def _tolerance(self) -> float:
        return self._given_tolerance or TOLERANCES[self._precision]


def _prepare(graph: gs.Graph) -> None:
    """A report finds a node by its name, so each gets its own."""
    graph.cleanup().toposort()
    edit, seen = Editor(graph), set()
    for node in all_nodes(graph):
        if not node.name or node.name in seen:
            node.name = edit.unique(node_name(node))
        seen.add(node.name)
    infer_all(graph)
