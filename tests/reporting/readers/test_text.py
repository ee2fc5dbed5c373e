"""Encodings and sizes. The samples are synthetic."""

import tracemalloc

import pytest

import sparsify
from sparsify.reporting.readers import text
from tests.support.reports import STAMP, lists, log_file


def test_a_name_in_windows_1252(tmp_path):
    log = log_file(tmp_path, *lists(["größe"], []))
    log.write_bytes(log.read_text().encode("cp1252"))
    assert sparsify.report(log).layers[0].name == "größe"


def test_a_long_log_is_not_held_in_memory(tmp_path):
    log = log_file(tmp_path, *[f"[V] [TRT] {'x' * 900}"] * 9000, *lists(["a"], ["a"]))
    tracemalloc.start()
    report = sparsify.report(log)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (report.summary["sparse"], peak < log.stat().st_size / 4) == (1, True)


def test_an_endless_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "LONGEST_LINE", 1000)
    (tmp_path / "file").write_text(f"{STAMP} [V] [TRT] {'x' * 2000}")
    with pytest.raises(sparsify.InputError, match="line of over 1,000"):
        sparsify.report(tmp_path / "file")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_name_far_down_a_coloured_log_in_each_encoding(tmp_path, encoding):
    log = log_file(tmp_path, *["\x1b[38;5;14m[V] [TRT] tuning\x1b[0m"] * 999, *lists(["größe"], []))
    log.write_bytes(log.read_text().encode(encoding))
    assert sparsify.report(log).layers[0].name == "größe"


def test_a_binary_file_that_quotes_a_log_is_not_read(tmp_path):
    log = log_file(tmp_path, *lists(["a"], ["a"]))
    log.write_bytes(b"ftrt" + bytes(200) + b"\n" + log.read_bytes())
    with pytest.raises(sparsify.InputError, match="holds none"):
        sparsify.report(tmp_path)


@pytest.mark.parametrize("shift", [0, 1])
def test_utf_8_is_read_wherever_its_characters_fall(tmp_path, shift):
    log = log_file(tmp_path, "x" * shift + "é" * 9000, *lists(["größe"], []))
    assert sparsify.report(log).layers[0].name == "größe"
