"""Lowers each projection to a 1x1 convolution, the form with which demoBERT got sparse tactics on TensorRT 8.

Before: q, k, v = (MatMul(x, W) + b for each); ...; LayerNormalization(MatMul(h, W) + b + x)     on [B, S, C]
After:  q, k, v = Split(Conv(x, W_qkv, b_qkv)); ...; LayerNormalization(Conv(h, W, b) + x)      on [B*S, C, 1, 1]

The two layouts are the same in memory. Activations leave the second only for attention and for the outputs.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import onnx_graphsurgeon as gs

from sparsify.graph.analysis.names import MERGED, query_key_value_order
from sparsify.graph.analysis.projections import ELEMENTWISE_OPS, Projection, encoder_projections, kinds_by_node
from sparsify.graph.editor import Editor

Seen = list[tuple[int, ...]]


def lower_to_conv(edit: Editor, kinds: Collection[str]) -> None:
    kind_of = kinds_by_node(edit.graph)
    by_input: dict[tuple[object, ...], list[Projection]] = defaultdict(list)
    for projection in encoder_projections(edit):
        if projection.node.op != "Conv" and kind_of[id(projection.node)] in kinds:
            by_input[id(projection.input), projection.matrix.shape, projection.weight.values.dtype].append(projection)
    groups = {id(x[0].node): sorted(x, key=lambda each: query_key_value_order(each.name)) for x in by_input.values()}
    absorbed = {id(node) for group in by_input.values() for each in group for node in (each.node, each.last)}
    layout = _ConvLayout(edit)
    for node in list(edit.graph.nodes):
        if id(node) in groups:
            layout.convolve(node, groups[id(node)])
        elif id(node) not in absorbed:
            layout.follow(node)


class _ConvLayout:
    def __init__(self, edit: Editor) -> None:
        self._edit = edit
        self._seen: dict[str, Seen] = {name: list(shapes) for name, shapes in edit.shapes.items()}
        self._twins: dict[int, gs.Tensor] = {}  # a tensor in the convolution's layout, by the id of its plain form
        self._leading: dict[tuple[tuple[int, ...], ...], gs.Tensor] = {}

    def convolve(self, anchor: gs.Node, group: Sequence[Projection]) -> None:
        edit, name = self._edit, MERGED.join(each.name for each in group)
        edit.changed += [each.name for each in group]
        edit.at(anchor, group[0].name)
        x, matrix = group[0].input, np.concatenate([each.matrix for each in group])
        seen, width = self._seen[x.name], len(matrix) // len(group)
        stem = edit.take_name(group[0].weight) if name == group[0].weight.name.removesuffix(".weight") else None
        weight = gs.Constant(stem or edit.unique(f"{name}.weight"), np.ascontiguousarray(matrix[:, :, None, None]))
        biases = [np.zeros(width, matrix.dtype) if each.bias is None else each.bias.values for each in group]
        bias = edit.constant(np.concatenate(biases), name=f"{name}.conv_bias")
        y = edit.add("Conv", self._enter(x), weight, bias, name=f"{name}/Conv", kernel_shape=[1, 1])
        plain = self._leave(y, [(*shape[:-1], len(matrix)) for shape in seen])
        if len(group) == 1:
            self._swap(group[0].output, plain)
        else:
            parts = edit.node("Split", [plain, edit.ints(*[width] * len(group))], len(group), axis=-1).outputs
            for projection, part in zip(group, parts, strict=True):
                self._swap(projection.output, part)

    def follow(self, node: gs.Node) -> None:
        """Carry the layout through a node that treats each token alike."""
        if not any(id(tensor) in self._twins for tensor in node.inputs):
            return
        seen = self._seen.get(node.outputs[0].name)
        if not seen or any(map(self._edit.is_used, node.outputs[1:])):
            return
        is_norm = node.op == "LayerNormalization" and node.attrs.get("axis", -1) in (-1, len(seen[0]) - 1)
        if not (is_norm or node.op in ELEMENTWISE_OPS) or not all(self._fits(each, seen) for each in node.inputs):
            return
        edit = self._edit
        edit.at(node)
        inputs = [self._per_channel(x) if isinstance(x, gs.Constant) else self._enter(x) for x in node.inputs]
        attrs = node.attrs | ({"axis": 1} if is_norm else {})
        y = edit.add(node.op, *inputs, name=edit.take_name(node) if node.name else None, **attrs)
        self._swap(node.outputs[0], self._leave(y, seen))

    def _fits(self, tensor: gs.Tensor, seen: Seen) -> bool:
        if isinstance(tensor, gs.Constant):
            return tensor.values.size == 1 or tensor.values.size == tensor.shape[-1] == seen[0][-1]
        return self._seen.get(tensor.name) == seen

    def _per_channel(self, constant: gs.Constant) -> gs.Constant:
        return self._edit.renew(constant, constant.values.reshape(-1, 1, 1)) if constant.shape else constant

    def _enter(self, x: gs.Tensor) -> gs.Tensor:
        if id(x) not in self._twins:
            edit, seen = self._edit, self._seen[x.name]
            self._twins[id(x)] = edit.add("Reshape", x, edit.ints(-1, seen[0][-1], 1, 1))
            if (key := tuple(shape[:-1] for shape in seen)) not in self._leading:
                self._leading[key] = edit.dims(x, 0, -1)
        return self._twins[id(x)]

    def _leave(self, twin: gs.Tensor, seen: Seen) -> gs.Tensor:
        """Dropped again, unless something outside the layout reads it."""
        edit, leading = self._edit, self._leading[tuple(shape[:-1] for shape in seen)]
        plain = edit.add("Reshape", twin, edit.add("Concat", leading, edit.ints(seen[0][-1]), axis=0))
        self._twins[id(plain)] = twin
        return plain

    def _swap(self, old: gs.Tensor, new: gs.Tensor) -> None:
        seen = self._seen[old.name]
        self._edit.replace(old, new)
        self._seen[new.name] = seen
