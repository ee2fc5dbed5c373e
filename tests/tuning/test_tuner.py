"""`tune`, against the test double of trtexec, whose times the tests choose."""

import json

import onnx
import pytest

import sparsify
from sparsify.tuning import variants
from tests.support.graphs import dense_weight, save_matmul


@pytest.fixture
def calls(trtexec_double, tmp_path, monkeypatch):
    """The double's work since the last look."""
    monkeypatch.setenv("DOUBLE_CALLS", str(file := tmp_path / "calls"))
    monkeypatch.setenv("SPARSIFY_PLUGINS", str(tmp_path / "plugins.so"))

    def take(action):
        lines = file.read_text().splitlines()
        return [line.split()[1] for line in lines if line.startswith(action)]

    take.clear = lambda: file.write_text("")
    return take


def set_times(monkeypatch, **times):
    monkeypatch.setenv("DOUBLE_TIMES", json.dumps({name.replace("_", "-"): ms for name, ms in times.items()}))


def built_from(tuned, name):
    """The operators of the graph that a variant's build was given, and whether its sparsity was on."""
    words = (tuned / "variants" / name / "engine" / "command.txt").read_text().split()
    flags = dict(word.partition("=")[::2] for word in words)
    return [node.op_type for node in onnx.load(flags["--onnx"]).graph.node], flags["--sparsity"] == "enable"


def test_a_failed_variant_stops_nothing_and_a_second_run_resumes(cli, calls, bert_onnx, tmp_path, monkeypatch):
    command = "tune", bert_onnx, "-o", tmp_path / "tuned", "--rounds", "2"
    set_times(monkeypatch, dense=10, matmul=8, split_mlp=7.95, conv=5)
    monkeypatch.setenv("DOUBLE_FAILURE", "crash conv")
    first = cli(*command, "--json").json
    statuses = {variant["name"]: variant["status"] for variant in first["variants"]}
    assert statuses == {
        "dense": "built",
        "matmul": "built",
        "split-mlp": "built",
        "split-mlp-dense": "built",
        "conv": "failed",
        "plugin": "skipped",
    }
    assert (first["winner"], first["sparsity_pays"]) == ("matmul", True)  # split-mlp only ties with it
    order = ["dense", "matmul", "split-mlp", "split-mlp-dense"]
    assert calls("time") == order + order[::-1]

    calls.clear()
    monkeypatch.delenv("DOUBLE_FAILURE")
    assert "conv is 2.00x as fast as dense" in cli(*command).out
    assert calls("build") == ["conv", "conv-dense"]
    assert json.loads((tmp_path / "tuned/engine/model.plan").read_text())["variant"] == "conv"
    # The double's times and tactics follow a variant's name alone, so look at what was built under each name.
    built = {name: built_from(tmp_path / "tuned", name) for name in (*statuses, "conv-dense") if name != "plugin"}
    assert {name for name, (_, sparse) in built.items() if not sparse} == {"dense", "split-mlp-dense", "conv-dense"}
    assert {name for name, (ops, _) in built.items() if "Conv" in ops} == {"conv", "conv-dense"}
    assert built["dense"][0] == built["matmul"][0] != built["split-mlp"][0] == built["split-mlp-dense"][0]
    report = sparsify.report(tmp_path / "tuned")
    assert (report.summary["sparse"], report.comparison.speedup) == (12, 2)
    assert "2.00x as fast" in (tmp_path / "tuned/report.html").read_text()

    set_times(monkeypatch, dense=10, matmul=10, split_mlp=10, conv=5, conv_dense=5.05)
    assert "conv-dense is 1.98x as fast as dense, by its form alone" in " ".join(cli(*command).out.split())

    set_times(monkeypatch, dense=10, matmul=9.9, split_mlp=11, conv=12)
    assert "Dense wins: 2:4 does not pay" in cli(*command).out
    assert sparsify.report(tmp_path / "tuned").build.sparsity == "disabled"

    outcome = cli(*command, "--batch", "4")
    assert (outcome.code, "tuned for another graph, GPU, TensorRT or options" in outcome.err) == (2, True)


def test_a_dense_model_learns_whether_2_4_would_pay_and_keeps_its_weights(calls, tmp_path, monkeypatch):
    set_times(monkeypatch, dense=10, matmul=5, conv=1)
    monkeypatch.setenv("DOUBLE_FAILURE", "wrong conv")
    result = sparsify.tune(save_matmul(tmp_path / "x.onnx", dense_weight()), tmp_path / "tuned", rounds=1)
    assert (result.dense_model, result.sparsity_pays, result.winner) == (True, True, "dense")
    assert result.headline.startswith("2:4 would pay: matmul is 2.00x")
    assert not sparsify.check(result.onnx).ok
    assert sparsify.check(result.output / "variants/matmul/model.onnx").ok
    reasons = {variant.name: variant.reason for variant in result.variants}
    assert "the same as that of matmul" in reasons["split-mlp"]
    assert "of its range from ONNX Runtime's" in reasons["conv"]


def test_the_kinds_that_gain_from_the_plugin_are_mixed(calls, bert_onnx, tmp_path, monkeypatch):
    (tmp_path / "plugins.so").write_text("the double loads nothing")
    gains = {"plugin_qkv": 0.9, "plugin_out": 1.1, "plugin_up": 0.9, "plugin_down": 1.2, "plugin_qkv_up": 0.8}
    set_times(monkeypatch, **gains)
    result = sparsify.tune(bert_onnx, tmp_path / "tuned", rounds=1)
    assert result.winner == "plugin-qkv-up"
    assert {variant.status for variant in result.variants} == {"built"}
    on_plugin = [row for row in sparsify.report(result.output).layers if "plugin" in row.reason]
    assert len(on_plugin) == 8
    assert "SparsifySparseLinear" in built_from(result.output, result.winner)[0]


def test_a_form_is_rewritten_once_and_the_options_are_recorded_as_given(calls, matmul, tmp_path, monkeypatch):
    written = []

    def rewrite(source, output, **options):
        written.append(output.parent.name)
        return sparsify.rewrite(source, output, **options)

    monkeypatch.setattr(variants, "rewrite", rewrite)
    result = sparsify.tune(matmul, tmp_path / "tuned", rounds=1, batch="1,2,4")
    assert (written, calls("build")) == (["dense", "split-mlp", "conv"], ["dense", "matmul", "conv"])
    options = json.loads((result.output / "sparsify.json").read_text())["options"]
    assert (options["batch"], options["seq"], options["extra_args"]) == ("1,2,4", None, [])


@pytest.mark.parametrize(("args", "cause"), [(["--rounds", "0"], "1 to 100"), (["--", "--buildOnly"], "must run")])
def test_options_that_leave_nothing_to_time_are_refused(cli, matmul, tmp_path, args, cause):
    outcome = cli("tune", matmul, "-o", tmp_path / "tuned", *args)
    assert (outcome.code, cause in outcome.err) == (2, True)


def test_without_a_gpu_it_exits_4(cli, matmul, tmp_path):
    outcome = cli("tune", matmul, "-o", tmp_path / "tuned", "--backend", "rtx")
    assert (outcome.code, "no GPU" in outcome.err, (tmp_path / "tuned").exists()) == (4, True, False)


def test_a_folder_of_the_users_is_left_alone(cli, calls, matmul, tmp_path):
    (tmp_path / "mine" / "variants").mkdir(parents=True)
    assert cli("tune", matmul, "-o", tmp_path / "mine", "--force").code == 2
    assert (tmp_path / "mine" / "variants").is_dir()
