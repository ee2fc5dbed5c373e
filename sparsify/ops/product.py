"""A CSR matrix times a dense matrix or vector."""

from typing import Any

import torch

from sparsify.core.errors import InputError
from sparsify.native.interface import Csr
from sparsify.ops.dispatch import TYPE_CODES, csr_tensor, entry_rows, require_floats, run_kernel

_GATHERED = 1 << 22  # elements that the gradient of the values gathers at a time


def spmm(a: torch.Tensor, dense: torch.Tensor) -> torch.Tensor:
    """`a @ dense`, summed in fp32.

    Args:
        a: A CSR matrix [M, K] in fp32, fp16 or bf16.
        dense: A matrix [K, N] or a vector [K], of the same type and on the same device.

    Returns:
        The dense product, [M, N] or [M]. It has a gradient for both operands.

    Example:
        >>> active = sparsify.ops.sparse_relu(torch.randn(8, 1000) - 2)
        >>> scores = sparsify.ops.spmm(active, torch.randn(1000, 16))
    """
    require_floats("spmm", a, (torch.sparse_csr,))
    require_floats("spmm", dense)
    if a.ndim != 2 or a.dense_dim() or dense.ndim not in (1, 2) or a.shape[1] != len(dense):
        raise InputError(
            f"spmm got the shapes {tuple(a.shape)} and {tuple(dense.shape)}.", "Give [M, K] and [K, N] or [K]."
        )
    if (a.dtype, a.device) != (dense.dtype, dense.device):
        raise InputError(
            f"spmm got {a.dtype} on {a.device} and {dense.dtype} on {dense.device}.", "Make them the same."
        )
    if torch.is_grad_enabled() and (a.requires_grad or dense.requires_grad):
        return _Product.apply(a, dense)
    # The dispatcher's detour through Python costs as much as a small product.
    run = torch.ops.sparsify.spmm if torch.compiler.is_compiling() or dense.is_meta else _run
    return run(a.crow_indices(), a.col_indices(), a.values(), dense)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: torch.Tensor, dense: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(a, dense)
        return spmm(a, dense)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, torch.Tensor | None]:
        a, dense = ctx.saved_tensors
        starts, columns, values = a.crow_indices(), a.col_indices(), a.values()
        rows, to_a, to_dense = entry_rows(starts, len(values)), None, None
        if ctx.needs_input_grad[0]:
            left, right = (each if each.ndim == 2 else each[:, None] for each in (gradient, dense))
            step = max(1, _GATHERED // max(1, right.shape[1]))
            pairs = zip(rows.split(step), columns.split(step), strict=True)
            dots = torch.cat([(left[i].float() * right[j].float()).sum(1) for i, j in pairs])
            to_a = csr_tensor(starts, columns, dots.to(a.dtype), a.shape)
        if ctx.needs_input_grad[1]:
            in_order, order = columns.long().sort(stable=True)
            column_starts = torch.searchsorted(in_order, torch.arange(len(dense) + 1, device=a.device))
            to_dense = torch.ops.sparsify.spmm(column_starts, rows[order], values[order], gradient)
        return to_a, to_dense


def _result(starts: torch.Tensor, columns: torch.Tensor, values: torch.Tensor, dense: torch.Tensor) -> torch.Tensor:
    return dense.new_empty(len(starts) - 1, *dense.shape[1:])


def _run(starts: torch.Tensor, columns: torch.Tensor, values: torch.Tensor, dense: torch.Tensor) -> torch.Tensor:
    parts = [each.contiguous() for each in (starts.long(), columns.long(), values)]
    dense, out = dense.contiguous(), _result(starts, columns, values, dense)
    a = Csr(*(each.data_ptr() for each in parts), len(out), len(dense), min(len(columns), len(values)))
    run_kernel("spmm", dense, a, dense.data_ptr(), TYPE_CODES[dense.dtype], dense.shape[1:].numel(), out.data_ptr())
    return out


torch.library.define("sparsify::spmm", "(Tensor starts, Tensor columns, Tensor values, Tensor dense) -> Tensor")
torch.library.impl("sparsify::spmm", ("cpu", "cuda"), _run)
torch.library.register_fake("sparsify::spmm", _result)
