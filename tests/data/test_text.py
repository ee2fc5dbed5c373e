import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparsify import InputError
from sparsify.data.text import decode_text

# Statistics take some of these for another encoding, or for no text at all.
TEXTS = ["", "plain", "é", "ACAM2000™: a vaccine", "text,label\n€5,0\nCafé,1\n", "½ ¼ ¾ ± § © …", "# coding: cp1252 é"]


def read(folder, content):
    (folder / "file").write_bytes(content)
    return decode_text((folder / "file").read_bytes(), folder / "file", "Give text.")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("lines_before", [0, 2000])
def test_each_encoding_gives_the_text_and_only_a_guess_warns(tmp_path, caplog, text, encoding, lines_before):
    text = "A line of English.\n" * lines_before + text
    assert read(tmp_path, text.encode(encoding)) == text
    assert ("read as Windows-1252" in caplog.text) == (encoding == "cp1252" and not text.isascii())


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\r\x1a\ufeff`")),
    st.sampled_from([("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")]),
)
def test_any_unicode_survives(tmp_path_factory, text, form):
    mark, encoding = form
    assert read(tmp_path_factory.getbasetemp(), (mark + text).encode(encoding)) == text


def test_a_byte_that_windows_1252_lacks_is_read_with_a_warning(tmp_path, caplog):
    assert read(tmp_path, b"Caf\xe9 \x81") == "Café \x81"
    assert "read as Latin-1" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Café\nthé\n".encode()[:-2], "broken character on line 2"),
        ("Café\n".encode("utf-8-sig") + "thé".encode("cp1252"), "broken character on line 2"),
        ("Café\n".encode("utf-16")[:-1], "oddly encoded"),
        ("中文".encode("utf-16")[:-1], "broken character"),
        ("Café\n".encode("utf-32"), "oddly encoded"),
    ],
)
def test_damaged_unicode_is_not_read_as_another_encoding(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)
