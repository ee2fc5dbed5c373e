"""The check of an engine's outputs. The test double of trtexec runs its engine in ONNX Runtime."""

from dataclasses import replace

import pytest

import sparsify
from sparsify.engine.backends.trtexec import Trtexec
from sparsify.engine.measuring import check_outputs
from sparsify.engine.options import BuildOptions
from sparsify.engine.preparing import prepare_job
from tests.support.graphs import node, save_model, sparse_weight

pytestmark = pytest.mark.usefixtures("trtexec_double")


def test_wrong_outputs_fail_the_gate_and_leave_no_engine(cli, matmul, tmp_path, monkeypatch):
    command = "build", matmul, "-o", tmp_path / "engine", "--backend", "trtexec"
    for failure, cause in (("wrong", "differs by 0.5 of its range from ONNX Runtime's"), ("nan", "is not finite")):
        monkeypatch.setenv("DOUBLE_FAILURE", failure)
        outcome = cli(*command)
        assert (outcome.code, cause in outcome.err) == (3, True)
        assert not (tmp_path / "engine").exists()
    assert cli(*command, "--no-measure", "--json").json["parity"] is None


def test_an_engine_that_cannot_be_checked_is_kept_with_a_note(matmul, tmp_path, monkeypatch):
    monkeypatch.setenv("DOUBLE_FAILURE", "load")
    result = sparsify.build(matmul, tmp_path / "engine", backend="trtexec")
    assert result.plan.is_file()
    assert "outputs were not checked. The GPU ran out of memory" in result.notes[0]


@pytest.mark.parametrize(("precision", "limit"), [("fp32", 0.02), ("bf16", 0.1)])
def test_the_limit_is_that_of_the_graphs_precision(tmp_path, precision, limit):
    source = save_model(tmp_path / "x.onnx", [node("MatMul", ["x", "w"])], {"w": sparse_weight().T})
    graph = sparsify.rewrite(source, tmp_path / "y.onnx", precision=precision).output
    backend = Trtexec.probe()
    job = prepare_job(backend, graph, tmp_path, BuildOptions())
    # The plan of the fp32 original stands in for the engine: the double cannot run bf16.
    sparsify.build(source, tmp_path / "engine", backend="trtexec", measure=False)
    check = check_outputs(backend, replace(job, folder=tmp_path / "engine"))
    assert check.tolerance == limit
    assert (check.error > 1e-4) == (precision == "bf16")
