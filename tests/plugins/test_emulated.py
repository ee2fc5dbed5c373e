"""The shipped CUDA source and its launch logic, on the emulator, under the sanitizers."""

import shutil

import pytest
import torch

from sparsify.native.interface import usable_instruction_sets
from tests.support.kernel_driver import CALLS, MEMORY, PLUGINS, RACES, Call, compile_driver, wrong_results


@pytest.mark.parametrize("sanitizer", [MEMORY, RACES])
@pytest.mark.parametrize("kernel", CALLS)
def test_the_cuda_source_equals_torch(tmp_path, kernel, sanitizer):
    calls = list(CALLS[kernel]())
    if kernel == "spmm":  # a column out of range, then a row that ends past the entries
        parts = [torch.tensor([0, 1, 2, 9]), torch.tensor([1, 2]), torch.ones(2), torch.tensor([3.0, 4.0])]
        calls += [Call("spmm", torch.float32, 0, [3, 2, 1, 2], parts, [torch.tensor([4, torch.nan, torch.nan])])]
    program = compile_driver(tmp_path / "driver", PLUGINS / "cuda" / f"{kernel}.cu", sanitizer)
    assert wrong_results(program, calls if sanitizer == MEMORY else calls[::3]) == []


@pytest.mark.parametrize("kernel", CALLS)
def test_the_cpu_source_reads_and_writes_nothing_else(tmp_path, kernel):
    flags = ["-mavx2"] if "avx2" in usable_instruction_sets() else []
    program = compile_driver(tmp_path / "driver", PLUGINS / "cpu" / f"{kernel}.cpp", MEMORY, "-fopenmp", *flags)
    assert wrong_results(program, list(CALLS[kernel]())) == []


@pytest.mark.parametrize(
    ("kernel", "right", "planted", "sanitizer", "report"),
    [
        ("sparse_relu", "__syncthreads();", "", RACES, "data race"),
        ("argmax", "lesser(round + i * kWarp, packs - 1)", "round + i * kWarp", MEMORY, "heap-buffer-overflow"),
        ("spmm", " && !elements_past_alignment(dense)", "", MEMORY, "misaligned address"),
        ("spmm", "if (row >= a.rows) return;", "if (row >= a.rows || threadIdx.x == 3) return;", MEMORY, "parted"),
    ],
)
def test_a_planted_bug_is_caught(tmp_path, kernel, right, planted, sanitizer, report):
    source = shutil.copytree(PLUGINS, tmp_path / "plugins") / "cuda" / f"{kernel}.cu"
    assert source.read_text().count(right) == 1
    source.write_text(source.read_text().replace(right, planted))
    program = compile_driver(tmp_path / "driver", source, sanitizer, "-O0")
    assert report in wrong_results(program, list(CALLS[kernel]())[: 60 if kernel == "argmax" else 10])
