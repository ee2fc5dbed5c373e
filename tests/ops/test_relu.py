import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sparsify import ops
from sparsify.ops import selftest

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR tensor support is in beta")
DTYPES = st.sampled_from([torch.float32, torch.float16, torch.bfloat16])
KINDS = st.sampled_from(["plain", "ties", "zeros", "special"])


@given(st.lists(st.integers(0, 7), min_size=1, max_size=4), DTYPES, KINDS)
def test_sparse_relu_is_torchs_two_steps(shape, dtype, kind):
    x = selftest.awkward_tensor(tuple(shape), dtype, kind).transpose(0, -1)
    ours, theirs = ops.sparse_relu(x, layout="coo"), x.relu().to_sparse()
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True)
    if x.ndim == 2:
        torch.testing.assert_close(ops.sparse_relu(x), theirs.to_sparse_csr(), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("layout", ["csr", "coo"])
def test_sparse_relus_gradient_comes_through_torchs_own_operators(layout):
    x, seed = torch.randn(4, 7, requires_grad=True), torch.randn(4, 7)
    ops.sparse_relu(x, layout).to_dense().backward(seed)
    assert torch.equal(x.grad, seed * (x > 0))
