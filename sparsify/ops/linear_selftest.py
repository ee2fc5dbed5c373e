"""Holds the sparse linear to torch on the CPU, for each type and epilogue, on each side of its buckets' edges."""

from functools import partial

import torch

from sparsify.native.cusparselt import ACTIVATIONS
from sparsify.ops.linear import SparseLinear
from sparsify.ops.linear_operands import (
    LINEAR_DTYPES,
    SPREAD,
    allowed_error,
    output_scale,
    random_2_4_weight,
    random_operand,
)
from sparsify.ops.selftest import Checks

_TOKENS = (1, 15, 16, 17, 47, 48, 80, 113, 333)


def linear_checks(device: torch.device) -> Checks:
    for name, dtype in LINEAR_DTYPES.items():
        for activation in ACTIVATIONS if dtype == torch.int8 else ACTIVATIONS[:2]:
            yield (
                f"SparseLinear in {name} with {activation or 'no activation'}",
                partial(_check, device, dtype, activation),
            )


@torch.no_grad()
def _check(device: torch.device, dtype: torch.dtype, activation: str | None) -> bool:
    outputs, inputs, is_int8, cpu = 96, 64, dtype == torch.int8, torch.device("cpu")
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        weight, x = random_2_4_weight(outputs, inputs, dtype, cpu), random_operand((max(_TOKENS), inputs), dtype, cpu)
        bias, scales = (
            random_operand((outputs,), dtype, cpu).float(),
            output_scale(dtype, inputs) * (1 + torch.rand(outputs)),
        )
    gelu_scale = SPREAD if activation == "gelu" else 1  # GELU bends near 1, and INT8's steps are whole numbers
    bias, scales = bias / gelu_scale, scales / gelu_scale
    expected = x.double() @ weight.double().T * (scales if is_int8 else 1) + bias
    if activation:
        expected = getattr(torch.nn.functional, activation)(expected) * gelu_scale
    expected = expected.clamp(-128, 127) if is_int8 else expected
    steps = scales if is_int8 else None
    layer = SparseLinear(
        weight.to(device), bias, activation, scales=steps, gelu_scale=gelu_scale, tokens=80, most_tokens=128
    )
    limit = allowed_error(dtype) * expected.abs().max()
    return all((layer(x[:count].to(device)).cpu() - expected[:count]).abs().max() <= limit for count in _TOKENS)
