"""A drop is judged only against a baseline that was read rightly, and that knows the data."""

import json
import shutil

import pyarrow
import pyarrow.parquet
import pytest

import sparsify
from tests.support.models import edit_config, read_weights, save_tiny, write_weights
from tests.support.texts import labelled_by, made_up_pairs, save_undecided_classifier, write_rows

NAMES = ["bad", "fair", "good"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    edit_config(folder := save_undecided_classifier(tmp_path_factory.mktemp("model")), id2label=dict(enumerate(NAMES)))
    return folder


@pytest.fixture(scope="module")
def rows(model):
    return labelled_by(model, made_up_pairs(150, seed=2))


def relabelled(rows, labels):
    return [row | {"label": labels[row["label"]]} for row in rows]


@pytest.mark.parametrize("order", [[1, 2, 0], [2, 1, 0], [0, 2, 1], [1, 0, 2]])
def test_numbers_in_another_order_pass_no_gate(cli, model, rows, tmp_path, order):
    data = write_rows(tmp_path / "dev", relabelled(rows, order))
    outcome = cli("eval", model, "--data", data, "--baseline", model, "--max-drop", 1)
    assert outcome.code == 2 and "another order" in outcome.err
    outcome = cli("eval", model, "--data", data, "--baseline", model)
    assert outcome.code == 0 and "warning: The baseline's accuracy" in outcome.err


def test_tags_without_an_entity_pass_no_gate(tmp_path):
    tagger = save_tiny(tmp_path / "ner", head="token-classification", id2label=dict(enumerate(["O", "B-X", "I-X"])))
    data = write_rows(tmp_path / "dev", [{"tokens": ["a", "b"], "tags": ["O", "O"]}])
    with pytest.raises(sparsify.InputError, match="labels no entity"):
        sparsify.evaluate(tagger, data, baseline=tagger, max_drop=1)


def test_a_limit_that_a_run_gains_later_passes_no_such_baseline(model, rows, tmp_path):
    write_rows(tmp_path / "dev.jsonl", relabelled(rows, [1, 2, 0]))
    (recipe := tmp_path / "r.yaml").write_text(f"model: {model}\neval_data: dev.jsonl\nprecision: fp32\noutput: run\n")
    assert sparsify.run(recipe).ok
    recipe.write_text(recipe.read_text() + "max_drop: 100\n")
    with pytest.raises(sparsify.InputError, match="proves nothing"):
        sparsify.run(recipe)


def parquet_with_classes(path, rows, names):
    features = {"info": {"features": {"label": {"names": names, "_type": "ClassLabel"}}}}
    table = pyarrow.Table.from_pylist(rows).replace_schema_metadata({"huggingface": json.dumps(features)})
    pyarrow.parquet.write_table(table, path)
    return path


def test_parquets_names_for_its_classes_are_used(model, rows, tmp_path, caplog):
    def accuracy(order, names):
        data = parquet_with_classes(tmp_path / "dev.parquet", relabelled(rows, order), names)
        return sparsify.evaluate(model, data).scores["accuracy"]

    assert accuracy([1, 2, 0], ["Good", "Bad", "Fair"]) == 100
    assert accuracy([0, 1, 2], ["neg", "mid", "pos"]) == 100 and "in the same places" in caplog.text
    with pytest.raises(sparsify.InputError, match="another order"):
        accuracy([1, 2, 0], ["good", "neg", "mid"])


@pytest.mark.parametrize("labels", [NAMES, range(3)])
def test_each_model_is_scored_with_its_own_labels(model, rows, tmp_path, labels):
    other, order = shutil.copytree(model, tmp_path / "other"), [2, 0, 1]
    weights = read_weights(other)
    write_weights(other, weights | {key: weights[key][order] for key in ("classifier.weight", "classifier.bias")})
    edit_config(other, id2label={place: NAMES[old] for place, old in enumerate(order)})
    result = sparsify.evaluate(model, write_rows(tmp_path / "dev", relabelled(rows, labels)), baseline=other)
    assert (result.scores, result.baseline_scores, result.drift["agreement"]) == (*[{"accuracy": 100}] * 2, 1)
    edit_config(other, id2label=dict(enumerate(["good", "awful", "fair"])))
    with pytest.raises(sparsify.InputError, match="different labels"):
        sparsify.evaluate(model, tmp_path / "dev", baseline=other)


def test_each_model_is_scored_with_its_own_tokenizer(model, rows, tmp_path):
    other, order = shutil.copytree(model, tmp_path / "other"), [*range(5), *range(63, 4, -1)]
    weights, key = read_weights(other), "bert.embeddings.word_embeddings.weight"
    write_weights(other, weights | {key: weights[key][order]})
    tokenizer = json.loads((other / "tokenizer.json").read_text())
    tokenizer["model"]["vocab"] = {token: order.index(old) for token, old in tokenizer["model"]["vocab"].items()}
    (other / "tokenizer.json").write_text(json.dumps(tokenizer))
    result = sparsify.evaluate(model, write_rows(tmp_path / "dev", rows), baseline=other, max_drop=0)
    assert (result.ok, result.baseline_scores, result.drift) == (True, {"accuracy": 100}, None)
    with pytest.raises(sparsify.InputError, match="tokenizers differ"):
        sparsify.evaluate(model, write_rows(tmp_path / "bare", made_up_pairs(4, 0)), baseline=other)
