"""The trtexec back end, against a test double and against real `--help` texts."""

import re
import shlex

import pytest

import sparsify
from sparsify.engine.trtexec import probe_trtexec

pytestmark = pytest.mark.usefixtures("trtexec_double")


def flags(command):
    return {argument.partition("=")[0] for argument in shlex.split(command)[1:]}


@pytest.mark.parametrize(
    ("banner", "version", "precision"),
    [(8205, "8.2.5", "--fp16"), (8601, "8.6.1", "--fp16"), (101601, "10.16.1", "--stronglyTyped")],
)
def test_each_version_gets_flags_that_it_knows(matmul, tmp_path, monkeypatch, banner, version, precision):
    monkeypatch.setenv("DOUBLE_VERSION", str(banner))
    result = sparsify.build(matmul, tmp_path / "engine", backend="trtexec", opt_shapes="x:256x128x32")
    assert result.version == version
    assert flags(result.command) & {"--fp16", "--stronglyTyped"} == {precision}
    log = (result.output / "build.log").read_text()
    for argument in ("--sparsity=enable", "--profilingVerbosity=detailed", "--verbose", "--maxShapes=x:256x128x32"):
        assert argument in log
    (row,) = sparsify.report(result.output).layers
    assert (row.name, row.verdict) == ("proj", "sparse")


@pytest.mark.parametrize("version", ["8.6", "10.16"])
def test_every_flag_is_in_the_real_help(matmul, tmp_path, trtexec_double, real_output, version):
    help_file = real_output / f"trt{version}_trtexec_help.txt"
    trtexec_double.write_text(f"#!/bin/sh\ncat {shlex.quote(str(help_file))}\n")
    assert probe_trtexec().version.startswith(version)
    command = sparsify.build(matmul, tmp_path, backend="trtexec", dry_run=True).command
    assert len(flags(command)) == 12
    assert flags(command) <= set(re.findall(r"^\s*■*\s*(--\w+)", help_file.read_text(), re.MULTILINE))


def test_the_users_arguments_replace_ours(cli, matmul, tmp_path):
    outcome = cli("build", matmul, "-o", tmp_path / "e", "--backend", "trtexec", "--", "--sparsity=disable", "--noTF32")
    assert "sparse weights off" in outcome.out
    assert "--sparsity=enable" not in (tmp_path / "e" / "command.txt").read_text()
    (row,) = sparsify.report(tmp_path / "e").layers
    assert (row.verdict, row.reason) == ("dense", "the engine was built with sparsity off")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--", "--sparsity=force"], "corrupts a pruned model"),
        (["--", "--sparsity", "force"], "corrupts a pruned model"),
        (["--", "--saveEngine=elsewhere"], "set by `sparsify build` itself"),
        (["--arch", "sm86"], "--arch is for TensorRT-RTX"),
    ],
)
def test_harmful_arguments_are_refused(cli, matmul, tmp_path, args, cause):
    outcome = cli("build", matmul, "-o", tmp_path / "engine", "--backend", "trtexec", *args)
    assert (outcome.code, cause in outcome.err) == (2, True)
    assert list(tmp_path.iterdir()) == [matmul]


@pytest.mark.parametrize(
    ("failure", "code", "cause"),
    [
        ("crash", 1, r"crashed \(signal 11.*last words"),
        ("no-gpu", 4, "no usable GPU"),
        ("silent", 1, "wrote no model.plan"),
    ],
)
def test_a_failure_gets_its_cause_and_keeps_the_log_and_the_old_engine(
    cli, matmul, tmp_path, monkeypatch, failure, code, cause
):
    command = "build", matmul, "-o", tmp_path / "engine", "--backend", "trtexec", "--force"
    assert cli(*command).code == 0
    monkeypatch.setenv("DOUBLE_FAILURE", failure)
    outcome = cli(*command)
    assert outcome.code == code
    assert re.search(cause, outcome.err)
    assert "RUNNING TensorRT.trtexec" in (tmp_path / "engine.failed.log").read_text()
    assert sparsify.report(tmp_path / "engine").summary["sparse"] == 1


def test_the_timing_cache_carries_over(matmul, tmp_path):
    for name in ("a", "b"):
        sparsify.build(matmul, tmp_path / "same", backend="trtexec", force=True)
        sparsify.build(matmul, tmp_path / name, backend="trtexec", timing_cache=tmp_path / "caches" / "shared")
    assert (tmp_path / "same" / "timing.cache").read_text() == "timed;timed;"
    assert (tmp_path / "caches" / "shared").read_text() == "timed;timed;"


def test_a_trtexec_that_cannot_start_is_unavailable(matmul, tmp_path, trtexec_double):
    trtexec_double.write_text(
        "#!/bin/sh\necho 'error while loading shared libraries: libnvinfer.so.10' >&2; exit 127\n"
    )
    with pytest.raises(sparsify.UnavailableError, match="libnvinfer"):
        sparsify.build(matmul, tmp_path / "engine", backend="trtexec")
