"""Holds the kernels to torch on the CPU, on tile edges, misaligned pointers, ties and special values."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import torch

from sparsify.ops import argmax, argmin, sparse_relu, spmm
from sparsify.ops.dispatch import TYPE_CODES

# [outer, length, inner]: short rows, rows on each side of a warp's round, split rows, and strided axes.
ARGMAX_SHAPES = (
    *((37, 1, 1), (300, 2, 1), (5, 17, 1), (9, 64, 1), (9, 65, 1), (3, 511, 1), (3, 513, 1), (2, 1025, 1)),
    *((1, 9001, 1), (3, 45, 24), (2, 131, 7), (1, 200, 8), (1, 3, 1031)),
)
# Rows, width and the share that is kept.
RELU_SHAPES = ((1, 1, 1), (7, 1, 0.5), (3, 63, 0.5), (2, 4097, 1), (33, 129, 0), (41, 1639, 0.01), (9, 515, 0.6))
# Rows, width, outputs and the share that is kept.
SPMM_SHAPES = ((5, 70, 1, 0.9), (9, 33, 3, 0.3), (4, 40, 8, 0.5), (3, 9, 37, 0.5), (2, 6, 264, 0.5), (3, 4, 16, 0))
_LARGE_ARGMAX = ((64, 300_000, 1), (1, 147_456, 1), (20_000, 70, 1), (1, 45, 64 * 1920), (1, 100_003, 3))
_LARGE_RELU = ((4099, 2051, 0.01), (1031, 1031, 0.5))
_SPECIALS = (0.0, -0.0, torch.inf, -torch.inf, torch.nan, -torch.nan)


def awkward_tensor(shape: tuple[int, ...], dtype: torch.dtype, kind: str, kept: float = 0.5) -> torch.Tensor:
    """`kind` is plain, ties, zeros or special. About `kept` of a plain one is positive."""
    generator = torch.Generator().manual_seed(sum(shape))
    x = torch.rand(shape, generator=generator) - (1 - kept)
    if kind in ("ties", "zeros"):
        x = (x * 4).round() if kind == "ties" else x.round() * 0
    if kind == "special" and x.numel():
        places = torch.randint(x.numel(), (x.numel() // 200 + 3,), generator=generator)
        x.view(-1)[places] = torch.tensor(_SPECIALS)[torch.randint(len(_SPECIALS), places.shape, generator=generator)]
    return x.to(dtype)


def expected_index(x: torch.Tensor, minimum: bool, last: bool) -> torch.Tensor:
    """Along axis 1."""
    find = torch.argmin if minimum else torch.argmax
    return x.shape[1] - 1 - find(x.float().flip(1), 1) if last else find(x.float(), 1)


def is_same(actual: torch.Tensor, expected: torch.Tensor, share: float = 0) -> bool:
    alike = (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    return alike and torch.allclose(actual.cpu().double(), expected.double(), share, share / 10, equal_nan=True)


def expected_product(a: torch.Tensor, dense: torch.Tensor) -> tuple[torch.Tensor, float]:
    """And the error that is allowed, of one rounding."""
    return (a.double() @ dense.double()).to(a.dtype), max(torch.finfo(a.dtype).eps, 1e-4)


Checks = Iterator[tuple[str, Callable[[], bool]]]


def failures(given: Checks) -> tuple[int, list[str]]:
    """The number of checks, and those that failed."""
    checks = list(given)
    return len(checks), [name for name, check in checks if not check()]


def kernel_checks(device: torch.device) -> Checks:
    for dtype, shift in product(TYPE_CODES, (0, 1)):
        place, label = partial(_placed, device=device, shift=shift), f"{dtype}, {shift} off alignment"
        kinds = ("plain", "ties", "zeros", "special")
        for shape, kind in [*product(ARGMAX_SHAPES, kinds), *product(_LARGE_ARGMAX[shift:], ["plain"])]:
            yield f"argmax of {kind} {shape}, {label}", partial(_argmax, place, shape, dtype, kind)
        for (*sizes, kept), kind in product(RELU_SHAPES + _LARGE_RELU[shift:], ("plain", "special")):
            yield f"sparse_relu of {kind} {sizes}, {label}", partial(_relu, place, tuple(sizes), dtype, kind, kept)
        for case in (*SPMM_SHAPES, (700, 300, 200, 0.1)):
            yield f"spmm of {case[:3]}, {label}", partial(_product, place, dtype, *case)


Place = Callable[[torch.Tensor], torch.Tensor]


def _placed(x: torch.Tensor, device: torch.device, shift: int) -> torch.Tensor:
    return torch.empty(x.numel() + shift, dtype=x.dtype, device=device)[shift:].view(x.shape).copy_(x)


def _argmax(place: Place, shape: tuple[int, ...], dtype: torch.dtype, kind: str) -> bool:
    there = place(x := awkward_tensor(shape, dtype, kind))
    modes = [(False, False)] if x.numel() > 1 << 20 else product((False, True), repeat=2)
    return all(
        is_same((argmin if minimum else argmax)(there, 1, select_last_index=last), expected_index(x, minimum, last))
        for minimum, last in modes
    )


def _relu(place: Place, shape: tuple[int, ...], dtype: torch.dtype, kind: str, kept: float) -> bool:
    there = place(x := awkward_tensor(shape, dtype, kind, kept))
    as_csr, as_coo, expected = sparse_relu(there), sparse_relu(there, "coo"), x.relu().to_sparse()
    starts = torch.searchsorted(expected.indices()[0], torch.arange(len(x) + 1))
    actual = as_csr.crow_indices(), as_csr.col_indices(), as_csr.values(), as_coo.indices(), as_coo.values()
    wanted = starts, expected.indices()[1], expected.values(), expected.indices(), expected.values()
    return all(map(is_same, actual, wanted))


def _product(place: Place, dtype: torch.dtype, rows: int, width: int, outputs: int, kept: float) -> bool:
    a, dense = awkward_tensor((rows, width), dtype, "plain", kept), awkward_tensor((width, outputs), dtype, "plain")
    return is_same(spmm(sparse_relu(place(a)), place(dense)), *expected_product(a.relu(), dense))
