import json
import shlex

import pytest

import sparsify

pytestmark = pytest.mark.usefixtures("trtexec_double")


def test_a_dry_run_is_one_line_that_a_shell_reads_back(cli, matmul, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = matmul.rename("it's $(a) model.onnx").name
    outcome = cli("build", name, "-o", "out dir", "--dry-run", "--tensorrt", "8.2", "--no-measure")
    words = shlex.split(outcome.out)
    assert outcome.out.count("\n") == 1
    assert words[:3] == ["trtexec", f"--onnx={name}", "--saveEngine=out dir/model.plan"]
    assert "--buildOnly" in words
    assert [file.name for file in tmp_path.iterdir()] == [name]


def test_the_timing_cache_carries_over(matmul, tmp_path):
    for name in ("a", "b"):
        sparsify.build(matmul, tmp_path / "same", backend="trtexec", measure=False, force=True)
        sparsify.build(
            matmul, tmp_path / name, backend="trtexec", measure=False, timing_cache=tmp_path / "caches" / "shared"
        )
    assert (tmp_path / "same" / "timing.cache").read_text() == "timed;timed;"
    assert (tmp_path / "caches" / "shared").read_text() == "timed;timed;"


def test_the_manifest_spells_the_options_as_schema_1_does(matmul, tmp_path):
    result = sparsify.build(matmul, tmp_path / "engine", backend="rtx", arch="8.9,86", batch=2, seq=(1, 2, 3))
    options = json.loads((result.output / "sparsify.json").read_text())["options"]
    assert options["profile"] == {"min": {"x": [2, 1, 32]}, "opt": {"x": [2, 2, 32]}, "max": {"x": [2, 3, 32]}}
    assert (options["arch"], options["extra_args"]) == ([[8, 6], [8, 9]], [])
