"""Reads text, CSV, TSV, JSON, JSON Lines and Parquet. The content decides which, whatever the extension."""

import codecs
import csv
import io
import json
import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from sparsify.core.errors import InputError, first_line
from sparsify.core.progress import log

Row = dict[str, Any]

_FORMATS = "Give text, CSV, TSV, JSON, JSON Lines or Parquet."
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{"\]])')
_FENCE = re.compile(r"\s*```\w*(\n.*\n)```\s*", re.DOTALL)
_LEADING_COMMENTS = re.compile(r"\A((//|#).*\n)+")
_DELIMITERS = "\t,;|"
_TITLE_LINES = 10
_NAME = re.compile(r"([^\W\d][\w.-]*( [\w.()-]+){0,2}(?<!\.))?")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")


def column_key(name: object) -> str:
    """Headers match whatever their case and spacing."""
    return re.sub(r"[\s_-]+", "_", str(name).strip("\ufeff").strip().casefold())


def read_rows(path: Path, known_columns: Collection[str]) -> list[Row]:
    """A plain text gives the column `text`. `known_columns` help to find a table's header."""
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"The data file {path} {problem}.", f"{_FORMATS} `builtin` names the built-in text.")
    with path.open("rb") as file:
        start = file.read(24)
    if start.startswith(b"PAR1"):
        return _from_parquet(path)
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the data.", "Run `git lfs pull` there.")
    text = _decode(path)
    if fenced := _FENCE.fullmatch(text):
        text = fenced[1]
    # Blank lines stand in for leading comments, so that an error's line number stays right.
    uncommented = _LEADING_COMMENTS.sub(lambda match: "\n" * match[0].count("\n"), text)
    if _JSON_START.match(uncommented):
        values = list(_json_values(uncommented, path))
        # In JSON Lines, a line that is a list is one text's words.
        return [_as_row(record, path) for record in _records(values[0] if len(values) == 1 else values)]
    table = _from_delimited(text, path, known_columns)
    return [{"text": line} for line in text.split("\n")] if table is None else table


def _decode(path: Path) -> str:
    data = path.read_bytes()
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if not wide and b"\0" in data[:4096]:
        raise InputError(f"{path} is a binary file, such as a workbook or an archive.", _FORMATS)
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        # Some valid multi-byte characters mean damaged UTF-8, which another encoding would garble throughout.
        if wide or not data.decode("utf-8", "ignore").isascii():
            raise InputError(f"{path} has a broken character at byte {error.start}.", "Save it as UTF-8.") from error
        log.warning("%s is not UTF-8, so it is read as Windows-1252.", path)
        text = data.decode("cp1252", "replace")
    return re.sub(r"\r+\n?", "\n", text).rstrip("\x1a")


def _from_parquet(path: Path) -> list[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        return pyarrow.parquet.read_table(path).to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is a damaged Parquet file ({first_line(error)}).", "Save it again.") from error


def _json_values(text: str, path: Path) -> Iterator[Any]:
    """One document, or one after another as in JSON Lines."""
    decoder, blank = json.JSONDecoder(strict=False), re.compile(r"[\s\ufeff]*")
    position = 0
    while (position := blank.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not valid JSON ({first_line(error)}).", "Mend that line.") from error
        yield value


def _records(value: Any) -> Iterator[Any]:
    if isinstance(value, list) and value and all(isinstance(item, str) for item in value):
        yield from value
    elif isinstance(value, list):
        for item in value:
            yield from _records(item) if isinstance(item, dict) else [item]
    elif not isinstance(value, dict):
        yield value
    elif isinstance(value.get("qas"), list):  # a paragraph of SQuAD's own files
        yield from ({"context": value.get("context"), **qa} for qa in value["qas"] if isinstance(qa, dict))
    elif key := next((key for key in ("data", "paragraphs", "rows") if isinstance(value.get(key), list)), None):
        yield from _records(value[key])
    else:
        yield value


def _as_row(record: Any, path: Path) -> Row:
    if isinstance(record, dict):
        return record
    if isinstance(record, str | list):
        return {"text": record}
    raise InputError(f"{path} holds {record!r} where a text or an object is needed.", "Give one object for each row.")


def _from_delimited(text: str, path: Path, known_columns: Collection[str]) -> list[Row] | None:
    lines = text.split("\n")
    filled = list(islice((number for number, line in enumerate(lines) if line.strip()), 200))
    for number in filled[:_TITLE_LINES]:
        for delimiter in _DELIMITERS:
            cells = _cells(lines[number], delimiter)
            # A line of prose can hold a known word between commas. A header is all names, or fits the rows below.
            below = [_cells(lines[later], delimiter) for later in filled if later > number]
            fits = _all_names(cells) or sum(len(row) == len(cells) for row in below) * 2 > len(below)
            if len(cells) > 1 and fits and any(column_key(cell) in known_columns for cell in cells):
                return _parse(lines, number, delimiter, path)
    if filled and column_key(lines[filled[0]].strip('"')) in known_columns:
        return _one_column(lines[filled[0] :])
    for delimiter in _DELIMITERS:
        rows = [_cells(lines[number], delimiter) for number in filled]
        if len(rows) < 2 or len(rows[0]) < 2 or sum(len(row) == len(rows[0]) for row in rows) < 0.9 * len(rows):
            continue
        if _all_names(rows[0]):
            return _parse(lines, filled[0], delimiter, path)
        if delimiter == "\t" or any(_NUMBER.fullmatch(cell.strip()) for cell in rows[0]):
            raise InputError(
                f"{path} is a table without a header.", "Add a first line that names the columns, such as text,label."
            )
    return None


def _all_names(cells: list[str]) -> bool:
    return all(_NAME.fullmatch(cell.strip()) for cell in cells)


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])


def _read(lines: list[str], delimiter: str, quoting: Any = csv.QUOTE_MINIMAL) -> list[tuple[int, list[str]]]:
    text = "\n".join(lines)
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=True)
    return [(reader.line_num, row) for row in reader if any(cell.strip() for cell in row)]


def _one_column(lines: list[str]) -> list[Row]:
    try:
        cells = [row for _, row in _read(lines, "\t")]
    except csv.Error:
        cells = [[line] for line in lines]
    return [{cells[0][0]: "\t".join(row)} for row in cells[1:]]


def _parse(lines: list[str], header_at: int, delimiter: str, path: Path) -> list[Row]:
    problem = ""
    # Many TSV files, GLUE's among them, use quotes as ordinary characters.
    for quoting in [csv.QUOTE_MINIMAL, csv.QUOTE_NONE] if delimiter == "\t" else [csv.QUOTE_MINIMAL]:
        try:
            (_, header), *rows = _read(lines[header_at:], delimiter, quoting)
        except csv.Error as error:
            problem = f"a quote is not closed or not doubled ({error})"
            continue
        if long := next((line for line, row in rows if any(cell.strip() for cell in row[len(header) :])), None):
            problem = f"line {header_at + long} has more cells than the header's {len(header)}"
            continue
        names = [column_key(name) for name in header if name.strip()]
        if len(set(names)) < len(names):
            raise InputError(f"The header of {path} repeats a name.", "Give each column its own name.")
        return [dict(zip(header, row, strict=False)) for _, row in rows if row != header]
    raise InputError(f"In {path}, {problem}.", f"Put texts that hold {delimiter!r} or a quote in double quotes.")
