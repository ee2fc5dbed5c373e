"""The operators under torch.compile, and their forward-mode derivatives."""

import pytest
import torch
from torch.autograd import forward_ad

import sparsify
from sparsify import ops
from sparsify.ops.linear_operands import random_2_4_weight
from tests.ops.test_linear import counts
from tests.support.library_doubles import needs_cusparselt

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR tensor support is in beta")
RAW = torch.ops.sparsify


@pytest.fixture(params=["aot_eager", pytest.param("inductor", marks=pytest.mark.exhaustive)])
def compiled(request):
    torch.compiler.reset()
    return lambda function, **options: torch.compile(function, backend=request.param, **options)


def operands(rows=6, requires_grad=True):
    generator = torch.Generator().manual_seed(rows)
    return [torch.randn(shape, generator=generator, requires_grad=requires_grad) for shape in ((rows, 9), (9, 5))]


def parts(x):
    a = x.detach().relu().to_sparse_csr()
    return a.crow_indices().clone(), a.col_indices().clone(), a.values().clone().requires_grad_(x.requires_grad)


def on_sparse_tensors(x, w):
    return ops.spmm(ops.sparse_relu(x * 2), w).tanh()


def on_parts(x, w):
    values, starts, columns = RAW.sparse_relu(x * 2, True)
    return RAW.spmm(starts, columns[0], values, w).tanh()


@pytest.mark.parametrize(("function", "fullgraph"), [(on_sparse_tensors, False), (on_parts, True)])
def test_a_compiled_relu_and_product_have_torchs_values_and_gradients(compiled, function, fullgraph):
    ours = compiled(function, fullgraph=fullgraph)
    for rows in (6, 11):
        x, w = operands(rows)
        results = ours(x, w), ((x * 2).relu() @ w).tanh()
        torch.testing.assert_close(*((y, *torch.autograd.grad(y.sum(), (x, w))) for y in results))


def test_a_sparse_argument_and_packed_graphs_go_through_a_compiled_function(compiled):
    x, w = operands(requires_grad=False)
    torch.testing.assert_close(compiled(ops.spmm)(x.to_sparse_csr(), w), x @ w)
    packed = compiled(lambda w: ops.spmm(ops.batch_graphs([torch.eye(4), torch.eye(5)], "none"), w))
    torch.testing.assert_close(packed(w), 2 * w)


def test_one_graph_of_sparse_tensors_is_refused_with_the_way_to_have_one(compiled):
    with pytest.raises(Exception, match=r"cannot trace a sparse tensor.*torch\.ops\.sparsify"):
        compiled(on_sparse_tensors, fullgraph=True)(*operands())


def test_argmax_and_argmin_compile_whole(compiled):
    both = compiled(lambda x: (ops.argmax(x * 2, 0, True), ops.argmin(x, None)), fullgraph=True)
    for x, _ in map(operands, (6, 11)):
        torch.testing.assert_close(both(x), (x.argmax(0, True), x.argmin()))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("argmax", lambda x, w: (x, 1, False, False)),
        ("sparse_relu", lambda x, w: (x, True)),
        ("sparse_relu", lambda x, w: (x.detach().view(2, 3, 9).requires_grad_(), False)),
        ("spmm", lambda x, w: (*parts(x), w)),
    ],
)
def test_opcheck(name, arguments):
    assert set(torch.library.opcheck(getattr(RAW, name).default, arguments(*operands())).values()) == {"SUCCESS"}


def test_parts_that_do_not_fit_never_reach_a_kernel():
    x, w = operands(requires_grad=False)
    with pytest.raises(sparsify.InputError, match="do not fit"):
        RAW.spmm(*parts(x.half()), w)
    with pytest.raises(sparsify.InputError, match="CSR needs a matrix"):
        RAW.sparse_relu(x[None], True)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_spmm_carries_a_tangent(requires_grad):
    x, w = operands(requires_grad=requires_grad)
    tangent = torch.ones_like(w)
    with forward_ad.dual_level():
        y = ops.spmm(x.detach().to_sparse_csr(), forward_ad.make_dual(w, tangent))
        torch.testing.assert_close(tuple(forward_ad.unpack_dual(y)), (x @ w, x @ tangent))


@pytest.mark.parametrize("function", [on_sparse_tensors, on_parts, lambda x, w: RAW.spmm(*parts(w), x.T[:5])])
def test_any_other_tangent_is_refused(function):
    x, w = operands(requires_grad=False)
    with pytest.raises(sparsify.InputError, match="no forward-mode derivative"), forward_ad.dual_level():
        function(forward_ad.make_dual(x, x.clone()), w)


def test_torch_funcs_tangents_are_refused_too():
    x, w = operands(requires_grad=False)
    with pytest.raises(sparsify.InputError, match="no forward-mode derivative"):
        torch.func.jvp(lambda x: on_parts(x, w), (x,), (x,))


@needs_cusparselt
@torch.no_grad()
def test_sparse_linears_compile_whole_with_the_kernels_that_they_have(doubles, compiled):
    weight, x = random_2_4_weight(16, 16, torch.float16, torch.device("cpu")), torch.ones(5, 16).half()
    tied = [ops.SparseLinear(weight, torch.full((16,), bias).half(), most_tokens=16) for bias in (1, 2)]
    model, before = torch.nn.Sequential(*tied), counts(doubles)["compressions"]
    whole = compiled(model, fullgraph=True)
    for rows in (5, 3):
        assert torch.equal(whole(x[:rows]), model(x[:rows]))
    assert counts(doubles)["compressions"] == before
    weight.neg_()
    torch.testing.assert_close(whole(x), (x @ weight.T + 1) @ weight.T + 2, atol=0.05, rtol=0.01)


@needs_cusparselt
def test_the_sparse_linear_passes_opcheck_and_refuses_derivatives(doubles):
    weight, x = random_2_4_weight(16, 16, torch.float16, torch.device("cpu")), torch.ones(5, 16).half()
    rest = weight, None, None, 1, 1.0, 0, 16
    assert set(torch.library.opcheck(RAW.sparse_linear.default, (x, *rest)).values()) == {"SUCCESS"}
    with pytest.raises(sparsify.InputError, match="no forward-mode derivative"), forward_ad.dual_level():
        ops.SparseLinear(weight, most_tokens=16)(forward_ad.make_dual(x, x.clone()))
    with pytest.raises(sparsify.InputError, match="no gradient"):
        RAW.sparse_linear(x.requires_grad_(), *rest)
