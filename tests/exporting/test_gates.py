"""Each gate must catch a fault planted in a good export."""

import numpy as np
import onnx_graphsurgeon as gs
import pytest

from sparsify import GateError
from sparsify.core.precision import FP16
from sparsify.exporting.gates import pass_gates
from sparsify.exporting.reference import record_reference
from sparsify.graph.files.onnx_file import OnnxFile, save_graph
from sparsify.models.checkpoint import open_checkpoint
from sparsify.models.loading import load_model
from sparsify.models.samples import load_samples

QUERY = "bert.encoder.layer.0.attention.self.query"


@pytest.fixture(scope="module")
def reference(pruned_bert):
    checkpoint = open_checkpoint(pruned_bert)
    model = load_model(checkpoint)
    return record_reference(model, load_samples(checkpoint, model))


def mask_constant(graph):
    constants = (tensor for tensor in graph.tensors().values() if isinstance(tensor, gs.Constant))
    return next(tensor for tensor in constants if tensor.values.size == 1 and tensor.values < -1e4)


def change(tensor, how):
    tensor.values = np.asarray(how(tensor.values), np.float16)


def mistype(graph):
    weight = graph.tensors()[f"{QUERY}.weight"]
    weight.values = weight.values.astype(np.float32)


def lose_the_name(graph):
    graph.tensors()[f"{QUERY}.weight"].name = "other.weight"


def ignore_token_types(graph):
    change(graph.tensors()["bert.embeddings.token_type_embeddings.weight"], lambda table: table[[0, 0]])


FAULTS = {
    "a mistyped weight": (mistype, "not valid ONNX"),
    "a lost name": (lose_the_name, f"no constant weight for {QUERY}"),
    "filled zeros": (lambda g: change(g.tensors()[f"{QUERY}.weight"], lambda w: w + 1e-4), "No longer 2:4"),
    "an infinite mask": (lambda g: change(mask_constant(g), lambda _: -np.inf), "not finite"),
    "an ignored mask": (lambda g: change(mask_constant(g), lambda _: 0), "of its range from torch's"),
    "ignored token types": (ignore_token_types, "of its range from torch's"),
}


def test_the_good_export_passes_on_several_shapes(bert_onnx, reference):
    _, parity = pass_gates(bert_onnx, reference, FP16)
    assert 0 < parity.error < parity.tolerance
    assert len(set(parity.shapes)) == 3


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(bert_onnx, reference, tmp_path, fault):
    plant, cause = FAULTS[fault]
    graph = OnnxFile(bert_onnx).graph
    plant(graph)
    save_graph(graph, tmp_path / "x.onnx", {})
    with pytest.raises(GateError, match=cause):
        pass_gates(tmp_path / "x.onnx", reference, FP16)
