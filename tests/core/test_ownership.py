"""`--force` removes only what sparsify wrote."""

import json
import shutil

import pytest

import sparsify
from sparsify.core.outputs import staged_folder
from tests.support.faults import files_under


def refused(cli, folder, *args):
    before = files_under(folder)
    outcome = cli(*args, "--force")
    assert outcome.code == 2 and files_under(folder) == before
    return outcome.err


def test_a_folder_of_another_kind_is_kept(cli, dense_bert, pruned_bert, bert_engine, matmul, tmp_path, trtexec_double):
    pruned, engine = shutil.copytree(pruned_bert, tmp_path / "p"), shutil.copytree(bert_engine, tmp_path / "e")
    assert "`prune`, not of `build`" in refused(cli, pruned, "build", matmul, "-o", pruned)
    assert "`prune`, not of `tune`" in refused(cli, pruned, "tune", matmul, "-o", pruned)
    assert "`build`, not of `prune`" in refused(cli, engine, "prune", dense_bert, "-o", engine)


@pytest.mark.parametrize("lists_its_files", [True, False])
@pytest.mark.parametrize("name", ["README.md", ".git/HEAD", "notes.txt", "results.json"])
def test_a_users_file_in_an_output_is_kept(cli, dense_bert, pruned_bert, tmp_path, name, lists_its_files):
    folder = shutil.copytree(pruned_bert, tmp_path / "pruned")
    if not lists_its_files:
        manifest = json.loads((folder / "sparsify.json").read_text())
        del manifest["files"]
        (folder / "sparsify.json").write_text(json.dumps(manifest))
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text("mine")
    assert name in refused(cli, folder, "prune", dense_bert, "-o", folder)
    (folder / name).unlink()
    assert cli("prune", dense_bert, "-o", folder, "--force").code == 0


@pytest.mark.parametrize("name", ["engine/mine", "variants/mine", "variants/dense/mine", "variants/dense/engine/mine"])
def test_tuning_again_keeps_a_users_file(cli, matmul, tmp_path, trtexec_double, name):
    tuned = sparsify.tune(matmul, tmp_path / "tuned", rounds=1).output
    (tuned / name).write_text("mine")
    assert "mine" in refused(cli, tuned, "tune", matmul, "-o", tuned)


def test_a_second_version_in_a_triton_repository_is_kept(cli, matmul, tmp_path, trtexec_double):
    args = "build", matmul, "-o", tmp_path / "engine", "--backend", "trtexec", "--triton", tmp_path / "models"
    assert cli(*args).code == 0
    shutil.copytree(tmp_path / "models/matmul/1", tmp_path / "models/matmul/2")
    assert "2/model.plan" in refused(cli, tmp_path / "models", *args)


def test_a_file_that_arrives_during_the_work_is_kept(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/old").write_text("old")
    with staged_folder(tmp_path / "out") as folder:
        (folder / "new").write_text("new")
        (tmp_path / "out/notes").write_text("mine")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["new", "notes"]
