import json
import os
import shutil
import sys

import pytest
import torch
import transformers

import sparsify
from sparsify.models.checkpoint import open_checkpoint
from sparsify.models.loading import load_model
from tests.support.models import edit_config, read_weights, save_tiny, tiny_model, write_weights

QUERY = "bert.encoder.layer.0.attention.self.query.weight"


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def as_pickle(folder, content=None):
    torch.save(read_weights(folder) if content is None else content, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    return folder / "pytorch_model.bin"


def change_weights(folder, **changes):
    write_weights(folder, {key: value for key, value in (read_weights(folder) | changes).items() if value is not None})


def index_of(folder, shard):
    (folder / "model.safetensors").unlink()
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {QUERY: shard}}))


DAMAGE = {
    "does not exist": shutil.rmtree,
    "no config.json": lambda folder: (folder / "config.json").unlink(),
    "not valid JSON": lambda folder: truncate(folder / "config.json"),
    "byte-order mark": lambda folder: (path := folder / "config.json").write_text(path.read_text(), "utf-8-sig"),
    "weights of .* are missing": lambda folder: (folder / "model.safetensors").unlink(),
    "safetensors is truncated": lambda folder: truncate(folder / "model.safetensors"),
    "bin is truncated": lambda folder: truncate(as_pickle(folder)),
    "not a plain state dict": lambda folder: as_pickle(folder, {"epoch": 3}),
    "Git LFS pointer": lambda folder: (folder / "model.safetensors").write_text("version https://git-lfs.github.com/"),
    "shard .* is missing": lambda folder: index_of(folder, "gone.safetensors"),
    "outside the model's folder": lambda folder: index_of(folder, "../other.safetensors"),
    "unsupported architecture 'novel'.*bert, roberta": lambda folder: edit_config(folder, model_type="novel"),
    "no model_type": lambda folder: edit_config(folder, model_type=None),
    "as a decoder": lambda folder: edit_config(folder, is_decoder=True),
    "is quantised": lambda folder: edit_config(folder, quantization_config={}),
    "'relative_key' position": lambda folder: edit_config(folder, position_embedding_type="relative_key"),
    "missing the weights of bert.encoder.layer.2": lambda folder: edit_config(folder, num_hidden_layers=3),
    "but the config asks for": lambda folder: edit_config(folder, intermediate_size=256),
    "transformers cannot load": lambda folder: edit_config(folder, num_attention_heads=7),
    "no weights for that head": lambda folder: edit_config(folder, architectures=["BertForQuestionAnswering"]),
    "missing the weights of classifier.bias": lambda folder: change_weights(folder, **{"classifier.bias": None}),
    "holds NaN": lambda folder: change_weights(folder, **{QUERY: torch.full((64, 64), torch.nan)}),
}


@pytest.mark.parametrize("cause", DAMAGE)
@pytest.mark.parametrize(("command", "output"), [(sparsify.prune, "out"), (sparsify.export, "out.onnx")])
def test_a_bad_checkpoint_gets_its_cause_and_leaves_nothing(bert, tmp_path, cause, command, output):
    DAMAGE[cause](bert)
    with pytest.raises(sparsify.InputError, match=cause) as raised:
        command(bert, tmp_path / "new" / output)
    assert raised.value.fix
    assert set(tmp_path.iterdir()) <= {bert}


def test_a_pickle_never_runs_code(bert, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    as_pickle(bert, {"weight": MakesAFolder()})
    with pytest.raises(sparsify.InputError, match="could run code"):
        sparsify.check(bert)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("form", ["shards", "pickle", "file", "config"])
def test_every_form_of_a_checkpoint_prunes_to_the_same_weights(bert, pruned_bert, tmp_path, form):
    if form == "shards":
        source = save_tiny(tmp_path / "sharded", head="classification", shard_size="100KB")
        assert len(list(source.glob("*.safetensors"))) > 2
    elif form == "pickle":
        source = as_pickle(bert).parent
    else:
        source = bert / ("model.safetensors" if form == "file" else "config.json")
    output = sparsify.prune(source, tmp_path / "out").output
    torch.testing.assert_close(read_weights(output), read_weights(pruned_bert), rtol=0, atol=0)
    assert not list(output.glob("*.index.json"))


@pytest.mark.parametrize("pickled", [False, True])
def test_pruning_does_not_change_an_open_checkpoint(bert, tmp_path, pickled):
    dense = read_weights(bert)[QUERY]
    checkpoint = open_checkpoint(as_pickle(bert) if pickled else bert)
    sparsify.prune(checkpoint, tmp_path / "out")
    assert torch.equal(load_model(checkpoint).get_parameter(QUERY), dense)


def test_a_pickle_with_tied_weights_can_be_saved(tmp_path):
    folder = save_tiny(tmp_path / "in", head="masked-lm")
    as_pickle(folder, tiny_model(head="masked-lm").state_dict())
    output = sparsify.prune(folder, tmp_path / "out").output
    _, outcome = transformers.AutoModelForMaskedLM.from_pretrained(output, output_loading_info=True)
    assert not outcome["missing_keys"]


def test_the_names_of_early_checkpoints_load(bert, tmp_path):
    old = {"LayerNorm.weight": "LayerNorm.gamma", "LayerNorm.bias": "LayerNorm.beta"}
    weights = read_weights(bert)
    for new_name, old_name in old.items():
        weights = {key.replace(new_name, old_name): tensor for key, tensor in weights.items()}
    write_weights(bert, weights)
    assert read_weights(sparsify.prune(bert, tmp_path / "out").output).keys() == weights.keys()


@pytest.mark.parametrize("model_type", ["bert", "roberta", "distilbert"])
@pytest.mark.parametrize("head", ["encoder", "classification", "token-classification", "question-answering"])
def test_the_head_is_found_from_the_weights_alone(tmp_path, model_type, head):
    edit_config(save_tiny(tmp_path, model_type, head), architectures=None)
    assert open_checkpoint(tmp_path).head.head == head


def test_a_config_that_names_an_absent_lm_head_is_an_encoder(tmp_path):
    edit_config(save_tiny(tmp_path, "mpnet"), architectures=["MPNetForMaskedLM"])
    assert open_checkpoint(tmp_path).head.head == "encoder"


REMOTE_CODE = """
import pathlib
import transformers

pathlib.Path({marker!r}).touch()


class OwnModel(transformers.BertModel):
    pass
"""


def test_remote_code_runs_only_on_request(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.setattr("sys.path", list(sys.path))
    folder, marker = save_tiny(tmp_path / "in"), tmp_path / "ran"
    (folder / "own.py").write_text(REMOTE_CODE.format(marker=str(marker)))
    edit_config(folder, auto_map={"AutoModel": "own.OwnModel"})

    refused = cli("prune", folder, "-o", tmp_path / "out")
    assert (refused.code, marker.exists()) == (2, False)
    assert "--trust-remote-code" in refused.err

    assert cli("prune", folder, "-o", tmp_path / "out", "--trust-remote-code").code == 0
    assert marker.exists()
    assert cli("export", tmp_path / "out", "-o", tmp_path / "out.onnx", "--trust-remote-code").code == 0
    assert sparsify.check(tmp_path / "out.onnx").ok
