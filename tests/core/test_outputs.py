from pathlib import Path

import pytest

from sparsify import InputError
from sparsify.core.outputs import require_free_folder, staged_files, staged_folder


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_a_failure_leaves_not_even_the_parents(tmp_path):
    with pytest.raises(KeyboardInterrupt), staged_folder(tmp_path / "a" / "b" / "out") as folder:
        (folder / "half").write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


def test_a_failure_keeps_the_old_output(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "old").write_text("old")
    with pytest.raises(OSError, match="disk"), staged_folder(tmp_path / "out") as folder:
        (folder / "new").write_text("new")
        raise OSError("disk")
    assert contents(tmp_path) == {"out/old": "old"}


def test_a_failure_while_moving_files_puts_the_old_ones_back(tmp_path, monkeypatch):
    main, data = tmp_path / "model", tmp_path / "data"
    main.write_text("old model")
    data.write_text("old data")
    rename = Path.rename

    def fail_on_the_new_model(source, target):
        if source.parts[-2:] == ("new", "model"):
            raise OSError("disk")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", fail_on_the_new_model)
    with pytest.raises(OSError, match="disk"), staged_files(main, [data]) as folder:
        (folder / "model").write_text("new model")
        (folder / "data").write_text("new data")
    assert contents(tmp_path) == {"model": "old model", "data": "old data"}


def test_a_companion_that_is_not_written_again_is_removed(tmp_path):
    (tmp_path / "data").write_text("stale")
    with staged_files(tmp_path / "model", [tmp_path / "data"]) as folder:
        (folder / "model").write_text("new")
    assert contents(tmp_path) == {"model": "new"}


def test_a_second_writer_is_refused_and_the_first_finishes(tmp_path):
    with staged_folder(tmp_path / "out") as folder:
        (folder / "file").write_text("first")
        with pytest.raises(InputError, match="Another sparsify"), staged_folder(tmp_path / "out"):
            pass
    assert contents(tmp_path) == {"out/file": "first"}


def test_the_working_folder_is_filled_in_place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with staged_folder(tmp_path) as folder:
        (folder / "file").write_text("new")
    assert Path("file").read_text() == "new"


def test_force_never_replaces_a_strangers_folder(tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(InputError, match="did not write"):
        require_free_folder(tmp_path, [], force=True)


def test_a_link_to_the_input_is_the_input(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "model")
    with pytest.raises(InputError, match="is the input itself"):
        require_free_folder(tmp_path / "link", [tmp_path / "model"], force=True)
