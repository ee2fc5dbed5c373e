"""Builds, checks and times every CUDA kernel beside torch. It needs only torch, nvcc and this checkout.

Exits 1 if a result is wrong, 3 if one is only slower than its target, and 4 without a GPU.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

from sparsify import SparsifyError, bench, ops
from sparsify.native.nvcc import compile_library
from sparsify.ops.selftest import failures


def past_two_billion(device: torch.device) -> bool:
    x = torch.zeros(65_537, 32_768, dtype=torch.float16, device=device)
    x[3, 5], x[-1, -2] = 1, 2
    places = ops.sparse_relu(x, "coo").indices().T.tolist()
    return places == [[3, 5], [65_536, 32_766]] and ops.argmax(x, None).item() == x.numel() - 2


def in_a_cuda_graph(device: torch.device) -> bool:
    """Capture fails if a kernel leaves the current stream, allocates or waits."""
    x, graph = torch.randn(2, 100_000, device=device), torch.cuda.CUDAGraph()
    a, vector = ops.sparse_relu(x), torch.ones(100_000, device=device)
    with torch.cuda.graph(graph):
        indices, sums = ops.argmax(x), ops.spmm(a, vector)
    expected = 2 * x.relu().sum(1)
    x.neg_(), vector.mul_(2)
    graph.replay()
    return torch.equal(indices, x.argmax(1)) and torch.allclose(sums, expected, rtol=1e-3)


def check(device: torch.device) -> int:
    count, wrong = failures(device)
    wrong += [extra.__name__ for extra in (past_two_billion, in_a_cuda_graph) if not extra(device)]
    print(f"{torch.cuda.get_device_name(device)}: {len(wrong)} of {count + 2} checks failed", *wrong, sep="\n  ")
    slow = False
    for kernel in ("argmax", "sparse-relu", "spmm"):
        for row in bench(kernel, device="cuda").rows:
            slow |= (missed := row.ratio < (row.target or 0))
            figures = f"{row.ours:.3f} {row.unit}; {row.peer} {row.theirs:.3f}; ratio {row.ratio:.2f}"
            print(f"{kernel} {row.case}: {figures}" + f", UNDER {row.target}" * missed, flush=True)
    return 1 if wrong else 3 * slow


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    if not torch.cuda.is_available():
        print("torch finds no CUDA device, so nothing was checked.", file=sys.stderr)
        return 4
    major, minor = torch.cuda.get_device_capability()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SPARSIFY_KERNELS"] = scratch
        try:
            compile_library(Path(scratch, "libsparsify_cuda.so"), [10 * major + minor])
            return check(torch.device("cuda"))
        except SparsifyError as error:
            print(error, file=sys.stderr)
            return error.exit_code


if __name__ == "__main__":
    raise SystemExit(main())
