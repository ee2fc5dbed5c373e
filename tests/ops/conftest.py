"""The sparse linear's real host code runs on CPU tensors, over test doubles of NVIDIA's libraries."""

import ctypes
from contextlib import nullcontext

import pytest
import torch

from sparsify.native import cublaslt, linear
from sparsify.ops import gpu
from sparsify.ops.benchmarks import command
from tests.support.library_doubles import CACHE_BYTES, compile_doubles, compile_linear


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    compile_linear(folder := tmp_path_factory.mktemp("doubles"), compile_doubles(folder, "-O0"))
    return folder


@pytest.fixture
def doubles(libraries, monkeypatch):
    """Puts the doubles in the place of a GPU."""
    path = str(libraries / "libdoubles.so")
    monkeypatch.setenv("SPARSIFY_KERNELS", str(libraries))
    monkeypatch.setenv("SPARSIFY_CUSPARSELT", path)
    monkeypatch.setenv("SPARSIFY_CUBLASLT", path)
    monkeypatch.setattr(linear, "_library", linear._library.__wrapped__)
    monkeypatch.setattr(cublaslt, "_library", cublaslt._library.__wrapped__)
    monkeypatch.setattr(gpu, "using", lambda _: nullcontext())
    monkeypatch.setattr(gpu, "stream", lambda: 0x5EED0)
    monkeypatch.setattr(gpu, "name_and_cache_bytes", lambda _: ("a test double", CACHE_BYTES))
    monkeypatch.setattr(command, "_gpu", lambda _: torch.device("cpu"))
    return ctypes.CDLL(path)
