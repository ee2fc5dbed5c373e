"""Graphs from torch's exporters and ONNX Runtime's optimisers, built with the real TensorRT-RTX."""

import onnx
import pytest
import torch
from foreign_graphs import VARIANTS, export_by_script, optimised

import sparsify
from sparsify.models.families import FAMILIES
from tests.support.encoders import assert_close, operators, padded_batch, run
from tests.support.models import BLOCKS, HIDDEN, tiny_model

FEEDS = padded_batch(4, 21)
FUSED = {"attention": "Attention", "multi-head": "MultiHeadAttention", "fp16": "Attention", "extended": "FusedMatMul"}


def scripted(folder, model_type, attention="eager"):
    model = tiny_model(model_type, "classification")
    model.set_attn_implementation(attention)
    return export_by_script(model, folder / "x.onnx", opset=14)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return {name: scripted(tmp_path_factory.mktemp(name), name) for name in ("bert", "distilbert")}


def report_on(path):
    return sparsify.report(sparsify.build(path, path.with_suffix(""), seq="1,8,16").output)


@pytest.mark.parametrize("model_type", ["bert", pytest.param("distilbert", marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("variant", VARIANTS)
def test_an_optimised_graph_builds_after_a_rewrite_with_attention_fused(plain, tmp_path, model_type, variant):
    fused = optimised(plain[model_type], variant, tmp_path / "fused.onnx", heads=2, width=HIDDEN)
    assert operators(fused).count(FUSED[variant]) == BLOCKS
    rewritten = sparsify.rewrite(fused, tmp_path / "rewritten.onnx").output
    assert_close(run(rewritten, FEEDS), run(fused, FEEDS), 1e-2)
    pruned = sparsify.prune(rewritten, tmp_path / "pruned.onnx")
    assert [each.name for each in pruned.skipped if "classifier" in each.name]
    report = report_on(pruned.output)
    assert (report.attention.fused, report.attention.blocks) == (BLOCKS, BLOCKS)
    family = FAMILIES[model_type]
    blocks = f"model.{family.base}.{family.blocks}"
    names = {f"{blocks}.{index}.{part}" for index in range(BLOCKS) for part in family.linears}
    assert {row.name for row in report.layers if row.is_2_4 and row.verdict == "undecided"} == names


def test_build_refuses_the_fused_graph_before(cli, plain, tmp_path):
    fused = optimised(plain["bert"], "attention", tmp_path / "fused.onnx", heads=2, width=HIDDEN)
    outcome = cli("build", fused, "-o", tmp_path / "engine")
    assert (outcome.code, "sparsify rewrite" in outcome.err) == (2, True)


def test_sdpa_as_the_script_exporter_spells_it(tmp_path):
    source = scripted(tmp_path, "distilbert", "sdpa")
    output = sparsify.rewrite(source, tmp_path / "y.onnx").output
    assert_close(run(output, FEEDS), run(source, FEEDS), 1e-2)
    assert report_on(output).attention.fused == BLOCKS


@pytest.mark.parametrize("tensorrt", ["rtx", pytest.param("10.3", marks=pytest.mark.exhaustive)])
def test_the_standard_attention_operator_of_the_dynamo_exporter(tmp_path, tensorrt):
    inputs = {name: torch.from_numpy(values) for name, values in FEEDS.items()}
    axes = {name: {0: "batch", 1: "sequence"} for name in inputs}
    source = tmp_path / "x.onnx"
    torch.onnx.export(tiny_model(), (), source, kwargs=inputs, dynamic_shapes=axes, opset_version=23, verbose=False)
    result = sparsify.rewrite(source, tmp_path / "y.onnx", tensorrt=tensorrt)
    assert operators(result.output).count("Attention") == (BLOCKS if tensorrt == "rtx" else 0)
    assert "encoder.layer.1.output.dense.weight" in [each.name for each in onnx.load(result.output).graph.initializer]
    assert_close(run(result.output, FEEDS), run(source, FEEDS), 1e-2)
    assert report_on(result.output).attention.fused == BLOCKS


@pytest.mark.parametrize("exports", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_conv_merges_q_k_and_v_stays_in_its_layout_and_keeps_each_layers_row(bert_onnx, pruned_bert, tmp_path, exports):
    command, source = (sparsify.export, pruned_bert) if exports else (sparsify.rewrite, bert_onnx)
    output = command(source, tmp_path / "y.onnx", layout="conv").output
    graph = onnx.load(output).graph
    makers = {name: each.op_type for each in graph.node for name in each.output}
    sources = [makers[each.input[0]] for each in graph.node if each.op_type == "Conv"]
    assert (len(sources), sources.count("Reshape")) == (4 * BLOCKS, 1 + BLOCKS)  # the embeddings, and each attention
    assert_close(run(output, FEEDS), run(bert_onnx, FEEDS), 1e-2)
    report = report_on(output)
    assert {row.name for row in report.layers} == {layer.name for layer in sparsify.check(bert_onnx).layers}
    assert all(row.is_2_4 and row.engine_layer for row in report.layers)
    assert (len(report.layers[0].merged_with), report.attention.fused) == (2, BLOCKS)


def test_the_split_shows_in_rtxs_layer_list_and_adds_no_output(bert_onnx, bert_engine, tmp_path):
    output = sparsify.rewrite(bert_onnx, tmp_path / "y.onnx", split_mlp=True).output
    before, after = sparsify.report(bert_engine), report_on(output)
    assert {row.engine_layer_type for row in before.layers if "intermediate" in row.name} == {"runtime_fusion"}
    assert {row.engine_layer_type for row in after.layers} == {"gemm"}
    assert after.engine_layers <= before.engine_layers + BLOCKS
    assert len(onnx.load(output).graph.output) == 1
    assert_close(run(output, FEEDS), run(bert_onnx, FEEDS), 2e-3)
