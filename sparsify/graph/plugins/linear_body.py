"""The ONNX function that SparsifySparseLinear runs as without its plugin.

TensorRT's parser finds a function by its name alone, so a file has one body, which covers what its nodes use.
"""

from collections.abc import Sequence

import onnx

from sparsify.graph.plugins import BODY_PRODUCT
from sparsify.native.cusparselt import ACTIVATIONS

_FLOAT_PRODUCT = """
    weight = Constant <value: tensor = @weight> ()
    ["{product}"] product = MatMul (sparsify_x, weight)
"""
# Without Q/DQ: TensorRT's parser fails on the second call of a function that holds one, whose layer name it repeats.
# And it takes an INT8 constant only before DQ, so the weight's levels are stored as floats.
_INT8_PRODUCT = """
    weight_levels = Constant <value: tensor = @weight> ()
    input_scale = Constant <value: tensor = @input_scale> ()
    weight_scales = Constant <value: tensor = @weight_scales> ()
    x_steps = CastLike (sparsify_x, bias)
    real = Mul (x_steps, input_scale)
    weight = Mul (weight_levels, weight_scales)
    ["{product}"] product = MatMul (real, weight)
"""
_ROUNDING = """
    output_scale = Constant <value: tensor = @output_scale> ()
    wide_least = Constant <value = float {{-128}}> ()
    wide_most = Constant <value = float {{127}}> ()
    least = CastLike (wide_least, bias)
    most = CastLike (wide_most, bias)
    steps = Div ({result}, output_scale)
    raised = Max (steps, least)
    clipped = Min (raised, most)
    rounded = Round (clipped)
    levels = Cast <to = 3> (rounded)
"""
_STEPS = {
    "relu": "relu = Relu (biased)",
    # The tanh form, which cuSPARSELt computes. x is scaled before it is squared, as fp16 needs.
    "gelu": """
        wide_cubic = Constant <value = float {0.035677408}> ()
        wide_slope = Constant <value = float {0.79788456}> ()
        wide_half = Constant <value = float {0.5}> ()
        cubic = CastLike (wide_cubic, bias)
        slope = CastLike (wide_slope, bias)
        half = CastLike (wide_half, bias)
        scaled = Mul (biased, cubic)
        square = Mul (scaled, biased)
        factor = Add (square, slope)
        angle = Mul (biased, factor)
        curve = Tanh (angle)
        half_curve = Mul (curve, half)
        gate = Add (half_curve, half)
        gelu = Mul (biased, gate)
    """,
}
_CHOICE = """
    {name}_number = Constant <value = int64 {{{number}}}> ()
    is_{name} = Equal (activation, {name}_number)
    after_{name} = Where (is_{name}, {name}, {otherwise})
"""


def linear_body(name: str, nodes: Sequence[onnx.NodeProto]) -> str:
    attributes = dict.fromkeys(each.name for node in nodes for each in node.attribute)
    numbers = {each.i for node in nodes for each in node.attribute if each.name == "activation"}
    is_int8, result = "input_scale" in attributes, "biased"
    lines = [
        "bias = Constant <value: tensor = @bias> ()",
        (_INT8_PRODUCT if is_int8 else _FLOAT_PRODUCT).format(product=BODY_PRODUCT),
        "biased = Add (product, bias)",
    ]
    if any(numbers):
        lines.append("activation = Constant <value_int: int = @activation> ()")
    for number, activation in enumerate(ACTIVATIONS):
        if activation and number in numbers:
            lines += [_STEPS[activation], _CHOICE.format(name=activation, number=number, otherwise=result)]
            result = f"after_{activation}"
    if is_int8:
        lines.append(_ROUNDING.format(result=result))
    steps = "\n".join(lines)
    return f"{name} <{', '.join(attributes)}> (sparsify_x) => ({'levels' if is_int8 else result}) {{ {steps} }}"
