"""Files that TensorRT wrote on real GPUs, as they are and as people save them."""

import itertools
import textwrap

import pytest

import sparsify
from tests.support.reports import causes

LC0 = "trt10.12_lc0_transformer_int8_sparse"
VIT = "trt8_issue2169_vit_int8_none_picked.excerpt.log"
CENTERPOINT = "trt8.2_centerpoint_verbose.trimmed.log"


@pytest.mark.parametrize(
    ("name", "engine_layers", "verdicts", "cause"),
    [
        (f"{LC0}.layers.excerpt.json", 21, {"sparse": 7, "dense": 3}, "no_lists"),
        (f"{LC0}.profile.excerpt.json", 21, {"unknown": 21}, "no_detail"),
        (f"{LC0}.nonverbose.excerpt.log", None, {}, "no_detail"),
        ("trt10.14_mnist_sparse_pyapi_verbose.log", 5, {"dense": 3}, "dense_faster"),
        ("trt10.16_mnist_sparse_pyapi_verbose.log", 5, {"dense": 3}, "dense_faster"),
        ("trt10.16_mnist_dense.layers.json", 9, {"dense": 3}, "fp32"),
        ("trt10.16_mnist_dumpLayerInfo.log", 9, {"dense": 3}, "flag_off"),
        ("trt10.16_mnist_dumpProfile_nosummary.log", 15, {"unknown": 15}, "no_detail"),
        ("trt10.16_mnist_MiB_workspace_verbose.trimmed.log", 6, {"dense": 3}, "tiny_workspace"),
        ("trt10.16_mnist_two_profiles_inspector.trimmed.txt", 13, {"dense": 4}, "fused_activation"),
        ("trt8.6_mnist_names_only.layers.json", 15, {"unknown": 15}, "no_detail"),
        ("trt8.6_mnist_build_verbose.trimmed.log", 15, {"dense": 4}, "flag_off"),
        (CENTERPOINT, 94, {"dense": 56}, "flag_off"),
        ("trt8.x_resnet18_fp16.layers.json", 36, {"dense": 21}, "narrow"),
        ("trt8.x_resnet18_qat.layers.json", 37, {"dense": 21}, "int8_output"),
        ("trt8_issue1340_bert_nothing_eligible.excerpt.log", None, {}, "nothing_eligible"),
        (VIT, None, {"dense": 50}, "dense_faster"),
        ("trt8.0_issue1403_python_logger.excerpt.log", None, {"dense": 1}, "dense_faster"),
    ],
)
def test_each_file(cli, real_output, name, engine_layers, verdicts, cause):
    report = sparsify.report(real_output / name)
    assert report.engine_layers == engine_layers
    assert {verdict: count for verdict, count in report.summary.items() if count} == verdicts
    assert cause in causes(report)
    shown = cli("report", real_output / name).out
    assert max(map(len, shown.splitlines())) <= 100
    assert " 0 sparse" not in shown


@pytest.mark.parametrize("version", ["10.14", "10.16"])
def test_three_eligible_one_of_them_in_the_foreign_node_and_none_chosen(real_output, version):
    report = sparsify.report(real_output / f"trt{version}_mnist_sparse_pyapi_verbose.log")
    assert (report.counts["eligible"], report.counts["chosen"]) == (3, 0)
    assert [row.name for row in report.layers if "ForeignNode" in row.evidence[0]] == ["node_linear"]
    # Found by its id among the tactics that were timed.
    assert report.layers[0].tactic.startswith("sm80_xmma_fprop")


def test_a_log_without_layers_is_unknown_and_has_its_time(cli, real_output):
    report = sparsify.report(real_output / f"{LC0}.nonverbose.excerpt.log")
    assert "unknown" in report.headline
    assert "--verbose --profilingVerbosity=detailed" in report.diagnosis[0].advice
    assert report.timing.median_ms == 53.7568


def test_a_profile_of_some_layers_keeps_their_shares_of_the_whole_engine(real_output):
    files = [real_output / f"{LC0}.{kind}" for kind in ("profile.excerpt.json", "layers.excerpt.json")]
    report = sparsify.report(*files, real_output / f"{LC0}.nonverbose.excerpt.log")
    assert [row.time_ms > 0 for row in report.layers] == [True] * 10
    assert report.layers[0].share == pytest.approx(0.00184036, rel=1e-3)
    assert report.profile.coverage == pytest.approx(0.054, abs=1e-3)
    assert "5.4% of the engine's" in report.profile.summary


def test_the_text_of_the_layers_gives_the_same_rows_as_their_json(real_output):
    from_json, from_text = (
        [(row.name, row.verdict, row.shape) for row in sparsify.report(real_output / f"trt10.16_mnist_{name}").layers]
        for name in ("dense.layers.json", "dumpLayerInfo.log")
    )
    assert from_json == from_text
    both = sparsify.report(
        real_output / "trt10.16_mnist_dense.layers.json", real_output / "trt10.16_mnist_dumpLayerInfo.log"
    )
    assert (both.engine_layers, "not of one build" in both.notes[0]) == (9, True)


def test_a_profile_table_with_the_name_last(real_output):
    report = sparsify.report(real_output / "trt10.16_mnist_dumpProfile_nosummary.log")
    assert {row.name: row.time_ms for row in report.layers}["node_linear_myl5_2"] == 0.0112
    assert report.timing is None
    assert report.build.sparsity is None  # the run only loaded the engine


def test_a_profile_table_with_the_name_first(real_output):
    report = sparsify.report(real_output / CENTERPOINT)
    assert (report.layers[0].name, report.layers[0].time_ms) == ("Conv_15 + Relu_16", 0.1065)
    assert (len(report.profile.layers), report.timing.throughput_qps) == (94, 424.281)


def test_a_workspace_in_mib_was_read_as_bytes(real_output):
    report = sparsify.report(real_output / "trt10.16_mnist_MiB_workspace_verbose.trimmed.log")
    assert report.build.sparsity == "disabled"
    assert "1,024 bytes" in report.diagnosis[1].summary


def test_each_optimisation_profile_has_its_own_rows(real_output):
    path = real_output / "trt10.16_mnist_two_profiles_inspector.trimmed.txt"
    second = sparsify.report(path, profile=1)
    assert second.engine_layers == 13
    assert all("[profile 1]" in row.name for row in second.layers)
    with pytest.raises(sparsify.InputError, match="Use one of: 0, 1"):
        sparsify.report(path, profile=2)


def test_layers_profile_and_timings_in_any_order(real_output):
    files = [real_output / f"trt8.x_resnet18_fp16.{kind}.json" for kind in ("layers", "profile", "times.trimmed")]
    first, *others = (sparsify.report(*order).to_dict() for order in itertools.permutations(files))
    assert others == [first] * 5
    assert first["timing"]["median_ms"] == pytest.approx(0.863, abs=1e-3)
    share = sum(row["share"] for row in first["layers"])
    assert first["profile"]["gemm_share"] == pytest.approx(share)
    assert first["profile"]["best_speedup"] == pytest.approx(1 / (1 - share / 2))


def test_names_that_a_terminal_wrapped_are_whole(real_output):
    names = [row.name for row in sparsify.report(real_output / VIT).layers]
    assert (names[0], names[-1], sum(name.startswith("MatMul_") for name in names)) == ("Conv_22", "Gemm_725", 48)


@pytest.mark.parametrize("name", ["trt10.16_trtexec_help.txt", "trt8.6_trtexec_help.txt", "SOURCES.md"])
def test_text_about_tensorrt_is_no_build(cli, real_output, name):
    assert cli("report", real_output / name).code == 2


def each_line(change):
    return lambda text: "".join(f"{change(index, line)}\n" for index, line in enumerate(text.split("\n")[:-1]))


def hard_wrap(width):
    return each_line(lambda _, line: "\n".join(line[at : at + width] for at in range(0, len(line), width)))


github = each_line(lambda index, line: f"2026-03-01T10:{index % 60:02}:07.{index:07}Z {line}")
SAVED_AS = {
    "utf-16 with crlf": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "blank lines between": lambda text: text.replace("\n", "\r\r\n"),
    "coloured": each_line(lambda _, line: f"\x1b[38;5;14m{line}\x1b[0m"),
    "from a web page": lambda text: "```text\n" + text.replace(" ", "\N{NO-BREAK SPACE}") + "```\n",
    "wrapped and padded": lambda text: hard_wrap(120)(text).replace("\n", "  \n"),
    "github": github,
    "gitlab": each_line(lambda index, line: f"2026-03-01T10:00:07.{index:06}Z 01{'OE'[index % 3 == 0]} {line}"),
    "far down a ci log": lambda text: github("Step 1 of the build, which is not TensorRT's\n" * 4000 + text),
    "indented": each_line(lambda _, line: f"    {line}"),
    "docker": each_line(lambda index, line: f"#12 {index / 7:.3f} {line}"),
    "compose": each_line(lambda _, line: f"builder-1  | {line}"),
    "wrapped at 80": hard_wrap(80),
    "wrapped at 173": hard_wrap(173),
    "wrapped at words": each_line(lambda _, line: textwrap.fill(line, 120, break_on_hyphens=False)),
    "wrapped, then prefixed": lambda text: github(hard_wrap(120)(text)),
    "prefixed, then wrapped": lambda text: hard_wrap(120)(github(text)),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(real_output, tmp_path, how):
    names = ["trt10.14_mnist_sparse_pyapi_verbose.log", "trt10.16_mnist_dumpLayerInfo.log"]
    names += ["trt10.16_mnist_dumpProfile_nosummary.log", f"{LC0}.nonverbose.excerpt.log"]
    if how not in ("wrapped at words", "prefixed, then wrapped", "wrapped and padded", "far down a ci log"):
        names += [f"{LC0}.layers.excerpt.json", f"{LC0}.profile.excerpt.json", CENTERPOINT]
    for name in names:
        saved = SAVED_AS[how]((real_output / name).read_text().rstrip("\n") + "\n")
        (tmp_path / "saved").write_bytes(saved.encode() if isinstance(saved, str) else saved)
        assert sparsify.report(tmp_path / "saved").to_dict() == sparsify.report(real_output / name).to_dict(), name


@pytest.mark.parametrize("name", [f"{LC0}.layers.excerpt.json", "trt10.16_mnist_dumpLayerInfo.log", VIT])
def test_a_file_cut_anywhere_gives_no_wrong_verdict(real_output, tmp_path, name):
    whole = {row.name: row.verdict for row in sparsify.report(real_output / name).layers}
    content, most_rows = (real_output / name).read_bytes(), 0
    for at in range(1, len(content), len(content) // 97):
        for part in (content[:at], content[at:]):
            (tmp_path / "cut").write_bytes(part)
            try:
                rows = sparsify.report(tmp_path / "cut").layers
            except sparsify.InputError:
                continue
            assert all(row.verdict in (whole.get(row.name), "unknown") for row in rows), part
            most_rows = max(most_rows, len(rows))
    assert most_rows == len(whole)
