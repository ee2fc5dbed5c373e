import pytest

import sparsify
from sparsify.engine import backends, machine

A100 = machine.Gpu("A100", (8, 0))


def pretend(monkeypatch, gpus, installed):
    monkeypatch.setattr(machine, "find_gpus", lambda: gpus)
    monkeypatch.setattr(backends, "is_installed", installed.__contains__)


@pytest.mark.parametrize(
    ("gpus", "installed", "expected"),
    [
        ([], {"trtexec", "tensorrt", "rtx"}, "rtx"),
        ([A100], {"trtexec", "tensorrt", "rtx"}, "trtexec"),
        ([A100], {"tensorrt", "rtx"}, "tensorrt"),
        ([A100], {"rtx"}, "rtx"),
    ],
)
def test_auto_takes_the_most_informative_back_end_that_can_run(monkeypatch, gpus, installed, expected):
    pretend(monkeypatch, gpus, installed)
    assert backends.choose_backend("auto")[0] == expected


@pytest.mark.parametrize(
    ("gpus", "installed", "backend", "fix"),
    [
        ([], {"trtexec"}, "auto", "pip install tensorrt-rtx"),
        ([A100], set(), "auto", "pip install tensorrt`"),
        ([A100], {"rtx"}, "trtexec", "Put trtexec on PATH"),
    ],
)
def test_a_missing_back_end_exits_4_with_its_fix(cli, matmul, tmp_path, monkeypatch, gpus, installed, backend, fix):
    pretend(monkeypatch, gpus, installed)
    outcome = cli("build", matmul, "-o", tmp_path / "engine", "--backend", backend)
    assert (outcome.code, fix in outcome.err) == (4, True)
    assert list(tmp_path.iterdir()) == [matmul]


def test_full_tensorrt_gets_the_command_that_rtx_builds_with(matmul, tmp_path):
    full, rtx = (sparsify.build(matmul, tmp_path, backend=name, dry_run=True).command for name in ("tensorrt", "rtx"))
    assert full == rtx.replace("POLYGRAPHY_USE_TENSORRT_RTX=1", "POLYGRAPHY_USE_TENSORRT_RTX=0")
    assert full != rtx


def test_doctor_says_what_a_machine_without_a_gpu_can_do(cli, trtexec_double):
    found = cli("doctor", "--json").json
    findings = {each["name"]: each for each in found["backends"] + found["abilities"]}
    assert findings["trtexec"] == {
        "name": "trtexec",
        "available": False,
        "detail": "version 10.16.1, but it needs a GPU",
    }
    assert all(findings[name]["available"] for name in ("rtx", "prune", "check", "export", "build", "report"))
    assert not findings["see sparse tactics chosen"]["available"]
    assert "GPU: none found" in cli("doctor").out
