import json
from importlib import resources

import pytest
import torch
import transformers

import sparsify
from tests.support.models import is_2_4, read_weights, save_tiny


def skipped(result):
    return {layer.name: layer.reason for layer in result.skipped}


def test_the_encoder_keeps_its_two_largest_of_four_and_nothing_else_changes(dense_bert, pruned_bert):
    dense, pruned = read_weights(dense_bert), read_weights(pruned_bert)
    assert dense.keys() == pruned.keys()
    linears = [key for key in dense if ".layer." in key and dense[key].ndim == 2]
    assert len(linears) == 12
    for key, weight in dense.items():
        expected = weight
        if key in linears:
            groups = weight.reshape(-1, 4)
            expected = groups.scatter(1, groups.abs().topk(2, largest=False).indices, 0).reshape(weight.shape)
        assert torch.equal(pruned[key], expected), key


def test_plain_transformers_loads_the_output_and_shows_the_printed_drift(dense_bert, tmp_path):
    result = sparsify.prune(dense_bert, tmp_path)
    texts = (resources.files("sparsify.models") / "sample_text.txt").read_text().splitlines()
    batch = transformers.AutoTokenizer.from_pretrained(tmp_path)(texts, padding=True, return_tensors="pt")
    real = batch["attention_mask"].bool()
    dense, pruned = (
        transformers.AutoModelForSequenceClassification.from_pretrained(folder).bert(**batch)[0][real]
        for folder in (dense_bert, tmp_path)
    )
    assert result.drift.tokens == real.sum()
    assert result.drift.cosine == pytest.approx(torch.cosine_similarity(dense, pruned).mean().item(), abs=1e-4)
    assert result.drift.cosine < 0.99


def test_the_command_lists_skipped_layers_and_warns_about_accuracy(cli, dense_bert, tmp_path):
    outcome = cli("prune", dense_bert, "-o", tmp_path, "--method", "asp")
    assert outcome.code == 0
    for text in ("Pruned 12 layers", "the pooler stays dense", "the task head stays dense", "Drift", "retraining"):
        assert text in outcome.out
    assert "Loading" in outcome.err
    manifest = json.loads((tmp_path / "sparsify.json").read_text())
    assert (manifest["schema"], manifest["kind"], len(manifest["layers"])) == (1, "prune", 12)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_the_dtype_is_kept(tmp_path, dtype):
    output = sparsify.prune(save_tiny(tmp_path / "in", dtype=dtype), tmp_path / "out").output
    assert {tensor.dtype for tensor in read_weights(output).values()} == {dtype}
    assert sparsify.check(output).ok


def test_the_source_is_not_changed(bert, tmp_path):
    before = (bert / "model.safetensors").read_bytes()
    sparsify.prune(bert, tmp_path / "out")
    assert (bert / "model.safetensors").read_bytes() == before


def test_tokenizer_and_sentence_transformers_files_are_kept(bert, tmp_path):
    extra = {
        "modules.json": json.dumps([{"path": ""}, {"path": "1_Pooling"}, {"path": "2_Dense"}]),
        "sentence_bert_config.json": "{}",
        "1_Pooling/config.json": "{}",
        "2_Dense/model.safetensors": "weights",
    }
    for name, text in extra.items():
        (bert / name).parent.mkdir(exist_ok=True)
        (bert / name).write_text(text)
    (bert / "model.onnx").write_text("the dense model in another format")
    output = sparsify.prune(bert, tmp_path / "out").output
    for name in [*extra, "tokenizer.json", "tokenizer_config.json", "config.json"]:
        assert (output / name).read_bytes() == (bert / name).read_bytes()
    assert not (output / "model.onnx").exists()


def test_include_adds_and_exclude_wins(dense_bert, tmp_path):
    options = {"include": ["pooler", "layer.1"], "exclude": ["layer.1.*.dense", "query"]}
    result = sparsify.prune(dense_bert, tmp_path, **options)
    sparse = {key.removesuffix(".weight") for key, w in read_weights(tmp_path).items() if w.ndim == 2 and is_2_4(w)}
    assert sparse == {layer.name for layer in result.layers}
    assert len(sparse) == 12 + 1 - 3 - 2
    assert "bert.pooler.dense" in sparse
    assert skipped(result)["bert.encoder.layer.1.output.dense"] == "excluded by 'layer.1.*.dense'"
    assert sparsify.check(tmp_path, **options).ok
    assert not sparsify.check(tmp_path).ok


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"exclude": ["quer"]}, "'quer' matches no layer"),
        ({"exclude": ["*"]}, "Every layer .* was skipped"),
        ({"method": "aps"}, "Did you mean 'asp'"),
        ({"revision": "main"}, "has no revisions"),
    ],
)
def test_mistaken_options_write_nothing(dense_bert, tmp_path, options, cause):
    with pytest.raises(sparsify.InputError, match=cause):
        sparsify.prune(dense_bert, tmp_path / "out", **options)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("width", "down", "up"),
    [
        (130, "input width 130 is not a multiple of 4", "output width 130 is not a multiple of 8"),
        (136, "input width 136 is not a multiple of 16", None),
    ],
)
def test_odd_widths_are_skipped_with_the_reason(tmp_path, width, down, up):
    result = sparsify.prune(save_tiny(tmp_path / "in", intermediate=width), tmp_path / "out")
    assert skipped(result)["encoder.layer.0.output.dense"] == down
    assert skipped(result).get("encoder.layer.0.intermediate.dense") == up
    assert not is_2_4(read_weights(result.output)["encoder.layer.0.output.dense.weight"])
    assert sparsify.check(result.output).ok


def test_a_decoder_tied_to_the_embeddings_stays_dense_with_them(tmp_path):
    result = sparsify.prune(save_tiny(tmp_path / "in", head="masked-lm"), tmp_path / "out", include=["cls"])
    assert "shares its weight with bert.embeddings.word_embeddings" in skipped(result)["cls.predictions.decoder"]
    assert not is_2_4(read_weights(result.output)["bert.embeddings.word_embeddings.weight"])


def test_without_a_tokenizer_it_says_that_it_used_random_tokens(cli, bert, tmp_path):
    (bert / "tokenizer.json").unlink()
    outcome = cli("prune", bert, "-o", tmp_path / "out", "--json")
    assert outcome.json["drift"]["measured_on"] == "random tokens"
    assert "warning: No usable tokenizer" in outcome.err


def test_two_models_in_one_process(tmp_path):
    for name in ("bert", "distilbert"):
        assert sparsify.check(sparsify.prune(save_tiny(tmp_path / name, name), tmp_path / f"{name}-out").output).ok


def test_an_old_output_is_replaced_only_with_force(cli, dense_bert, tmp_path):
    cli("prune", dense_bert, "-o", tmp_path, "--exclude", "query")
    assert cli("prune", dense_bert, "-o", tmp_path).code == 2
    assert not sparsify.check(tmp_path).ok
    assert cli("prune", dense_bert, "-o", tmp_path, "--force").code == 0
    assert sparsify.check(tmp_path).ok
