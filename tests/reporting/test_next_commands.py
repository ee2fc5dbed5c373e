"""Advice is followed, with real commands. The engines are the test double's, or synthetic files."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest

import sparsify
from tests.support.graphs import dense_weight, node, save_chain, save_model
from tests.support.reports import DENSE, causes, gemm, kernel, layer_file, lists, old_lists, run_text, text_file

OFF = "[I] Sparsity: Disabled"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def log(*lines, **options):
    return text_file(Path(), run_text(*lines, **options))


def command(cause, *files):
    return next(each.command for each in sparsify.report(*files).diagnosis if each.cause == cause)


def follow(cli, line):
    """The JSON of each of its commands."""
    results = [cli(*shlex.split(each)[1:], "--json") for each in line.split(" && ")]
    assert [each.code for each in results] == [0] * len(results), results
    return [each.json for each in results]


@pytest.mark.parametrize(
    ("lines", "flags"),
    [
        ([], "--minShapes=x:2x4x32 --shapes=x:3x3x32 --optShapes='x':8x16x32 --maxShapes=x:9x64x32"),
        (["[I] Input build shape (profile 0): x=2x4x32+8x16x32+9x64x32"], ""),
        (["[I] Profile 0:\n   {x [min=[2, 4, 32], opt=[8, 16, 32], max=[9, 64, 32]]}"], ""),
    ],
)
def test_a_rebuild_keeps_the_logs_shapes(cli, matmul, trtexec_double, lines, flags):
    line = command("flag_off", log(OFF, *lines, flags=flags), matmul)
    (built,) = follow(cli, line + " --backend trtexec --dry-run")
    assert built["profile"] == {"min": {"x": [2, 4, 32]}, "opt": {"x": [8, 16, 32]}, "max": {"x": [9, 64, 32]}}


def test_an_inputs_name_stays_text():
    line = command("flag_off", log(OFF, flags="--optShapes=$(a);b:1x2x3"))
    assert "'$(a);b:1x2x3'" in line


def test_a_graph_for_rtx_is_rewritten_before_it_is_built_elsewhere(cli, matmul, trtexec_double):
    graph = sparsify.rewrite(matmul, "my graph.onnx", tensorrt="rtx").output
    first = sparsify.build(graph, "engine", backend="rtx", batch="2,3,5", seq="7,11,13")
    rewritten, built = follow(cli, command("rtx", "engine"))
    assert (rewritten["tensorrt"], built["profile"]) == ("10.0", first.to_dict()["profile"])
    assert "rewritten.onnx" in built["command"]
    assert sparsify.report(built["output"], require_sparse=1).ok
    assert "-o rewritten-2.onnx" in command("rtx", "engine")


@pytest.mark.parametrize(("version", "start"), [(8403, "sparsify rewrite"), (101601, "sparsify build")])
def test_only_a_graph_for_another_tensorrt_is_rewritten_first(matmul, version, start):
    graph = sparsify.rewrite(matmul, "new.onnx", tensorrt="10.16", precision="fp32").output
    line = command("failed_build", log(ending="FAILED", version=version), graph)
    assert line.startswith(start)
    assert ("--tensorrt 8.4 --precision fp32 &&" in line) == (version == 8403)


@pytest.mark.parametrize(("length", "batch"), [(64, "1,256,300"), (2, "1,512,512")])
def test_a_larger_batch_is_large_enough_and_keeps_the_sequence(length, batch):
    shapes = f"[I] Input build shape: ids=1x1+4x{length}+300x90"
    line = command("small_batch", log(shapes, *lists(["a"], [])))
    assert line.endswith(f"--batch {batch} --seq 1,{length},90")


def test_a_weight_that_pruning_skips_is_not_sent_to_prune_again(cli):
    nodes = [node("Conv", ["x", "a.weight"], "h", name="a", group=16), node("Conv", ["h", "b.weight"], name="b")]
    weights = {"a.weight": np.ones((16, 1, 3, 3), "f"), "b.weight": np.ones((8, 16, 1, 1), "f")}
    graph = save_model(Path("x.onnx"), nodes, weights, shape=(1, 16, 5, 5))
    layers = layer_file(Path(), gemm(DENSE, "a", "a"), gemm(DENSE, "b", "b"))
    found = {each.cause: each for each in sparsify.report(graph, layers).diagnosis}
    assert (found["bad_shape"].layers, found["not_2_4"].layers) == (["a"], ["b"])
    (pruned,) = follow(cli, found["not_2_4"].command)
    assert not any("sparsify prune" in each.command for each in sparsify.report(pruned["output"], layers).diagnosis)


def test_a_layer_that_was_left_dense_on_purpose_ends_the_advice(cli):
    graph = save_chain(Path("x.onnx"), dict.fromkeys("ab", dense_weight()[:, :16]))
    graph = sparsify.rewrite(sparsify.prune(graph, "pruned.onnx", exclude="b").output, "y.onnx").output
    layers = layer_file(Path(), gemm(DENSE, "b", "b/MatMul"))
    assert command("not_2_4", graph, layers) == ""
    assert "$ \n" not in cli("report", graph, layers).out


@pytest.mark.parametrize(
    ("cause", "layer", "lines", "version", "then"),
    [
        ("fused_activation", kernel("a", "fusion", DENSE, ["proj/MatMul", "Erf"]), [], 101601, "tune"),
        ("fused_epilogue", kernel("a", "fusion", DENSE, ["proj/MatMul", "Add"]), [], 101601, "tune"),
        ("foreign_node", {"Name": "{ForeignNode[a]}", "LayerType": "Myelin"}, old_lists([], []), 8203, "export"),
    ],
)
def test_a_rewrite_that_did_not_help_is_not_advised_again(cli, matmul, cause, layer, lines, version, then):
    files = layer_file(Path(), layer), log(*lines, version=version)
    (rewritten,) = follow(cli, command(cause, matmul, *files))
    assert rewritten["tensorrt"] == {101601: "10.16", 8203: "8.2"}[version]
    assert command(cause, rewritten["output"], *files).startswith(f"sparsify {then}")


def test_what_the_files_already_show_is_not_asked_for(matmul):
    dense, in_fp32 = gemm(DENSE), gemm(DENSE, width=32, dtypes=("Float", "Float"))
    assert command("fp32", matmul, layer_file(Path(), in_fp32)).startswith("sparsify build")
    assert command("no_lists", matmul, layer_file(Path(), dense), log()).startswith("sparsify build")
    assert command("nothing_eligible", matmul, "layers.json", log(*lists([], []))).startswith("sparsify tune")


def test_advice_ends_after_a_build_and_a_tuning(cli, matmul, trtexec_double, monkeypatch):
    def silence(folder):
        """As from a TensorRT that keeps a dense tactic, and logs no lists."""
        layer_file(Path(folder), gemm(DENSE, "proj/MatMul"))
        text_file(Path(folder), run_text())
        return folder

    silence(sparsify.build(matmul, "engine", backend="trtexec").output)
    assert command("no_lists", "engine").startswith("sparsify tune")
    monkeypatch.setenv("DOUBLE_TIMES", json.dumps({"dense": 0.1}))
    tuned = sparsify.tune(matmul, "tuned", backend="trtexec", rounds=1)
    result = sparsify.report("tuned")
    assert (tuned.winner, "flag_off" in causes(result)) == ("dense", True)
    assert {each.command for each in result.diagnosis} == {""}


def test_a_plugin_that_this_tensorrt_cannot_load_is_not_built_again(matmul):
    graph = sparsify.rewrite(matmul, "x.onnx", layout="plugin", tensorrt="10.16")
    body = graph.layers[0].nodes[1]
    layers = layer_file(Path(), gemm(DENSE, body, body))
    assert command("plugin_missing", graph.output, layers, log()) == "sparsify plugins build"
    assert command("plugin_missing", graph.output, layers, log(version=100300)).startswith("sparsify build")
