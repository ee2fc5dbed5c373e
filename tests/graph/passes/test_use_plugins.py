import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto

import sparsify
from tests.support.encoders import (
    X,
    as_float,
    assert_close,
    flat,
    operators,
    padded_batch,
    rewritten,
    run,
    single,
)

pytestmark = pytest.mark.usefixtures("library")


@pytest.fixture
def library(tmp_path, monkeypatch):
    """An empty file in the library's place: only the command line is under test."""
    (path := tmp_path / "libsparsify_plugins.so").touch()
    monkeypatch.setenv("SPARSIFY_PLUGINS", str(path))
    return path


def relu_matmul(b, x):
    return b("MatMul", b("Relu", x), b.random(32, 8, name="w"))


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize("attributes", [{}, {"axis": -1, "keepdims": 0, "select_last_index": 1}])
def test_an_argmax_node_runs_as_its_body_without_the_library(tmp_path, op, attributes):
    source, _ = single(
        tmp_path, lambda b, x: as_float(b, b(op, x, **attributes)), rank=attributes.get("keepdims", 1) + 2
    )
    output, ties = rewritten(source, plugins=True, tensorrt="10.16").output, {"x": X.round()}
    plugin = next(each for each in onnx.load(output).graph.node if each.op_type == f"Sparsify{op}")
    assert {"plugin_namespace", "plugin_version"} <= {each.name for each in plugin.attribute}
    assert np.array_equal(run(output, ties), run(source, ties))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("capacity", [None, 2000])
@pytest.mark.parametrize("by_gemm", [False, True])
def test_a_relu_that_feeds_a_product_goes_onto_the_plugins(tmp_path, precision, capacity, by_gemm):
    def gemm(b, x):
        return b("Gemm", b("Relu", flat(b, x)), b.random(8, 32), b.random(8), transB=1)

    source, _ = single(tmp_path, gemm if by_gemm else relu_matmul, rank=3 - by_gemm)
    output = rewritten(source, precision=precision, sparse_relu=True, relu_capacity=capacity, tensorrt="11").output
    assert {"SparsifySparseRelu", "SparsifySpMM"} == set(operators(output)) & {
        "SparsifySparseRelu",
        "SparsifySpMM",
        "Relu",
    }
    for x in (X, X - 2, X - 99):
        np.testing.assert_allclose(run(output, {"x": x}), run(source, {"x": x}), atol=5e-3)


def test_rewrite_and_prune_keep_the_nodes_of_a_file_that_has_them(tmp_path):
    source, _ = single(tmp_path, lambda b, x: b("Cast", b("ArgMax", relu_matmul(b, x), axis=-1), to=1))
    first = rewritten(source, plugins=True, sparse_relu=True, relu_capacity=2000, tensorrt="11").output
    again = sparsify.rewrite(first, tmp_path / "again.onnx", tensorrt="11", tolerance=0.99).output
    pruned = sparsify.prune(first, tmp_path / "pruned.onnx").output
    for path in (again, pruned):
        assert {"SparsifyArgMax", "SparsifySparseRelu", "SparsifySpMM"} <= set(operators(path))
    assert (sparsify.check(first).ok, sparsify.check(pruned).ok) == (False, True)
    assert [layer.dtype for layer in sparsify.check(again).layers] == ["float16"]


def test_a_fixed_capacity_reports_overflow(tmp_path):
    source, _ = single(tmp_path, relu_matmul)
    session = onnxruntime.InferenceSession(rewritten(source, sparse_relu=True, relu_capacity=800, tensorrt="11").output)
    fits, spills = (session.run(None, {"x": np.ones((1, rows, 32), "f")}) for rows in (25, 26))
    assert (session.get_outputs()[1].name, fits[1], spills[1]) == ("sparse_relu_overflow", 0, 1)
    assert_close(spills[0], np.concatenate([fits[0], np.zeros((1, 1, 8), "f")], 1), 1e-6)
    with pytest.raises(sparsify.GateError, match="Raise --relu-capacity"):
        rewritten(source, sparse_relu=True, relu_capacity=3, tensorrt="11", force=True)


def test_what_the_plugins_cannot_take_is_declined(tmp_path):
    def make(b, x):
        return as_float(b, b("ArgMax", b("Cast", b("Relu", x, name="relu"), to=TensorProto.INT32), name="argmax"))

    result = rewritten(single(tmp_path, make)[0], plugins=True, sparse_relu=True, tensorrt="11")
    assert [each.name for each in result.declined] == ["argmax", "relu"]


def test_tensorrt_8_and_rtx_refuse_sparse_relu(cli, tmp_path):
    source, output = single(tmp_path, relu_matmul)[0], tmp_path / "y.onnx"
    for args, cause in (
        (["--plugins", "--tensorrt", "8.6"], "10 or later"),
        (["--sparse-relu", "--tensorrt", "8.6"], "10 or later"),
        (["--sparse-relu"], "lacks NonZero"),
    ):
        outcome = cli("rewrite", source, "-o", output, *args)
        assert (outcome.code, cause in outcome.err) == (2, True)
    assert cli("rewrite", source, "-o", output, "--sparse-relu", "--tensorrt", "11").code == 0
    outcome = cli("build", output, "-o", tmp_path / "engine")
    assert (outcome.code, "lacks NonZero" in outcome.err) == (2, True)


def test_export_adds_predictions_and_build_loads_the_library_anywhere_but_rtx(pruned_bert, tmp_path, library):
    result = sparsify.export(pruned_bert, tmp_path / "x.onnx", argmax=True, plugins=True)
    assert (result.outputs, operators(result.output)[-1]) == (["logits", "predictions"], "SparsifyArgMax")
    logits, predictions = onnxruntime.InferenceSession(result.output).run(None, padded_batch(5, 9))
    assert np.array_equal(predictions, logits.argmax(-1))

    built = sparsify.build(result.output, tmp_path / "engine", backend="rtx")
    assert (str(library) in built.command, "plain ONNX operators" in " ".join(built.notes)) == (False, True)
    for backend, flag in (("trtexec", f"--dynamicPlugins={library}"), ("tensorrt", "load_library")):
        assert flag in sparsify.build(result.output, tmp_path / "other", backend=backend, dry_run=True).command
    library.unlink()
    assert (
        "plugins build" in sparsify.build(result.output, tmp_path / "other", backend="trtexec", dry_run=True).notes[-1]
    )
