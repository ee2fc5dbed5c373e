"""Each library reports a full disk in its own way."""

import shutil

import pytest

from tests.support.faults import disk_full_at, files_under

KIB = 1024


@pytest.mark.parametrize(
    ("command", "old", "room"),
    [
        pytest.param("prune BERT", "pruned_bert", 100 * KIB, id="safetensors"),
        pytest.param("prune BERT --data TEXTS --samples 16", "pruned_bert", 8 * KIB, id="numpy"),
        pytest.param("prune BERT --data TEXTS --method asp --recover", "pruned_bert", 100 * KIB, id="torch"),
        pytest.param("prune ONNX", "bert_onnx", 100 * KIB, id="protobuf"),
        pytest.param("rewrite ONNX", "bert_onnx", 100 * KIB, id="rewrite"),
        pytest.param("export BERT", "bert_onnx", 100 * KIB, id="export"),
    ],
)
def test_it_is_named_and_the_old_output_stays(cli, request, tmp_path, command, old, room):
    fixtures = {"BERT": "dense_bert", "ONNX": "bert_onnx", "TEXTS": "texts"}
    args = [request.getfixturevalue(fixtures[word]) if word in fixtures else word for word in command.split()]
    source = request.getfixturevalue(old)
    output = (shutil.copytree if source.is_dir() else shutil.copy)(source, tmp_path / source.name)
    before = files_under(tmp_path)
    with disk_full_at(room):
        outcome = cli(*args, "-o", output, "--force")
    assert files_under(tmp_path) == before
    assert outcome.code == 1
    assert "Free some space" in outcome.err


def test_a_failed_build_leaves_the_old_engine(cli, bert_onnx, bert_engine, tmp_path):
    engine = shutil.copytree(bert_engine, tmp_path / "engine")
    before = files_under(engine)
    with disk_full_at(100 * KIB):
        outcome = cli("build", bert_onnx, "--backend", "rtx", "-o", engine, "--force")
    assert (outcome.code, files_under(engine)) == (1, before)
