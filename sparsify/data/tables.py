"""Reads text, CSV, TSV, JSON, JSON Lines and Parquet. The content decides which, whatever the extension."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from sparsify.core.errors import InputError
from sparsify.core.guards import require_readable
from sparsify.data.delimited import read_table
from sparsify.data.limits import MOST_BYTES, MOST_ROWS, MOST_VALUES, TAKE_A_SAMPLE, require_data_within
from sparsify.data.records import read_records
from sparsify.data.text import read_text

Row = dict[str, Any]

_FORMATS = "Give text, CSV, TSV, JSON, JSON Lines or Parquet."
# Also as Python or JavaScript print it, which must be refused rather than read as prose.
_JSON_START = re.compile(r"""\s*+(\{\s*+(["'}]|\w++:)|\[\s*+[\[{"'\]])""")
_MARKUP_START = re.compile(r"\s*+<(!doctype html|html|\?xml)", re.IGNORECASE)
_LEADING_COMMENTS = re.compile(r"\A(?:(?://|#).*\n)++")


def read_rows(path: Path, known_columns: Collection[str]) -> list[Row]:
    """A plain text gives the column `text`. `known_columns` help to find a table's header."""
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"The data file {path} {problem}.", f"{_FORMATS} `builtin` names the built-in text.")
    require_readable(path, MOST_BYTES, TAKE_A_SAMPLE)
    with path.open("rb") as file:
        if file.read(4) == b"PAR1":
            from sparsify.data.parquet import read_parquet  # pyarrow is slow to import

            return read_parquet(path)
    text = read_text(path, _FORMATS)
    require_data_within(path, sum(map(text.count, ",;|\t[{")), MOST_VALUES, "separators and brackets")
    if _MARKUP_START.match(text):
        raise InputError(f"{path} is a web page or XML, as a failed download leaves.", _FORMATS)
    # Blank lines stand in for leading comments, so that an error's line number stays right.
    uncommented = _LEADING_COMMENTS.sub(lambda match: "\n" * match[0].count("\n"), text)
    if _JSON_START.match(uncommented):
        return read_records(uncommented, path)
    require_data_within(path, text.count("\n"), MOST_ROWS, "lines")
    lines = text.split("\n")
    table = read_table(lines, path, known_columns)
    return [{"text": line} for line in lines] if table is None else table
