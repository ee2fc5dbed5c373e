"""Model types without a row, and checkpoints whose stored names are not their modules'."""

import pytest
import torch
import transformers

import sparsify
from tests.support.models import SIDE, edit_config, is_2_4, read_weights, save_pictures, save_tiny, save_tokenizer

SIZES = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 64, "pad_token_id": 1}
UNNAMED = {
    "RoFormerForSequenceClassification": SIZES | {"intermediate_size": 128, "initializer_range": 0.1},
    "T5EncoderModel": {"d_model": 64, "d_ff": 128, "d_kv": 32, "num_layers": 2, "num_heads": 2, "vocab_size": 64},
    # Its attentions and its MLPs are two lists, and the residual sums are outside them.
    "XLMModel": {"emb_dim": 64, "n_layers": 2, "n_heads": 2, "vocab_size": 64, "pad_index": 1, "init_std": 0.1},
}


def save(folder, class_name, **settings):
    torch.manual_seed(0)
    model_class = getattr(transformers, class_name)
    model_class(model_class.config_class(**settings)).save_pretrained(folder)
    save_tokenizer(folder)
    return folder


@pytest.mark.parametrize("class_name", UNNAMED)
def test_an_unnamed_family_is_pruned_with_a_note(class_name, tmp_path, texts, other_texts):
    dense = save(tmp_path / "dense", class_name, **UNNAMED[class_name])
    assert [layer.is_2_4 for layer in sparsify.check(dense).layers] == [False] * 12
    results = [sparsify.prune(dense, tmp_path / method, method=method, data=texts) for method in ("best", "asp")]
    assert "is untested" in results[0].notes[0]
    assert sparsify.check(results[0].output).ok
    drifts = [sparsify.evaluate(each.output, other_texts, baseline=dense).drift for each in results]
    ours, magnitude = (each.get("kl", 1 - each.get("cosine", 1)) for each in drifts)
    assert ours < 0.7 * magnitude
    with pytest.raises(sparsify.InputError, match=r"has no row for .*which channels may move"):
        sparsify.prune(dense, tmp_path / "permuted", permute=True)


def test_an_unnamed_family_is_exported(tmp_path):
    dense = save(tmp_path / "dense", "T5EncoderModel", **UNNAMED["T5EncoderModel"])
    pruned = sparsify.prune(dense, tmp_path / "pruned")
    checked = sparsify.check(sparsify.export(pruned.output, tmp_path / "model.onnx").output)
    assert checked.ok
    assert {layer.name for layer in checked.layers} == {layer.name for layer in pruned.layers}


def test_stages_that_pool_their_tokens_are_calibrated(tmp_path):
    stages = {"depths": [2, 2], "num_heads": [2, 2], "embed_dim": 32, "window_size": 4, "image_size": SIDE}
    dense = save(tmp_path / "dense", "SwinForImageClassification", **stages)
    transformers.ViTImageProcessorPil(size={"height": SIDE, "width": SIDE}).save_pretrained(dense)
    result = sparsify.prune(dense, tmp_path / "out", data=save_pictures(tmp_path / "pictures"))
    assert (result.head, len(result.layers)) == ("classification", 25)
    assert not any("by magnitude" in note for note in result.notes)


@pytest.mark.parametrize(
    ("class_name", "settings"),
    [
        ("GPT2LMHeadModel", {"n_embd": 32, "n_layer": 1, "n_head": 2, "vocab_size": 64}),
        ("T5ForConditionalGeneration", UNNAMED["T5EncoderModel"]),
        ("T5Model", UNNAMED["T5EncoderModel"]),
    ],
)
def test_a_generator_is_refused(class_name, settings, tmp_path):
    with pytest.raises(sparsify.InputError, match="Text generation is out of its scope"):
        sparsify.check(save(tmp_path, class_name, **settings))


def test_the_body_of_a_llama_generator_is_an_embedder_and_its_head_is_kept(tmp_path):
    dense = save(tmp_path / "dense", "LlamaForCausalLM", **SIZES, intermediate_size=128)
    result = sparsify.prune(dense, tmp_path / "out")
    assert (result.head, len(result.layers)) == ("encoder", 14)
    assert "Text generation is out of" in result.notes[0]
    assert torch.equal(read_weights(result.output)["lm_head.weight"], read_weights(dense)["lm_head.weight"])


def test_a_decoders_classifier_needs_its_padding_id(tmp_path):
    edit_config(dense := save_tiny(tmp_path / "dense", "llama", "classification"), pad_token_id=None)
    with pytest.raises(sparsify.InputError, match="no pad_token_id"):
        sparsify.prune(dense, tmp_path / "out")


def test_a_vit_keeps_its_stored_names_and_is_reported_by_its_modules(tmp_path):
    result = sparsify.prune(dense := save_tiny(tmp_path / "dense", "vit"), tmp_path / "out")
    assert read_weights(result.output).keys() == read_weights(dense).keys()
    model = transformers.AutoModel.from_pretrained(result.output)
    assert all(is_2_4(model.get_submodule(layer.name).weight) for layer in sparsify.check(result.output).layers)


def test_weights_that_transformers_splits_are_pruned_and_load_again(tmp_path):
    dense = save_tiny(tmp_path / "dense", "dinov2", hidden=96, use_swiglu_ffn=True)
    result = sparsify.prune(dense, tmp_path / "out", permute=True)
    model, loading = transformers.AutoModel.from_pretrained(result.output, output_loading_info=True)
    assert not loading["missing_keys"]
    assert all(is_2_4(each.weight) for each in model.encoder.modules() if isinstance(each, torch.nn.Linear))
