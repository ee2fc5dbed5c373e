"""Reports on a real RTX build, and on synthetic files in TensorRT's formats."""

import shutil

import pytest

import sparsify
from tests.support.graphs import dense_weight, save_matmul
from tests.support.reports import DENSE, SPARSE, gemm, layer_file

ELIGIBLE = "[V] [TRT] (Sparsity) Found 1 layer(s) eligible to use sparse tactics: proj/MatMul\n"


def test_an_rtx_build_has_a_row_for_each_linear_with_q_k_and_v_merged(cli, bert_engine, tmp_path):
    report = cli("report", shutil.copytree(bert_engine, tmp_path / "moved"), "--json").json
    rows = {row["name"].removeprefix("bert.encoder.layer."): row for row in report["layers"]}
    assert report["summary"] == {"sparse": 0, "dense": 0, "undecided": 12, "unknown": 0}
    assert report["attention"] == {"blocks": 2, "fused": 2, "unfused": 0, "unknown": 0}
    assert all({"name", "verdict", "reason", "tactic", "time_ms"} <= row.keys() for row in rows.values())
    assert rows["0.intermediate.dense"]["shape"] == [128, 64]
    query, key, value = (rows[f"1.attention.self.{part}"] for part in ("query", "key", "value"))
    assert query["engine_layer"] == key["engine_layer"] == value["engine_layer"]
    assert set(query["merged_with"]) == {key["name"], value["name"]}
    assert len({row["engine_layer"] for row in rows.values()}) == 8
    assert "12 layers: under 256 channels wide" in report["diagnosis"][1]["summary"]


def test_the_terminal_view(cli, bert_engine):
    assert cli("report", bert_engine, "--all").out.count("undecided  [1]") == 12
    lines = cli("report", bert_engine).out.splitlines()
    assert sum(line.startswith("bert.encoder.layer.{0-1}.") and "undecided" in line for line in lines) == 6
    assert max(map(len, lines)) <= 100
    assert "Attention is fused in 2 of 2 blocks." in lines


def test_the_log_and_the_graph_give_the_folders_rows(bert_engine, bert_onnx):
    assert sparsify.report(bert_onnx, bert_engine / "build.log").layers == sparsify.report(bert_engine).layers


def test_undecided_does_not_meet_require_sparse(cli, bert_engine):
    assert cli("report", bert_engine, "--require-sparse", "0.1").code == 3
    assert cli("report", bert_engine, "--require-sparse", "0").code == 0
    assert cli("report", bert_engine, "--require-sparse", "90").code == 2


@pytest.mark.parametrize(
    ("layer", "log", "verdict", "reason"),
    [
        (gemm(SPARSE), "", "sparse", "holds a sparse tactic"),
        (gemm(DENSE), ELIGIBLE, "dense", "dense was faster"),
        (gemm(DENSE, HasSparseWeights=1), "", "dense", "holds a dense tactic"),
        (gemm(DENSE, name="sparse_proj"), "[I] Sparsity: Enabled\n", "dense", "holds a dense tactic"),
        (gemm(DENSE), "[I] Sparsity: Disabled\n", "dense", "sparsity off"),
        (gemm(""), ELIGIBLE, "unknown", "names no tactic"),
        ("proj/MatMul", "", "unknown", "--profilingVerbosity=detailed"),
        ({"Name": "{ForeignNode[a...b]}", "LayerType": "Myelin"}, "", "unknown", "swallowed by the compiler backend"),
        (gemm(SPARSE, Metadata="[ONNX Layer: other]"), "", "unknown", "no engine layer names this node"),
    ],
)
def test_verdicts(matmul, tmp_path, layer, log, verdict, reason):
    (tmp_path / "log").write_text(f"&&&& RUNNING TensorRT.trtexec\n{log}")
    (row,) = sparsify.report(layer_file(tmp_path, layer), tmp_path / "log", onnx=matmul).layers
    assert (row.name, row.verdict) == ("proj", verdict)
    assert reason in row.reason


def test_a_dense_weight_is_given_as_the_reason(tmp_path):
    graph = save_matmul(tmp_path / "x.onnx", dense_weight())
    (row,) = sparsify.report(graph, layer_file(tmp_path, gemm(DENSE))).layers
    assert (row.verdict, row.is_2_4) == ("dense", False)
    assert row.reason.startswith("the weight is not 2:4")


def test_names_stay_text_in_the_terminal(cli, tmp_path):
    outcome = cli("report", layer_file(tmp_path, gemm(DENSE, name="[bold]x[/y]\x1b[2J\n")))
    assert "[bold]x[/y]\\x1b[2J\\n" in outcome.out
    assert "\x1b" not in outcome.out
