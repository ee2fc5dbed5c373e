"""Every family with every head, from a tiny checkpoint to a real TensorRT-RTX engine."""

from itertools import cycle, product

import onnx
import pytest
import torch
import transformers

import sparsify
from sparsify.models.families import FAMILIES
from sparsify.models.tasks import HEADS
from tests.support.models import BLOCKS, is_2_4, save_tiny

# Each head and each family once, but BERT, which most other tests take, and XLM-R, which is RoBERTa's twin.
# `-m exhaustive` runs the other pairs.
USUAL = set(zip((name for name in FAMILIES if name not in ("bert", "xlm-roberta")), cycle(HEADS)))
PAIRS = [
    pytest.param(*pair, marks=[] if pair in USUAL else pytest.mark.exhaustive) for pair in product(FAMILIES, HEADS)
]


@pytest.mark.parametrize(("model_type", "head"), PAIRS)
def test_from_checkpoint_to_report(tmp_path, model_type, head):
    pruned = sparsify.prune(save_tiny(tmp_path / "dense", model_type, head), tmp_path / "pruned")
    assert (pruned.model_type, pruned.head) == (model_type, head)

    auto_class = getattr(transformers, "AutoModel" + HEADS[head].class_suffix.removeprefix("Model"))
    model, loading = auto_class.from_pretrained(pruned.output, output_loading_info=True)
    assert not loading["missing_keys"]
    linears = {name: module for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)}
    encoder = {name for name in linears if ".layer." in name}
    assert len(encoder) == 6 * BLOCKS
    assert {name for name, module in linears.items() if is_2_4(module.weight)} == encoder

    graph = sparsify.export(pruned.output, tmp_path / "model.onnx").output
    assert [output.name for output in onnx.load(graph).graph.output] == list(model(torch.tensor([[0, 5, 2]])))
    checked = sparsify.check(graph)
    assert checked.ok
    assert {layer.name for layer in checked.layers} == encoder

    built = sparsify.build(graph, tmp_path / "engine")
    assert (built.backend, built.sparse_weights) == ("rtx", True)
    report = sparsify.report(built.output)
    assert {row.name for row in report.layers} == encoder
    assert report.summary["undecided"] == len(encoder)
    assert all(row.engine_layer and row.is_2_4 for row in report.layers)
    assert (report.attention.blocks, report.attention.fused) == (BLOCKS, BLOCKS)
