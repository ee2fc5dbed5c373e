import torch

from sparsify import ops
from sparsify.ops.linear_selftest import linear_checks
from sparsify.ops.selftest import failures
from tests.support.library_doubles import needs_cusparselt

CPU, HALF = torch.device("cpu"), torch.float16


@needs_cusparselt
def test_each_type_and_epilogue_passes_the_self_test_and_a_wrong_result_does_not(doubles, monkeypatch):
    assert failures(linear_checks(CPU)) == (7, [])
    right = ops.SparseLinear.forward
    monkeypatch.setattr(ops.SparseLinear, "forward", lambda layer, x: right(layer, x).roll(1, -1))
    assert len(failures(linear_checks(CPU))[1]) == 7
