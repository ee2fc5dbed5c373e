"""Turns each form of attention mask into one tensor to add to the scores, which all blocks share."""

import onnx_graphsurgeon as gs

from sparsify.graph.editor import Editor
from sparsify.graph.nodes import producer, refusal
from sparsify.graph.types import INT64, dtype_of, rank_of

# transformers masks with the dtype's minimum, which in fp16 overflows when a score is added to it.
# This leaves half of fp16's range for the score.
MASKED = -30000.0
_RUNTIME_DEFAULT = -10000.0


class Masks:
    def __init__(self, edit: Editor) -> None:
        self._edit = edit
        self._made: dict[tuple[object, ...], gs.Tensor] = {}

    def from_kept(self, kept: gs.Tensor, like: gs.Tensor, value: float = MASKED) -> gs.Tensor:
        if (key := ("kept", kept.name, dtype_of(like), value)) not in self._made:
            edit = self._edit
            self._made[key] = edit.apply("Mul", edit.cast(edit.add("Not", kept), dtype_of(like)), value)
        return self._made[key]

    def from_runtime(self, node: gs.Node, mask: gs.Tensor | None, keys: gs.Tensor) -> gs.Tensor | None:
        """ONNX Runtime's forms. `keys` has the batch and the sequence as its first axes."""
        if mask is None:
            return None
        edit, rank = self._edit, rank_of(mask)
        if rank not in (1, 2, 3):
            raise refusal(node, "its mask has an unknown rank" if rank is None else f"its mask has {rank} axes")
        if (key := ("runtime", mask.name)) not in self._made:
            if rank == 1:
                kept = self._between_ends(mask, keys)
            else:
                kept = edit.add("Greater", mask, edit.constant(0, dtype_of(mask)))
            self._made[key] = edit.add("Unsqueeze", kept, edit.ints(1) if rank == 3 else edit.ints(1, 2))
        return self.from_kept(self._made[key], keys, max(node.attrs.get("mask_filter_value", _RUNTIME_DEFAULT), MASKED))

    def _between_ends(self, index: gs.Tensor, keys: gs.Tensor) -> gs.Tensor:
        """An index holds each row's end. If it is twice as long as the batch, the starts follow."""
        edit = self._edit
        positions, wide = edit.positions(keys, 1), edit.cast(index, INT64)

        def column(values: gs.Tensor) -> gs.Tensor:
            return edit.add("Unsqueeze", values, edit.ints(1))

        if producer(index, "ReduceSum"):
            return edit.add("Less", positions, column(wide))
        # The batch is dynamic, so only the running graph can tell the two forms apart.
        batch = edit.dims(keys, 0, 1)
        ends = edit.add("Slice", wide, edit.ints(0), batch)
        twice = edit.add("Add", batch, batch)
        starts = edit.add("Slice", edit.add("Concat", wide, ends, axis=0), batch, twice)
        has_starts = edit.cast(edit.add("Equal", edit.add("Shape", index), twice), INT64)
        before_start = edit.add("Less", positions, column(edit.add("Mul", starts, has_starts)))
        return edit.add("And", edit.add("Less", positions, column(ends)), edit.add("Not", before_start))
