"""The ONNX function that each plugin node runs as without its plugin."""

import onnx
import onnx.parser

from sparsify.core.layers import SPARSE_LINEAR
from sparsify.graph.plugins import ARG_OPS, DOMAIN, PLUGIN_OPS, SPARSE_RELU, SPMM
from sparsify.graph.plugins.linear_body import linear_body

# The inputs' names have a prefix: where the graph has a tensor of the same name, TensorRT's parser reads that one.
_ARG_BODY = """
    {name} <axis, keepdims, select_last_index, plugin_namespace, plugin_version> (sparsify_x) => (indices) {{
        indices = {op} <axis: int = @axis, keepdims: int = @keepdims, select_last_index: int = @select_last_index> (
            sparsify_x
        )
    }}
"""
_CONSTANTS = """
        zero = Constant <value = int64[1] {0}> ()
        one = Constant <value = int64[1] {1}> ()
        last = Constant <value = int64[1] {-1}> ()
        first_axis = Constant <value = int64 {0}> ()
"""
_BODIES = {
    **{name: _ARG_BODY.format(name=name, op=op) for op, name in ARG_OPS.items()},
    SPARSE_RELU: """
    SparsifySparseRelu <capacity, plugin_namespace, plugin_version>
    (sparsify_x) => (starts, columns, values, count, overflow) {
        CONSTANTS
        matrix = Flatten <axis = -1> (sparsify_x)
        nothing = CastLike (first_axis, sparsify_x)
        dropped = LessOrEqual (matrix, nothing)
        kept = Not (dropped)
        places = NonZero (kept)
        second_row = Constant <value = int64 {1}> ()
        all_columns = Gather (places, second_row)
        pairs = Transpose (places)
        all_values = GatherND (matrix, pairs)
        total = Shape (all_columns)

        capacity = Constant <value_int: int = @capacity> ()
        room = Unsqueeze (capacity, zero)
        is_fixed = Greater (room, zero)
        size = Where (is_fixed, room, total)
        no_columns = Expand (first_axis, room)
        no_values = Expand (nothing, room)
        padded_columns = Concat <axis = 0> (all_columns, no_columns)
        padded_values = Concat <axis = 0> (all_values, no_values)
        columns = Slice (padded_columns, zero, size)
        values = Slice (padded_values, zero, size)

        ones = Cast <to = 7> (kept)
        lengths = ReduceSum <keepdims = 0> (ones, one)
        ends = CumSum (lengths, first_axis)
        all_starts = Concat <axis = 0> (zero, ends)
        starts = Min (all_starts, size)
        scalar_total = Squeeze (total, zero)
        count = Cast <to = 6> (scalar_total)
        is_over = Greater (total, size)
        scalar_over = Squeeze (is_over, zero)
        overflow = Cast <to = 6> (scalar_over)
    }""",
    # Entries past the last row's end, which pad a fixed capacity, land in one more row that is then cut off.
    SPMM: """
    SparsifySpMM <plugin_namespace, plugin_version>
    (sparsify_starts, sparsify_columns, sparsify_values, sparsify_dense) => (y) {
        CONSTANTS
        entries = Shape (sparsify_columns)
        height = Shape (sparsify_starts)
        ends = Slice (sparsify_starts, one, height)
        slots = Add (entries, one)
        blank = Expand (first_axis, slots)
        row_count = Shape (ends)
        steps = Expand (one, row_count)
        marks = ScatterElements <reduction = "add"> (blank, ends, steps)
        padded_rows = CumSum (marks, first_axis)
        rows = Slice (padded_rows, zero, entries)

        dense_shape = Shape (sparsify_dense)
        width = Slice (dense_shape, zero, one)
        shape = Concat <axis = 0> (height, width)
        nothing = CastLike (first_axis, sparsify_values)
        empty = Expand (nothing, shape)
        row_column = Unsqueeze (rows, one)
        column_column = Unsqueeze (sparsify_columns, one)
        pairs = Concat <axis = 1> (row_column, column_column)
        padded = ScatterND (empty, pairs, sparsify_values)
        matrix = Slice (padded, zero, last, zero)
        y = MatMul (matrix, sparsify_dense)
    }""",
}


def plugin_ops(model: onnx.ModelProto) -> list[str]:
    return sorted({node.op_type for node in model.graph.node if node.domain == DOMAIN} & set(PLUGIN_OPS))


def add_bodies(model: onnx.ModelProto) -> None:
    for op in plugin_ops(model):
        opset = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
        header = f'<domain: "{DOMAIN}", opset_import: ["" : {opset}]>'
        nodes = [node for node in model.graph.node if node.op_type == op]
        body = linear_body(op, nodes) if op == SPARSE_LINEAR else _BODIES[op].replace("CONSTANTS", _CONSTANTS)
        model.functions.append(onnx.parser.parse_function(header + body))
