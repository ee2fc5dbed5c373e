"""Reads text, CSV, TSV, JSON, JSON Lines and Parquet, from a file or a pipe, plain or gzipped."""

import gzip
import io
import re
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from sparsify.core.errors import InputError, first_line
from sparsify.core.guards import require_readable
from sparsify.data.delimited import read_table
from sparsify.data.limits import MOST_BYTES, MOST_ROWS, MOST_VALUES, TAKE_A_SAMPLE, require_data_within
from sparsify.data.records import read_records
from sparsify.data.text import decode_text

Row = dict[str, Any]

_FORMATS = "Give text, CSV, TSV, JSON, JSON Lines or Parquet."
# Also as Python or JavaScript print it, which must be refused rather than read as prose.
_JSON_START = re.compile(
    r"""\s*+(\{\s*+(["'}]|\w++:)|\[{3}|(\[\s*+)++([{\]]|["'].*?["']\s*+(,|\]++\s*?(,|$))))""", re.MULTILINE
)
_MARKUP_START = re.compile(r"\s*+<(!doctype html|html|\?xml)", re.IGNORECASE)
_LEADING_COMMENTS = re.compile(r"\A(?:(?://|#).*\n)++")


def read_rows(path: Path, known_columns: Collection[str]) -> list[Row]:
    """A plain text gives the column `text`. `known_columns` help to find a table's header."""
    content = read_bytes(path)
    if content.startswith(b"PAR1"):
        from sparsify.data.parquet import read_parquet  # pyarrow is slow to import

        return read_parquet(content, path, known_columns)
    text, suffix = decode_text(content, path, _FORMATS), Path(path.name.lower().removesuffix(".gz")).suffix
    del content
    require_data_within(path, sum(map(text.count, ",;|\t[{")), MOST_VALUES, "separators and brackets")
    if _MARKUP_START.match(text):
        raise InputError(f"{path} is a web page or XML, as a failed download leaves.", _FORMATS)
    # Blank lines stand in for leading comments, so that an error's line number stays right.
    uncommented = _LEADING_COMMENTS.sub(lambda match: "\n" * match[0].count("\n"), text)
    is_named_json = suffix in (".json", ".jsonl", ".ndjson") and uncommented.lstrip().startswith(("[", "{", '"'))
    if is_named_json or _JSON_START.match(uncommented):
        return read_records(uncommented, path, known_columns)
    require_data_within(path, text.count("\n"), MOST_ROWS, "lines")
    return read_table(text.split("\n"), path, known_columns, must_be_table=suffix in (".csv", ".tsv"))


def read_bytes(path: Path) -> bytes:
    if not path.exists():
        raise InputError(f"The data file {path} does not exist.", f"{_FORMATS} `builtin` names the built-in text.")
    if path.is_file():
        require_readable(path, MOST_BYTES, TAKE_A_SAMPLE)
    content = io.BytesIO()
    with path.open("rb") as file, gzip.open(file) if file.peek(2).startswith(b"\x1f\x8b") else file as stream:
        try:
            while chunk := stream.read(1 << 20):
                require_data_within(path, content.tell() + len(chunk), MOST_BYTES, "bytes")
                content.write(chunk)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{path} is a damaged gzip file ({first_line(error)}).", "Save it again.") from error
    return content.getvalue()
