import pytest
import torch

from sparsify import ops
from sparsify.native.interface import usable_instruction_sets
from sparsify.native.libraries import INSTRUCTION_SETS
from sparsify.ops import selftest


@pytest.mark.parametrize("name", INSTRUCTION_SETS)
def test_each_instruction_set_passes_the_self_test(monkeypatch, name):
    if name not in usable_instruction_sets():
        pytest.skip(f"this processor has no {name}")
    monkeypatch.setenv("SPARSIFY_CPU", name)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(selftest, "_LARGE_ARGMAX", ((1, 147_456, 1), (2000, 70, 1), (1, 100_003, 3), (1, 45, 3000)))
    monkeypatch.setattr(selftest, "_LARGE_RELU", ((1031, 1031, 0.01), (301, 401, 0.5)))
    count, wrong = selftest.failures(selftest.kernel_checks(torch.device("cpu")))
    assert (count > 400, wrong) == (True, [])


def test_the_self_test_can_fail(monkeypatch):
    monkeypatch.setattr(selftest, "argmin", ops.argmax)
    name, check = next(each for each in selftest.kernel_checks(torch.device("cpu")) if "(5, 17, 1)" in each[0])
    assert (name.startswith("argmax"), check()) == (True, False)
