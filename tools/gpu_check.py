"""Builds, checks and times every CUDA kernel beside torch. It needs only torch, NumPy, nvcc and this checkout.

Exits 1 if a result is wrong, 3 if one is only slower than its target, and 4 without a GPU, or a part's library.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

import gpu_check_linear as linear

from sparsify import SparsifyError, ops
from sparsify.native.nvcc import compile_library
from sparsify.ops.benchmarks.gemm import compare_gemms
from sparsify.ops.benchmarks.gemm_cases import weight_cases
from sparsify.ops.benchmarks.peers import KERNELS, BenchRow, compare_with_peers
from sparsify.ops.linear_operands import LINEAR_DTYPES
from sparsify.ops.linear_selftest import linear_checks
from sparsify.ops.selftest import Checks, failures, kernel_checks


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


def is_slow(title: str, rows: Iterable[BenchRow]) -> bool:
    slow = False
    for row in rows:
        slow |= (missed := row.ratio < (row.target or 0))
        figures = f"{row.ours:.3f} {row.unit}; {row.peer} {row.theirs:.3f}; ratio {row.ratio:.2f}"
        print(f"{title} {row.case}: {figures}" + (f", UNDER {row.target:.2f}" if missed else ""), flush=True)
    return slow


def is_wrong(title: str, checks: Checks, device: torch.device, *extras: Callable[[torch.device], bool]) -> bool:
    count, wrong = failures(chain(checks, ((extra.__name__, partial(extra, device)) for extra in extras)))
    print(f"{title}: {len(wrong)} of {count} checks failed", *wrong, sep="\n  ", flush=True)
    return bool(wrong)


def check_kernels(device: torch.device) -> int:
    if is_wrong("kernels", kernel_checks(device), device, past_two_billion, in_a_cuda_graph):
        return 1
    slow = [is_slow(kernel, compare_with_peers(kernel, device).rows) for kernel in KERNELS]
    return 3 if any(slow) else 0


def check_linear(device: torch.device) -> int:
    extras = linear.linear_in_a_cuda_graph, linear.linear_on_two_streams
    if is_wrong("sparse linear", linear_checks(device), device, *extras):
        return 1
    for precision in LINEAR_DTYPES:
        cases = weight_cases(linear.SHAPES, [linear.BATCH * linear.SEQUENCE], precision == "int8")
        for row in compare_gemms(cases, precision, device).rows:
            figures = f"{row.sparse_ms.median:.3f} ms; cuBLASLt {row.dense_ms.median:.3f}; ratio {row.speedup:.2f}"
            print(f"gemm {row.series} in {precision}: {figures}", flush=True)
    agree, whole = linear.whole_encoder(device)
    if not agree:
        print("BERT-large: the sparse encoder's output is not the dense one's")
        return 1
    return 3 if is_slow("BERT-large", chain([whole], linear.against_torchs_sparse(device))) else 0


def status_of(part: Callable[[], int]) -> int:
    try:
        return part()
    except SparsifyError as error:
        print(error, file=sys.stderr)
        return 4 if error.exit_code == 4 else 1


def check(folder: Path) -> int:
    major, minor = torch.cuda.get_device_capability(device := torch.device("cuda"))
    print(torch.cuda.get_device_name(device), flush=True)
    compile_library(folder / "libsparsify_cuda.so", [10 * major + minor])
    statuses = [status_of(partial(part, device)) for part in (check_kernels, check_linear)]
    return max(statuses, key=[0, 3, 4, 1].index)


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    if not torch.cuda.is_available():
        print("torch finds no CUDA device, so nothing was checked.", file=sys.stderr)
        return 4
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SPARSIFY_KERNELS"] = scratch
        return status_of(partial(check, Path(scratch)))


if __name__ == "__main__":
    raise SystemExit(main())
