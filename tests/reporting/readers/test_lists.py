"""Lists of sparse layers, as logs mangle them. The samples are synthetic."""

import pytest

import sparsify
from tests.support.reports import STAMP, layer_file, lists, old_lists


def verdicts(tmp_path, text, *others):
    (tmp_path / "file").write_text(text)
    return {row.name: row.verdict for row in sparsify.report(tmp_path / "file", *others).layers}


def stamped(*lines):
    return "".join(f"{STAMP} {line}\n" for line in lines)


@pytest.mark.parametrize("pair", [lists, old_lists])
@pytest.mark.parametrize("ending", ['"', "^M", "[0m", "\x1b(B\x1b[m", "\nBuilt the engine, saving to model.plan"])
def test_what_follows_a_list_is_no_layer(tmp_path, pair, ending):
    for chosen in ([], ["b"]):
        eligible_line, chosen_line = pair(["a", "b"], chosen)
        found = verdicts(tmp_path, stamped(eligible_line + ending * ("\n" not in ending), chosen_line + ending))
        assert found == {"a": "dense", "b": "sparse" if chosen else "dense"}


@pytest.mark.parametrize("pair", [lists, old_lists])
@pytest.mark.parametrize("width", [77, 120, 156])
def test_a_list_is_unwrapped_in_a_log_that_is_not(tmp_path, pair, width):
    names = [f"/layer.{index}/MatMul + /layer.{index}/Add" for index in range(40)]
    lines = stamped(*pair(names, names[1:])).splitlines()
    wrapped = "".join(f"{line[at : at + width]}\n" for line in lines for at in range(0, len(line), width))
    found = verdicts(tmp_path, stamped(*(f"[V] [TRT] {'x' * length}" for length in range(600, 620))) + wrapped)
    assert found == {names[0]: "dense"} | dict.fromkeys(names[1:], "sparse")


def test_names_that_share_a_part_do_not_share_a_verdict(tmp_path):
    first, second, reformat = "w + a + relu", "w + b", "Reformatting CopyNode for Input Tensor 0 to w + a + relu"
    found = verdicts(
        tmp_path, stamped(*old_lists([first, second], [first])), layer_file(tmp_path, reformat, first, second)
    )
    assert found == {reformat: "unknown", first: "sparse", second: "dense"}
