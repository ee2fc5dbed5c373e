import pytest

import sparsify
from tests.support.reports import DENSE, SPARSE, gemm, layer_file


def test_two_builds_files_are_never_mixed(tmp_path):
    files = [layer_file(tmp_path / name, gemm(tactic)) for name, tactic in (("a", DENSE), ("b", SPARSE))]
    with pytest.raises(sparsify.InputError, match="--baseline"):
        sparsify.report(*files)
