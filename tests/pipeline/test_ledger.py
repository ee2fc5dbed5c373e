import pytest

from sparsify import InputError
from sparsify.pipeline.ledger import Ledger


def ensure(folder, text, make=None, force=False):
    """A stage whose option is the text of its output. Returns whether it was reused."""
    ledger, output = Ledger(folder, "model", {}, force), folder / "output"
    ledger.ensure("stage", {"text": text}, lambda: [output], make or (lambda: output.write_text(text)), {})
    assert output.read_text() == text
    return ledger.reused == ["stage"]


def kill_in_stage(folder, text, leaving):
    """Leaves the ledger as it is while the stage works, and `leaving` as its output."""
    path, during = folder / "sparsify.json", []
    ensure(folder, text, lambda: (during.append(path.read_text()), (folder / "output").write_text(text)), force=True)
    path.write_text(during[0])
    (folder / "output").write_text(leaving)


@pytest.mark.parametrize("leaving", ["old", "new", "someone else's"])
def test_a_killed_stage_is_done_again_without_force(tmp_path, leaving):
    ensure(tmp_path, "old")
    kill_in_stage(tmp_path, "new", leaving)
    assert (ensure(tmp_path, "new"), ensure(tmp_path, "new")) == (False, True)


def test_after_a_kill_the_old_options_get_only_the_old_output(tmp_path):
    ensure(tmp_path, "old")
    kill_in_stage(tmp_path, "new", leaving="old")
    assert ensure(tmp_path, "old")
    kill_in_stage(tmp_path, "new", leaving="new")
    with pytest.raises(InputError, match="was changed after"):
        ensure(tmp_path, "old")


def test_a_file_put_in_place_of_a_failed_stages_is_neither_served_nor_replaced(tmp_path):
    with pytest.raises(ZeroDivisionError):
        ensure(tmp_path, "new", lambda: 1 / 0)
    (tmp_path / "output").write_text("made by hand")
    with pytest.raises(InputError, match="not made by this run"):
        ensure(tmp_path, "new")
    assert (tmp_path / "output").read_text() == "made by hand"
