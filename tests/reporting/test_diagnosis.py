"""Each cause, on synthetic files in TensorRT's formats."""

import shlex

import pytest

import sparsify
from sparsify.reporting.reasons import REASONS
from tests.support.graphs import dense_weight, save_matmul, sparse_mask
from tests.support.reports import DENSE, SPARSE, gemm, layer_file, lists, log_file, old_lists, profile_file, times_file

NODE = ["proj/MatMul"]
FOREIGN = (
    "[V] [TRT] Engine Layer Information:\nLayer(Myelin): {ForeignNode[a...b]}, Tactic: 0, x[Half(1,8)] -> y[Half(1,8)]"
)
INSIDE = " (foreignNode) "


def causes(report):
    return [finding.cause for finding in report.diagnosis]


@pytest.mark.parametrize(
    ("layer", "lines", "cause"),
    [
        (gemm(DENSE, width=1024), ["[I] Sparsity: Disabled"], "flag_off"),
        (gemm(SPARSE, width=1024), ["[I] Sparsity: Forced"], "forced"),
        (gemm(DENSE, width=1024), ["[I] Compute Capability: 7.5"], "old_gpu"),
        (gemm(DENSE, width=1024, dtypes=("Float", "Float")), [], "fp32"),
        (gemm(DENSE, width=1024, dtypes=("Int8", "Half")), [], "int8_output"),
        (gemm(DENSE, node="proj/MatMul]\x1f[ONNX Layer: /act/Erf"), lists([], []), "fused_activation"),
        (gemm(DENSE, width=1024), lists(NODE, []), "dense_faster"),
        (gemm(DENSE, width=1024), lists([], []), "nothing_eligible"),
        (gemm(DENSE, width=1024), [], "no_lists"),
        ("proj/MatMul", [], "no_detail"),
    ],
)
def test_one_cause_at_a_time(tmp_path, layer, lines, cause):
    assert causes(sparsify.report(layer_file(tmp_path, layer), log_file(tmp_path, *lines))) == [cause]


@pytest.mark.parametrize(
    ("width", "shape", "risks"),
    [(64, "32x128", ["narrow"]), (128, "32x128", ["narrow"]), (256, "32x128", []), (768, "1x128", ["small_batch"])],
)
def test_too_narrow_or_too_small_a_batch(tmp_path, width, shape, risks):
    log = log_file(tmp_path, f"[I] Input build shape (profile 0): ids=1x1+{shape}+256x384", *lists(NODE, []))
    assert causes(sparsify.report(log, layer_file(tmp_path, gemm(DENSE, width=width)))) == ["dense_faster", *risks]


def test_the_weights_own_faults(tmp_path):
    weight = dense_weight()
    for cause, values in (("not_2_4", weight), ("wrong_axis", weight * sparse_mask(weight.T.shape).T)):
        graph = save_matmul(tmp_path / "my model.onnx", values)
        assert causes(sparsify.report(graph, layer_file(tmp_path, gemm(DENSE))))[0] == cause


@pytest.mark.parametrize(
    ("lines", "version", "verdict", "reason"),
    [
        ([*old_lists([], []), FOREIGN], 8503, "dense", "swallowed by the compiler backend"),
        (old_lists(["proj/MatMul + proj/Add"], ["proj/MatMul + proj/Add"]), 8503, "sparse", "the log says"),
        (old_lists(NODE, [])[:1], 8503, "unknown", "--verbose"),
        ([*lists(NODE, [], INSIDE), FOREIGN], 101601, "dense", "dense was faster"),
        ([*lists(NODE, NODE, INSIDE), *lists(NODE, [], INSIDE), FOREIGN], 101601, "unknown", "may have discarded"),
        ([*lists([], []), FOREIGN], 101601, "unknown", "--profilingVerbosity=detailed"),
        (["[I] Sparsity: Enabled"], 101601, "unknown", "--verbose"),
        ([f"[V] [TRT] Tactic Name: {SPARSE} Tactic: 0x1234567890abcdef Time: 0.1"], 101601, "unknown", "--verbose"),
    ],
)
def test_a_log_alone(matmul, tmp_path, lines, version, verdict, reason):
    (row,) = sparsify.report(log_file(tmp_path, *lines, version=version), matmul).layers
    assert (row.verdict, reason in row.reason) == (verdict, True), row.reason


def test_the_tactic_outranks_a_discarded_compilation(matmul, tmp_path):
    log = log_file(tmp_path, *lists(NODE, NODE, INSIDE), FOREIGN)
    (row,) = sparsify.report(log, layer_file(tmp_path, gemm(DENSE)), matmul).layers
    assert (row.verdict, row.is_2_4, row.eligible, row.chosen, row.ran) == ("dense", True, True, True, False)


def test_a_failed_build_comes_first_and_the_last_build_of_a_log_counts(tmp_path):
    first = log_file(tmp_path, "[I] Sparsity: Enabled", *lists(NODE, NODE)).read_text()
    log = log_file(tmp_path, "[I] Sparsity: Disabled", "[E] Error[4]: no profile\n&&&& FAILED TensorRT.trtexec")
    log.write_text(first + log.read_text())
    report = sparsify.report(log)
    assert (report.layers, causes(report)) == ([], ["failed_build", "flag_off"])
    assert "no profile" in report.diagnosis[0].summary
    assert "2 builds" in report.notes[0]


def test_causes_are_ordered_by_the_time_at_stake(tmp_path):
    layers = [gemm(DENSE, "a", "a", 1024, ("Float", "Float")), gemm(DENSE, "b", "b", 1024), gemm(SPARSE, "c", "c")]
    layer_file(tmp_path, *layers, {"Name": "norm", "LayerType": "kgen"})
    log_file(tmp_path, *lists(["b", "c"], ["c"]))
    for a, b, order in ((1, 3, ["dense_faster", "fp32"]), (3, 1, ["fp32", "dense_faster"])):
        profile_file(tmp_path, {"a": a, "b": b, "c": 2, "norm": 4})
        report = sparsify.report(tmp_path)
        assert causes(report) == order
        assert (report.diagnosis[0].time_ms, report.diagnosis[0].share) == (3, 0.3)
        assert (report.profile.gemm_share, report.profile.sparse_share) == (0.6, 0.2)
        assert report.profile.best_speedup == pytest.approx(10 / 8)


@pytest.mark.parametrize("reason", REASONS, ids=lambda reason: reason.code)
def test_each_next_command_parses(cli, reason):
    program, *args = shlex.split(reason.command.format(onnx="x.onnx"))
    assert (program, cli(*args, "--help").code) == ("sparsify", 0)


def test_sparse_by_plugin_only_where_the_engine_holds_it(bert_onnx, tmp_path):
    graph = sparsify.rewrite(bert_onnx, tmp_path / "x.onnx", layout="up=plugin", tensorrt="10.16")
    (plugin, _), (_, body) = (layer.nodes for layer in graph.layers if "intermediate" in layer.name)
    held = {"Name": plugin, "LayerType": "PluginV3", "PluginType": "SparsifySparseLinear", "Metadata": ""}
    report = sparsify.report(layer_file(tmp_path, held, gemm(DENSE, body, body)), graph.output)
    first, second = (row for row in report.layers if "intermediate" in row.name)
    assert (first.verdict, second.verdict, second.causes[0]) == ("sparse", "dense", "plugin_missing")
    assert report.summary["sparse"] == 1


def build_folder(folder, tactic, ms, times):
    name = f"proj_myl0_{len(tactic)}"
    layer_file(folder, gemm(tactic, name))
    profile_file(folder, {name: ms})
    times_file(folder, times)
    return folder


@pytest.mark.parametrize(
    ("times", "outcome", "words"),
    [
        ([8.0] * 10, "faster", "1.25x as fast"),
        ([9.9] * 10, "within noise", "No measurable difference"),
        ([9.0] * 6 + [11.0] * 4, "within noise", "noise of 20.0%"),
        ([11.0] * 10, "slower", "Slower by 10.0%"),
    ],
)
def test_a_difference_within_the_noise_is_called_that(cli, tmp_path, times, outcome, words):
    dense = build_folder(tmp_path / "dense", DENSE, 1.0, [10.0] * 10)
    sparse = build_folder(tmp_path / "sparse", SPARSE, 0.5, times)
    comparison = sparsify.report(sparse, baseline=dense).comparison
    assert comparison.outcome == outcome
    (change,) = comparison.layers
    assert (change.baseline_verdict, change.verdict, change.speedup, change.outcome) == ("dense", "sparse", 2, "faster")
    shown = cli("report", dense, sparse).out
    assert words in shown
    assert ("as fast:" in shown) == (outcome == "faster")


def test_two_builds_files_are_never_mixed(tmp_path):
    files = [layer_file(tmp_path / name, gemm(tactic)) for name, tactic in (("a", DENSE), ("b", SPARSE))]
    with pytest.raises(sparsify.InputError, match="--baseline"):
        sparsify.report(*files)
