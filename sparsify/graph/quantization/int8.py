"""Puts symmetric INT8 Q/DQ around each projection. Attention, LayerNorm and the head stay in floats.

Before: y = MatMul(x, W) + b
After:  y = QDQ(MatMul(QDQ(x / s), QDQ(s W / t)) + b / t) * t

TensorRT picks a sparse INT8 tactic only where the product's output is quantised too. Rounding keeps every zero.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_graphsurgeon as gs

from sparsify.graph.analysis.projections import Projection, encoder_projections
from sparsify.graph.editor import Editor
from sparsify.graph.probe import ProbeBatch
from sparsify.graph.quantization.ranges import ChannelRange, measure_ranges
from sparsify.graph.quantization.scaling import scale_input, scale_output, weight_steps
from sparsify.graph.types import dtype_of

_MOST_NOISE = 0.1


def quantize_to_int8(edit: Editor, calibration: Sequence[ProbeBatch]) -> None:
    groups: dict[str, list[Projection]] = defaultdict(list)  # one quantiser for Q, K and V lets TensorRT merge them
    axes: dict[str, int] = {}
    for projection in encoder_projections(edit):
        groups[projection.input.name].append(projection)
        axis = 1 if projection.node.op == "Conv" else -1
        axes |= {projection.input.name: axis, projection.output.name: axis}
    ranges = measure_ranges(edit.graph, axes, calibration) if axes else {}
    outputs = {each.name: ranges[each.output.name] for group in groups.values() for each in group}
    for name, group in groups.items():
        scaling = scale_input(ranges[name], [(each.matrix, outputs[each.name]) for each in group])
        if not scaling.noise <= _MOST_NOISE:
            for each in group:
                edit.decline(each.name, f"stays in fp16: outliers would add {scaling.noise:.0%} of noise in INT8")
            continue
        edit.at(group[0].node, f"{group[0].name}/input")
        x = group[0].input
        if scaling.factors is not None:
            x = _scaled(edit, x, 1 / scaling.factors, group[0])
        x = _rounded(edit, x, np.asarray(scaling.step))
        for each in group:
            _quantize(edit, each, x, scaling.factors, outputs[each.name])


def _quantize(
    edit: Editor, projection: Projection, x: gs.Tensor, smoothing: np.ndarray | None, y: ChannelRange
) -> None:
    weight, bias, dtype = projection.weight, projection.bias, projection.weight.values.dtype
    factors, step = scale_output(y)
    matrix = projection.matrix.astype(np.float32) * (1 if smoothing is None else smoothing) / factors[:, None]
    values = (matrix if projection.output_axis == 0 else matrix.T).reshape(weight.shape).astype(dtype)
    edit.changed.append(projection.name)
    edit.at(projection.node, f"{projection.name}/weight")
    rounded = _rounded(edit, edit.renew(weight, values), weight_steps(matrix), axis=projection.output_axis)
    projection.node.inputs[0], projection.node.inputs[1] = x, rounded
    if bias is not None:
        place = next(place for place, tensor in enumerate(projection.last.inputs) if tensor is bias)
        projection.last.inputs[place] = edit.renew(bias, (bias.values / factors).astype(dtype))
    edit.at(projection.last, f"{projection.name}/output")
    output, readers = projection.output, list(projection.output.outputs)
    edit.replace(output, _scaled(edit, _rounded(edit, output, np.asarray(step)), factors, projection), readers)


def _scaled(edit: Editor, x: gs.Tensor, factors: np.ndarray, projection: Projection) -> gs.Tensor:
    shape = (-1, 1, 1) if projection.node.op == "Conv" else (-1,)
    return edit.add("Mul", x, edit.constant(factors.reshape(shape), dtype_of(x)))


def _rounded(edit: Editor, x: gs.Tensor, steps: np.ndarray, **axis: Any) -> gs.Tensor:
    # TensorRT 8 needs the zero point spelled out.
    grid = edit.constant(steps, dtype_of(x)), edit.constant(np.zeros(steps.shape, np.int8))
    return edit.add("DequantizeLinear", edit.add("QuantizeLinear", x, *grid, **axis), *grid, **axis)
