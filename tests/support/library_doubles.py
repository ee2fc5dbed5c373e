"""Compiles the linear's host code, and the test doubles of CUDA's runtime, cuSPARSELt and cuBLASLt that it runs on."""

import pytest

from sparsify.native.libraries import wheel_file
from tests.support.kernel_driver import HERE, PLUGINS, compile_program

# Earlier releases' header needs the CUDA toolkit's cusparse.h.
HEADER = wheel_file(["nvidia-cusparselt-cu13"], "cusparseLt_cusparse_stub.h")
needs_cusparselt = pytest.mark.skipif(HEADER is None, reason="nvidia-cusparselt-cu13 0.10 is not installed")
SHARED = "-shared", "-fPIC"
CACHE_BYTES = 4096  # of the GPU that the doubles stand for


def compile_doubles(folder, *flags):
    """As one unit, which parses the standard headers once."""
    source = folder / "doubles.cpp"
    source.write_text("".join(f'#include "{path}"\n' for path in sorted(HERE.glob("doubles/*.cpp"))))
    return compile_program(folder / "libdoubles.so", [source], *SHARED, "-isystem", HEADER.parent, *flags)


def compile_linear(folder, doubles, *flags, plugins=PLUGINS):
    """Hidden, as it is shipped: otherwise a program's own copy of an inline function would replace a planted one."""
    sources = [plugins / "linear/interface.cpp", "-x", "none", doubles]
    return compile_program(
        folder / "libsparsify_cuda.so",
        sources,
        *SHARED,
        "-Wl,-soname,libsparsify_cuda.so",
        "-O0",
        "-fvisibility=hidden",
        *flags,
    )
