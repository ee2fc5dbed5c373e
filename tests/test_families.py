"""Every family with every head, from a tiny checkpoint to a real TensorRT-RTX engine."""

import re
from itertools import product

import onnx
import pytest
import torch
import transformers

import sparsify
from sparsify.models.families import FAMILIES
from sparsify.models.tasks import HEADS
from tests.support.models import BLOCKS, SIDE, has_head, is_2_4, save_tiny

# Each head and each family once, but BERT, which most other tests take, and RoBERTa's two twins.
# `-m exhaustive` runs the other pairs.
USUAL = {
    *zip(("roberta", "distilbert", "electra", "mpnet", "megatron-bert"), HEADS, strict=False),
    *[("modernbert", "masked-lm"), ("deberta-v2", "classification"), ("albert", "question-answering")],
    *[("llama", "classification"), ("qwen3", "encoder"), ("vit", "classification"), ("dinov2", "encoder")],
}
PAIRS = [
    pytest.param(*pair, marks=[] if pair in USUAL else pytest.mark.exhaustive)
    for pair in product(FAMILIES, HEADS)
    if has_head(*pair)
]
LINEARS = {"albert": 6, "modernbert": 4 * BLOCKS, "llama": 7 * BLOCKS, "qwen3": 7 * BLOCKS}


@pytest.mark.parametrize(("model_type", "head"), PAIRS)
def test_from_checkpoint_to_report(tmp_path, model_type, head):
    pruned = sparsify.prune(save_tiny(tmp_path / "dense", model_type, head), tmp_path / "pruned")
    assert (pruned.model_type, pruned.head) == (model_type, head)

    family = FAMILIES[model_type]
    model_class = getattr(transformers, family.class_name(HEADS[head].class_suffix))
    model, loading = model_class.from_pretrained(pruned.output, output_loading_info=True)
    assert not loading["missing_keys"]
    linears = {name: module for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)}
    encoder = {name for name in linears if re.search(r"layers?\.\d", name)}
    assert len(encoder) == LINEARS.get(model_type, 6 * BLOCKS)
    assert {name for name, module in linears.items() if is_2_4(module.weight)} == encoder

    graph = sparsify.export(pruned.output, tmp_path / "model.onnx").output
    outputs = model(torch.zeros(1, 3, SIDE, SIDE) if family.takes_pictures else torch.tensor([[0, 5, 2]]))
    assert [output.name for output in onnx.load(graph).graph.output] == [
        x for x in outputs if torch.is_tensor(outputs[x])
    ]
    checked = sparsify.check(graph)
    assert checked.ok
    # A shared weight has a row for each of its uses, and the later ones name their node too.
    assert {layer.name.partition(" (")[0] for layer in checked.layers} == encoder
    assert len(checked.layers) == len(encoder) * (BLOCKS if model_type == "albert" else 1)

    built = sparsify.build(graph, tmp_path / "engine")
    assert (built.backend, built.sparse_weights) == ("rtx", True)
    report = sparsify.report(built.output)
    assert {row.name for row in report.layers} == {layer.name for layer in checked.layers}
    assert report.summary["undecided"] == len(checked.layers)
    assert all(row.engine_layer and row.is_2_4 for row in report.layers)
    # RTX does not fuse DeBERTa's attention in a plain export either.
    assert (report.attention.blocks, report.attention.fused) == (BLOCKS, 0 if model_type == "deberta-v2" else BLOCKS)
