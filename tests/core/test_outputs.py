import itertools
from pathlib import Path

import pytest

from sparsify import InputError
from sparsify.core.outputs import clear_after_kill, require_free_folder, staged_files, staged_folder
from tests.support.faults import killed_at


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


def write_folder(home, text):
    with staged_folder(home / "out") as folder:
        (folder / "weights").write_text(text)


def write_files(home, text):
    with staged_files(home / "out", [home / "weights"]) as folder:
        (folder / "out").write_text(text)
        (folder / "weights").write_text(text)


@pytest.mark.parametrize("write", [write_folder, write_files])
def test_a_kill_at_any_step_leaves_the_old_output_or_the_new(tmp_path, write):
    write(tmp_path, "old")
    names, seen = contents(tmp_path).keys(), set()
    for step in itertools.count():
        if not killed_at(step, lambda: write(tmp_path, "new")):
            break
        visible = {name: text for name, text in contents(tmp_path).items() if not name.startswith(".")}
        if (tmp_path / "out").exists():
            assert (visible.keys(), len(set(visible.values()))) == (names, 1)
        killed_at(1, lambda: clear_after_kill(tmp_path / "out"))  # the repair can be cut off too
        clear_after_kill(tmp_path / "out")
        assert contents(tmp_path) in (dict.fromkeys(names, "old"), dict.fromkeys(names, "new"))
        seen.update(contents(tmp_path).values())
        write(tmp_path, "old")
    assert seen == {"old", "new"}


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
        require_free_folder(tmp_path, "prune", [], [], force=True)


def test_a_link_to_the_input_is_the_input(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "model")
    with pytest.raises(InputError, match="is the input itself"):
        require_free_folder(tmp_path / "link", "prune", [], [tmp_path / "model"], force=True)
