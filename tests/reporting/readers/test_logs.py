"""Damaged logs, and logs of several runs. The samples are synthetic."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import sparsify
from sparsify.reporting.pages import WRITERS
from tests.support.reports import DENSE, SPARSE, STAMP, gemm, layer_file, lists, log_file, old_lists

LOG = "\n".join(
    [
        "&&&& RUNNING TensorRT.trtexec [TensorRT v101601] # trtexec --sparsity=enable --optShapes=x:1x128",
        *lists(["a + b", "PWN(c, d)"], ["a + b"]),
        "[I] Compute Capability: 8.6",
        f"[V] [TRT] Tactic Name: {SPARSE} Tactic: 0x1234567890abcdef Time: 0.1",
        "Layer(CaskConvolution): a + b, Tactic: 0x1234567890abcdef, x (Half[1,32:8,1,1]) -> y (Half[1,64:8,1,1])",
        "Layer(Myelin): {ForeignNode[e...f]}, Tactic: 0x0, y (Half[1,64]) -> z (Half[1,8])",
        f"Name: e_myl1_2, LayerType: gemm, Inputs: [ {{ Dimensions: [1,8], Datatype: Half }}], TacticName: {DENSE}, ",
        "[I] Throughput: 424.281 qps",
        "[I] GPU Compute Time: min = 2.3 ms, median = 2.35 ms, percentile(90%) = 2.37 ms",
        "[I] === Profile (9 iterations ) ===",
        "[I]    Time(ms)     Avg.(ms)   Median(ms)   Time(%)   Layer",
        "[I]       31.40       0.0017       0.0018       2.1   a + b\n",
    ]
)
SEEDS = [
    LOG,
    json.dumps({"Layers": [gemm(SPARSE, width=8), "bare"]}, indent=1),
    json.dumps([{"count": 1}, {"name": "a", "averageMs": 1.5, "percentage": 40}, {"computeMs": 2}]),
]
PIECES = [
    "",
    "0",
    "9" * 5000,
    "1e999",
    "NaN",
    "-1",
    "null",
    "[]",
    "{}",
    '"',
    "\n",
    "\\ud800",
    " [profile 1]",
    "[" * 9999,
]


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    seed=st.sampled_from(SEEDS),
    edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(PIECES) | st.text()), max_size=4),
)
def test_any_damage_gives_a_report_or_a_clear_error(tmp_path, seed, edits):
    for place, length, piece in edits:
        at = int(place * len(seed))
        seed = seed[:at] + piece + seed[at + length :]
    (tmp_path / "file").write_text(seed)
    try:
        report = sparsify.report(tmp_path / "file", baseline=tmp_path / "file")
    except sparsify.InputError as error:
        assert error.fix
    else:
        json.dumps(report.to_dict(), allow_nan=False)
        assert WRITERS["markdown"](report).startswith("# ")


def test_the_seed_of_the_damaged_logs_is_read_whole(tmp_path):
    (tmp_path / "file").write_text(LOG)
    rows = {row.name: (row.verdict, row.time_ms) for row in sparsify.report(tmp_path / "file").layers}
    assert rows == {"a + b": ("sparse", 0.0017), "e_myl1_2": ("dense", None), "PWN(c, d)": ("dense", None)}


@pytest.mark.parametrize(
    "content",
    [b"\x89PNG\r\n\x1a\n" + bytes(999), b'{"name": "x"}', b"[1, 2]", b'["a"]', b"We use TensorRT.\n", b"[" * 10**6],
    ids=range(6),
)
def test_other_files_exit_2(cli, tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    assert cli("report", tmp_path / "file").code == 2


def test_layers_printed_inside_a_log(tmp_path):
    printed = json.dumps({"Layers": [gemm(SPARSE)], "Bindings": []}).replace("[{", "[{\n").replace('"Bind', '\n"Bind')
    log = log_file(tmp_path, f"[I] {printed}", "[I] Compute Capability: 8.6")
    report = sparsify.report(log)
    assert (report.summary["sparse"], report.build.capability, report.notes) == (1, (8, 6), [])
    log = log_file(tmp_path, "[I] Layers:\nConv_0 + Relu_1\nGemm_2\n\nBindings:\nx")
    assert [row.name for row in sparsify.report(log).layers] == ["Conv_0 + Relu_1", "Gemm_2"]


def verdicts(tmp_path, text, *others):
    (tmp_path / "file").write_text(text)
    return {row.name: row.verdict for row in sparsify.report(tmp_path / "file", *others).layers}


def stamped(*lines):
    return "".join(f"{STAMP} {line}\n" for line in lines)


def test_the_last_build_counts_in_a_log_without_banners(tmp_path):
    assert verdicts(tmp_path, stamped(*old_lists(["a"], ["a"]), *old_lists(["a"], []))) == {"a": "dense"}
    summary = "[V] [TRT] Engine Layer Information:\nLayer(CaskConvolution): a, Tactic: 0x1, x -> y"
    assert verdicts(tmp_path, stamped(*lists(["a"], ["a"]), summary, summary)) == {"a": "unknown"}


def test_evidence_about_something_else_is_not_dense(matmul, tmp_path):
    loading = stamped("[I] === Build Options ===", "[I] Sparsity: Disabled", "[I] Load engine: x.plan")
    for log in (loading, stamped(*old_lists(["Conv_0"], []))):
        assert verdicts(tmp_path, log, matmul) == {"proj": "unknown"}


def test_the_time_of_another_plan_is_not_this_ones(tmp_path):
    def run(flags, ms):
        banner = f"&&&& RUNNING TensorRT.trtexec [TensorRT v8203] # trtexec {flags}\n"
        return banner + stamped(f"[I] GPU Compute Time: min = {ms - 0.01} ms, median = {ms} ms, percentile(99%) = 9 ms")

    for plan, sparsity in (("./a.plan", "enabled"), ("b.plan", None)):
        (tmp_path / "file").write_text(run("--sparsity=enable --saveEngine=a.plan", 1) + run(f"--loadEngine={plan}", 2))
        report = sparsify.report(tmp_path / "file")
        assert (report.timing.median_ms, report.build.sparsity) == (2, sparsity)
        assert report.timing.spread_ms == pytest.approx(0.01)


def test_files_that_contradict_each_other_get_a_note(tmp_path):
    for tactic, lines in ((SPARSE, ["[I] Sparsity: Disabled"]), (DENSE, lists(["a"], ["a"]))):
        report = sparsify.report(layer_file(tmp_path, gemm(tactic, "a")), log_file(tmp_path, *lines))
        assert "Check that the files are of one build" in report.notes[0]
