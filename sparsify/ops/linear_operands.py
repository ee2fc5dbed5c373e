"""Random operands for the sparse linear, and the error allowed on their product."""

import torch

from sparsify.core.precision import BF16, FP16, INT8

LINEAR_DTYPES = {each.name: getattr(torch, each.dtype) for each in (FP16, BF16, INT8)}  # what plugins/linear takes
SPREAD = 30  # of INT8 values


def random_operand(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    values = torch.randn(shape, device=device)
    return (values.mul_(SPREAD).round_().clamp_(-127, 127) if dtype == torch.int8 else values).to(dtype)


def random_2_4_weight(outputs: int, inputs: int, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """2:4, with the zeros in random places."""
    pairs = torch.tensor([[1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 0, 1], [0, 1, 1, 0], [0, 1, 0, 1], [0, 0, 1, 1]]).bool()
    kept = pairs.to(device)[torch.randint(len(pairs), (outputs, inputs // 4), device=device)].flatten(1)
    weight = random_operand((outputs, inputs), dtype, device) * kept
    return weight if dtype == torch.int8 else weight * (2 / inputs) ** 0.5


def output_scale(dtype: torch.dtype, inputs: int) -> float:
    """Gives the product of two random operands the spread of one."""
    return (2 / inputs) ** 0.5 / SPREAD if dtype == torch.int8 else 1


def allowed_error(dtype: torch.dtype) -> float:
    """As a share of the largest result: two roundings, or little over one INT8 step."""
    return 0.015 if dtype == torch.int8 else 2 * torch.finfo(dtype).eps
