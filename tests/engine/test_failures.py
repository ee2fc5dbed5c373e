import re
from types import SimpleNamespace

import pytest

import sparsify

pytestmark = pytest.mark.usefixtures("trtexec_double")


@pytest.mark.parametrize(
    ("failure", "code", "cause"),
    [
        ("crash", 1, r"crashed \(signal 11.*last words"),
        ("no-gpu", 4, "no usable GPU"),
        ("memory", 1, "GPU ran out of memory"),
        ("parse", 1, "cannot parse the graph: In node 3"),
        ("silent", 1, "wrote no model.plan"),
    ],
)
def test_a_failure_gets_its_cause_and_keeps_the_log_and_the_old_engine(
    cli, matmul, tmp_path, monkeypatch, failure, code, cause
):
    command = "build", matmul, "-o", tmp_path / "engine", "--backend", "trtexec", "--force", "--no-measure"
    assert cli(*command).code == 0
    monkeypatch.setenv("DOUBLE_FAILURE", failure)
    outcome = cli(*command)
    assert outcome.code == code
    assert re.search(cause, outcome.err)
    assert "RUNNING TensorRT.trtexec" in (tmp_path / "engine.failed.log").read_text()
    assert sparsify.report(tmp_path / "engine").summary["sparse"] == 1


def test_a_full_disk_is_named_though_the_log_cannot_say_so(cli, matmul, tmp_path, monkeypatch):
    monkeypatch.setenv("DOUBLE_FAILURE", "silent")
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=0))
    assert "is full" in cli("build", matmul, "-o", tmp_path / "engine", "--backend", "trtexec").err
