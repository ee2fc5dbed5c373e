"""Verdicts on synthetic files in TensorRT's formats."""

import pytest

import sparsify
from tests.support.reports import DENSE, SPARSE, gemm, layer_file, lists, log_file, old_lists

NODE = ["proj/MatMul"]
FOREIGN = (
    "[V] [TRT] Engine Layer Information:\nLayer(Myelin): {ForeignNode[a...b]}, Tactic: 0, x[Half(1,8)] -> y[Half(1,8)]"
)
INSIDE = " (foreignNode) "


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


def test_sparse_by_plugin_only_where_the_engine_holds_it(bert_onnx, tmp_path):
    graph = sparsify.rewrite(bert_onnx, tmp_path / "x.onnx", layout="up=plugin", tensorrt="10.16")
    (plugin, _), (_, body) = (layer.nodes for layer in graph.layers if "intermediate" in layer.name)
    held = {"Name": plugin, "LayerType": "PluginV3", "PluginType": "SparsifySparseLinear", "Metadata": ""}
    report = sparsify.report(layer_file(tmp_path, held, gemm(DENSE, body, body)), graph.output)
    first, second = (row for row in report.layers if "intermediate" in row.name)
    assert (first.verdict, second.verdict, second.causes[0]) == ("sparse", "dense", "plugin_missing")
    assert report.summary["sparse"] == 1


def test_the_plugin_does_not_contradict_a_log_that_chose_no_tactic(tmp_path):
    held = {"Name": "a", "LayerType": "PluginV3", "PluginType": "SparsifySparseLinear"}
    report = sparsify.report(layer_file(tmp_path, held), log_file(tmp_path, *lists(["a"], [])))
    assert (report.layers[0].verdict, report.layers[0].chosen, report.notes) == ("sparse", False, [])


@pytest.mark.parametrize(
    "lines",
    [
        ["[I] [TRT] [DlaLayer] {ForeignNode[a...b]}"],
        [FOREIGN.replace("Myelin", "DLA")],
        ["[I] DLACore: 1", "[I] Layers:\n{ForeignNode[a...b]}"],
    ],
)
def test_what_runs_on_the_dla_is_unknown(matmul, tmp_path, lines):
    log = log_file(tmp_path, *old_lists([], []), *lines, version=8502)
    for files in ([log], [log, matmul]):
        report = sparsify.report(*files)
        assert [(row.verdict, row.eligible, row.causes[0]) for row in report.layers] == [("unknown", None, "dla")]
        assert not any("conv" in problem.command for problem in report.diagnosis)


def test_the_compilers_node_beside_the_dlas_is_still_swallowed(tmp_path):
    log = log_file(tmp_path, "[I] DLACore: 0", "[I] [TRT] [DlaLayer] {ForeignNode[c]}", FOREIGN, version=8502)
    assert [row.causes for row in sparsify.report(log).layers] == [["foreign_node"], ["dla"]]


@pytest.mark.parametrize(("kind", "others"), [("CustomFCPluginDynamic", [gemm(SPARSE)]), ("WholeEncoder", [])])
def test_plugins_that_may_hold_the_products_are_named(tmp_path, kind, others):
    plugin = {"Name": "block_mlp", "LayerType": "PluginV2", "PluginType": kind}
    (finding,) = sparsify.report(layer_file(tmp_path, plugin, *others)).diagnosis
    assert (finding.cause, finding.layers, "block_mlp" in finding.summary) == ("other_plugin", ["block_mlp"], True)


def test_a_plugin_beside_the_products_is_no_row(tmp_path):
    plugin = {"Name": "nms", "LayerType": "PluginV2", "PluginType": "EfficientNMS_TRT"}
    assert len(sparsify.report(layer_file(tmp_path, plugin, gemm(SPARSE))).layers) == 1
