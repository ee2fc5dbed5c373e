"""`bench`: checks the options, and starts the benchmark that they name."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from sparsify.core.errors import InputError, UnavailableError, require_choice
from sparsify.core.outputs import absolute
from sparsify.models.loading import choose_device
from sparsify.ops.benchmarks.gemm import GemmResult, compare_gemms
from sparsify.ops.benchmarks.gemm_cases import model_shapes, parse_sizes, square_cases, weight_cases
from sparsify.ops.benchmarks.gemm_plot import plot_speedups, require_drawable
from sparsify.ops.benchmarks.peers import KERNELS, BenchResult, compare_with_peers
from sparsify.ops.linear_operands import LINEAR_DTYPES


def bench(
    kernel: str,
    *,
    device: str = "auto",
    threads: int | None = None,
    model: str | Path | None = None,
    sizes: str | Sequence[int] | None = None,
    precision: str | None = None,
    plot: str | Path | None = None,
    force: bool = False,
) -> BenchResult | GemmResult:
    """Time sparse against dense tensor cores, or one of our kernels beside torch.

    Args:
        kernel: gemm, which needs a GPU, or argmax, sparse-relu or spmm.
        device: auto, cpu, cuda or cuda:N.
        threads: Limits our kernel and torch alike. Not for gemm; the arguments below are only for it.
        model: A checkpoint or an ONNX file, whose weights' shapes are timed in place of squares.
        sizes: The squares' sides, or with `model`, numbers of tokens.
        precision: fp16, which is the default, bf16 or int8.
        plot: Draw the speed-up in this .png, .svg or .pdf file.
        force: Replace that file if it exists.

    Returns:
        `rows`, each with our figure and a peer's. For gemm, also the `break_even` sizes.

    Example:
        >>> ratios = [row.ratio for row in sparsify.bench("spmm", device="cpu").rows]
        >>> sizes = sparsify.bench("gemm", model="pruned").break_even  # doctest: +SKIP
    """
    require_choice("kernel", kernel, ("gemm", *KERNELS))
    for_gemm = {"model": model, "sizes": sizes, "precision": precision, "plot": plot}
    for name, value in ({"threads": threads} if kernel == "gemm" else for_gemm).items():
        if value is not None:
            raise InputError(f"`bench {kernel}` takes no --{name}.", "Leave it out.")
    if kernel != "gemm":
        if threads is not None and not 0 < threads <= 4096:
            raise InputError(f"--threads cannot be {threads}.", "Give a positive number.")
        return compare_with_peers(kernel, choose_device(device), threads)

    require_choice("precision", precision := precision or "fp16", LINEAR_DTYPES)
    numbers, is_int8, picture = parse_sizes(sizes), precision == "int8", absolute(plot) if plot else None
    cases = [] if model else square_cases(numbers, is_int8)
    if picture:
        require_drawable(picture, force)
    where = _gpu(device)
    result = compare_gemms(weight_cases(model_shapes(model), numbers, is_int8) if model else cases, precision, where)
    if picture:
        plot_speedups(result, picture)
    return replace(result, plot=picture)


def _gpu(requested: str) -> torch.device:
    if not torch.cuda.is_available():
        cause = "`bench gemm` needs a GPU, and torch finds none, so nothing was timed."
        raise UnavailableError(cause, "It needs a CUDA build of torch, and compute capability 8.0 or later.")
    if (device := choose_device(requested)).type != "cuda":
        raise InputError("`bench gemm` times a GPU's tensor cores.", "Leave out --device cpu.")
    return device
