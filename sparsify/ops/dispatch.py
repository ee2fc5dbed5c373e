"""Calls a kernel on a tensor's device: on its current stream, or with torch's number of threads."""

import ctypes
import warnings
from typing import Any

import torch

from sparsify.core.errors import InputError, SparsifyError
from sparsify.native.interface import Queue, instruction_set, load_kernels

TYPE_CODES = {torch.float32: 0, torch.float16: 1, torch.bfloat16: 2}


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
