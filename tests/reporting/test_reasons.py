"""Each reason, on synthetic files in TensorRT's formats."""

import shlex
from pathlib import Path

import pytest

import sparsify
from sparsify.reporting.reasons import REASONS
from tests.support.graphs import dense_weight, save_matmul, sparse_mask
from tests.support.reports import (
    DENSE,
    SPARSE,
    causes,
    gemm,
    layer_file,
    lists,
    log_file,
)

NODE = ["proj/MatMul"]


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


@pytest.mark.parametrize("reason", REASONS, ids=lambda reason: reason.code)
def test_each_next_command_parses(cli, reason):
    program, *args = shlex.split(reason.command.format(onnx="x.onnx"))
    assert (program, cli(*args, "--help").code) == ("sparsify", 0)


def test_each_reason_has_a_code_of_its_own_that_the_manual_explains():
    codes = [reason.code for reason in REASONS]
    table = (Path(__file__).parents[2] / "docs/no-faster.md").read_text().partition("## Causes")[2]
    assert len(set(codes)) == len(codes)
    assert [code for code in codes if f"`{code}`" not in table] == []
