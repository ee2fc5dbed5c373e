"""Makes a kernel a torch operator, and calls it on a tensor's stream, or with torch's number of threads."""

import ctypes
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd.forward_ad import unpack_dual

from sparsify.core.errors import InputError, SparsifyError
from sparsify.native.interface import Queue, instruction_set, load_kernels

TYPE_CODES = {torch.float32: 0, torch.float16: 1, torch.bfloat16: 2}

takes_sparse_tensors = torch.compiler.disable(
    reason="torch.compile cannot trace a sparse tensor. For one graph, call torch.ops.sparsify.sparse_relu and "
    "torch.ops.sparsify.spmm, which take its parts."
)


def define_operator(
    name: str, schema: str, run: Callable[..., Any], fake: Callable[..., Any], tracked: Callable[..., Any] | None = None
) -> None:
    """`torch.ops.sparsify.NAME`. `tracked` stands in for it where a gradient is wanted; without it there is none."""
    torch.library.define(full_name := f"sparsify::{name}", schema)
    torch.library.impl(full_name, ("cpu", "cuda"), run)
    torch.library.register_fake(full_name, fake)
    operator = getattr(torch.ops.sparsify, name).default

    # Not torch's `register_autograd`, which drops forward-mode tangents.
    def with_autograd(*arguments: Any) -> Any:
        tensors = [each for each in arguments if isinstance(each, torch.Tensor)]
        refuse_tangents(full_name, *tensors)
        if torch.is_grad_enabled() and any(each.requires_grad for each in tensors):
            if tracked is None:
                raise InputError(f"{full_name} has no gradient.", "Call it under torch.no_grad().")
            return tracked(*arguments)
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*arguments)

    torch.library.impl(full_name, "Autograd", torch.compiler.disable(with_autograd))


def refuse_tangents(operator: str, *tensors: torch.Tensor | None) -> None:
    for tensor in tensors:
        if tensor is not None and unpack_dual(tensor).tangent is not None:
            raise InputError(f"{operator} has no forward-mode derivative.", "Use torch's dense operator for that.")


def is_traced(x: torch.Tensor) -> bool:
    """Otherwise a kernel is called directly: the dispatcher's detour through Python costs as much as a small call."""
    return torch.compiler.is_compiling() or type(x) not in (torch.Tensor, torch.nn.Parameter) or x.is_meta


def require_floats(operator: str, x: object, layouts: tuple[torch.layout, ...] = (torch.strided,)) -> None:
    if not isinstance(x, torch.Tensor):
        raise InputError(f"{operator} got a {type(x).__name__}.", "Give a torch tensor.")
    if x.dtype not in TYPE_CODES:
        raise InputError(f"{operator} got a tensor of {x.dtype}.", "Give float32, float16 or bfloat16.")
    if x.layout not in layouts:
        raise InputError(f"{operator} got the layout {x.layout}.", f"Give {' or '.join(map(str, layouts))}.")
    if x.device.type not in ("cpu", "cuda", "meta"):
        raise InputError(f"{operator} has no kernel for {x.device}.", "Give a CPU or CUDA tensor.")


def library_for(x: torch.Tensor) -> ctypes.CDLL:
    return load_kernels("cuda" if x.is_cuda else instruction_set())


def run_kernel(name: str, like: torch.Tensor, *arguments: Any) -> None:
    function = getattr(library_for(like), f"sparsify_{name}")
    if like.is_cuda:
        with torch.cuda.device(like.device):
            error = function(*arguments, Queue(torch.cuda.current_stream().cuda_stream, 0))
    else:
        error = function(*arguments, Queue(None, torch.get_num_threads()))
    if error:
        raise SparsifyError(f"{name} failed: {error.decode()}.", "Check the tensors, and run `sparsify doctor`.")


def csr_tensor(
    starts: torch.Tensor, columns: torch.Tensor, values: torch.Tensor, shape: tuple[int, ...]
) -> torch.Tensor:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        return torch.sparse_csr_tensor(starts, columns, values, shape, check_invariants=False)


def entry_rows(starts: torch.Tensor, entries: int) -> torch.Tensor:
    """The row of each entry of a CSR matrix."""
    return torch.repeat_interleave(starts.diff().long(), output_size=entries)
