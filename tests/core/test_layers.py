import pytest

import sparsify
from sparsify.core.layers import role_from_name
from tests.support.graphs import OUTPUTS, dense_weight, save_chain
from tests.support.reports import DENSE, gemm, layer_file


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("embedding_model.encoder.layer.3.output.dense", "encoder"),
        ("sentence_embedding.auto_model.layers.0.fc1", "encoder"),
        ("encoder.layer.0.embedding_mixer.dense", "encoder"),
        ("classifier.bert.encoder.layer.0.output.dense", "encoder"),
        ("embedding_model.fc1", None),
        ("text_embeddings.transformer.resblocks.0.c_fc", None),
        ("classifier.encoder.0.linear1", None),
        ("pooler_net.stem.fc", None),
        ("embedding_model.pooler.dense", "pooler"),
        ("embedding_model.classifier", "head"),
        ("cls.predictions.transform.dense.weight", "head"),
        ("discriminator_predictions.dense", "head"),
        ("embedding_model.embeddings.word_embeddings", "embeddings"),
        ("bert.embeddings.LayerNorm.weight", "embeddings"),
        ("vit.embeddings.patch_embeddings.projection", "embeddings"),
        ("electra.embeddings_project.bias", "embeddings"),
        ("albert.encoder.embedding_hidden_mapping_in", "embeddings"),
        ("encoder.layer.0.attention.self.distance_embedding.weight", "embeddings"),
        ("mpnet.encoder.relative_attention_bias", "embeddings"),
    ],
)
def test_the_innermost_part_of_a_name_gives_its_role(name, role):
    assert role_from_name(name) == role


def test_an_encoder_under_an_embedding_wrapper_is_pruned_checked_and_reported(tmp_path):
    modules = ["/query_embedding/blocks.0/up", "/query_embedding/blocks.1/up", "/embedding_tower/mix"]
    graph = save_chain(tmp_path / "x.onnx", dict.fromkeys(modules, dense_weight()[:, :OUTPUTS]))
    layers = layer_file(tmp_path, *(gemm(DENSE, module, f"{module}/MatMul") for module in modules))
    assert (len(sparsify.check(graph).layers), sparsify.report(layers, graph).summary["dense"]) == (3, 3)
    pruned = sparsify.prune(graph, tmp_path / "pruned.onnx")
    assert (len(pruned.layers), sparsify.check(pruned.output).ok) == (3, True)
