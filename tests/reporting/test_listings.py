"""Which compilation was kept. The samples are synthetic."""

import itertools

import pytest

import sparsify
from tests.support.reports import DENSE, SPARSE, causes, gemm, kernel, layer_file, lists, log_file, text_file

INSIDE = " (foreignNode) "
QKV, UP, DOWN = "/b/q/MatMul+/b/k/MatMul", "/b/up/MatMul", "/b/down/MatMul"


def engine(folder, qkv_tactic, *others):
    return layer_file(
        folder,
        kernel(f"{QKV}_myl0_1", "gemm", qkv_tactic, QKV.split("+")),
        kernel("__myl_FcGelu_myl0_2", "fusion", DENSE, ["/b/act/Erf", UP]),
        kernel("__myl_FcMulAdd_myl0_3", "fusion", DENSE, [DOWN, "/b/Mul", "/b/Add"]),
        *others,
    )


def report(folder, compilations, *files):
    lines = [line for pair in compilations for line in lists(*pair, INSIDE)]
    return sparsify.report(log_file(folder, *lines, *lists([], [])), *files)


@pytest.mark.parametrize("discarded", [([QKV, UP, DOWN], []), ([QKV, UP, DOWN], [QKV, UP]), ([UP, QKV], [QKV])])
def test_the_kept_compilation_decides_in_any_order(tmp_path, discarded):
    for order in itertools.permutations([discarded, ([QKV], [QKV])]):
        result = report(tmp_path, order, engine(tmp_path, SPARSE))
        assert [(row.eligible, row.chosen, row.causes) for row in result.layers] == [
            (True, True, []),
            (False, False, ["fused_activation"]),
            (False, False, ["fused_epilogue"]),
        ]
        assert result.notes == []


def test_where_nothing_was_chosen_the_fusions_tell_which_was_kept(tmp_path):
    result = report(tmp_path, [([QKV, UP, DOWN], []), ([QKV], [])], engine(tmp_path, DENSE))
    assert [row.causes for row in result.layers] == [["dense_faster"], ["fused_activation"], ["fused_epilogue"]]


def test_each_subgraph_has_its_own_kept_compilation(tmp_path):
    layers = engine(tmp_path, SPARSE, gemm(DENSE, "head_myl1_0", "head"))
    result = report(tmp_path, [([QKV, UP], []), (["head"], []), ([], []), ([QKV], [QKV])], layers)
    assert [row.eligible for row in result.layers] == [True, False, False, True]


def test_a_kept_compilation_may_list_nothing(tmp_path):
    result = report(tmp_path, [([UP], [UP]), ([], [])], engine(tmp_path, DENSE))
    assert (result.counts["eligible"], result.notes) == (0, [])


def test_without_tactics_compilations_that_differ_settle_no_eligibility(tmp_path):
    result = report(tmp_path, [([QKV, UP], []), ([QKV], [QKV])])
    assert [(row.verdict, row.eligible) for row in result.layers] == [("unknown", True), ("dense", None)]
    assert "dense_faster" not in causes(result)


def test_a_word_inside_a_modules_name_is_no_activation(tmp_path):
    nodes = ["/gelu_net/performer/MatMul", "/gelu_net/performer/Add", "/b/relu/out_DequantizeLinear"]
    assert causes(sparsify.report(layer_file(tmp_path, kernel("a_myl0_1", "gemm", DENSE, nodes)))) == ["no_lists"]


def counted(eligible, chosen, prefix="", end=""):
    return (
        f"{prefix}(Sparsity) Found {eligible} layer(s) eligible to use sparse tactics{end}\n"
        f"{prefix}(Sparsity) Chose {chosen} layer(s) using sparse tactics{end}\n"
    )


@pytest.mark.parametrize("prefix", ["", "[V] [TRT] ", "DEBUG:builder:", "[TRT] [V]  (foreignNode) "])
@pytest.mark.parametrize("end", ["", ":", "."])
@pytest.mark.parametrize("chosen", [0, 4])
def test_counts_without_names(tmp_path, prefix, end, chosen):
    result = sparsify.report(text_file(tmp_path, counted(9, chosen, prefix, end)))
    assert (result.counts["eligible"], result.counts["chosen"], result.layers) == (9, chosen, [])
    assert f"9 eligible, {chosen} chosen" in result.headline
    assert "dense_faster" in causes(result) and "nothing_eligible" not in causes(result)
    assert not any("damaged" in note for note in result.notes)


def test_a_count_says_nothing_of_one_layer(tmp_path):
    log = text_file(tmp_path, counted(9, 4, "[V] [TRT]  (foreignNode) ") + counted(0, 0, "[V] [TRT] "))
    (row,) = sparsify.report(log, layer_file(tmp_path, gemm(DENSE))).layers
    assert (row.eligible, row.chosen) == (None, None)


def test_counts_of_compilations_that_differ_are_not_added(tmp_path):
    prefix = "[V] [TRT]  (foreignNode) "
    result = sparsify.report(text_file(tmp_path, counted(9, 0, prefix) + counted(3, 3, prefix)))
    assert result.counts["eligible"] is None
    assert "9 eligible and 0 chosen, 3 eligible and 3 chosen" in result.notes[0]
