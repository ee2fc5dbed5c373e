import subprocess
import sys

import pytest

from sparsify import InputError
from sparsify.engine.options import BuildOptions


@pytest.mark.parametrize("arch", ["sm120, SM_86", ["12.0", "86,sm86"], [8.6, 120], ("sm86", "sm120")])
def test_each_spelling_of_the_architectures_reads_alike(arch):
    options = BuildOptions(arch=arch)
    assert (options.arch, options.capabilities) == (("sm86", "sm120"), [(8, 6), (12, 0)])


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"arch": "ampere"}, "Write it like sm86"),
        ({"backend": "trtexe"}, "Did you mean 'trtexec'"),
        ({"backend": "common"}, "Unknown back end"),
        ({"seq": "3,2,1"}, "Cannot read --seq"),
        ({"tolerance": float("nan")}, "--tolerance cannot be"),
    ],
)
def test_a_bad_value_is_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        BuildOptions(**given)


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [("sparsify.tuning.options", "numpy"), ("sparsify.diagnostics; sparsify.diagnostics.backend_classes()", "onnx")],
)
def test_options_and_back_ends_import_little(modules, unwanted):
    """The command starts with the first, and `doctor` must be able to say that onnx is missing."""
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert {unwanted!r} not in sys.modules"], check=True)
