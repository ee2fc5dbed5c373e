"""Reads a table of delimited text, and tells one from prose where the file's name does not."""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from sparsify.core.errors import InputError, name_some
from sparsify.core.progress import log

_DELIMITERS = "\t,;|"
_ROWS_TO_JUDGE = 20
_LONGEST_TITLE = 4  # rows
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
_TAGGED_WORD = re.compile(r"(\S++\s++){1,3}(O|[BIESLU]-\w+)\s*")
_RULE = re.compile(r":?-{3,}:?")  # under a Markdown table's header


class _Row(NamedTuple):
    start: int  # its first line, from 0
    end: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


def column_key(name: object) -> str:
    """Headers match whatever their case and spacing."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", str(name)).strip().casefold())


def read_table(lines: list[str], path: Path, known: Collection[str], must_be_table: bool) -> list[dict[str, str]]:
    """Prose gives the column `text`."""
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines)) + len(lines)))
    _, start, delimiter = max(_headers(lines, known, must_be_table), default=((), 0, ""))
    if any(line.strip() for line in lines[:start]):
        log.warning("The header of %s is taken to be line %d. What is above is left out.", path.name, start + 1)
    if delimiter:
        return _parse(lines, start, delimiter, path)
    return _one_column(lines[start:], path, known, must_be_table)


def _rows(lines: list[str], start: int, delimiter: str, **dialect: Any) -> Iterator[_Row]:
    source = (f"{line}\n" for line in islice(lines, start, None))
    reader, at = csv.reader(source, delimiter=delimiter, skipinitialspace=True, **dialect), start
    for cells in reader:
        row = _Row(at, at := start + reader.line_num, cells)
        if row.filled:
            yield row


def _headers(lines: list[str], known: Collection[str], must_be_table: bool) -> Iterator[tuple[Any, int, str]]:
    """Each row that could be the header, with its rank, its line and its delimiter, which a lone column lacks."""
    for delimiter in _DELIMITERS:
        rows = list(islice(_rows(lines, 0, delimiter), _ROWS_TO_JUDGE))
        for place, row in enumerate(rows):
            names = sum(column_key(cell) in known for cell in row.filled)
            above, below, width = rows[:place], rows[place + 1 :], len(row.cells)
            # Rows that fill the columns may be data, unless an empty row sets them apart from usual names.
            is_set_apart = 0 < place <= _LONGEST_TITLE and names and above[-1].end < row.start
            if not (is_set_apart or all(len(each.filled) < len(row.filled) for each in above)):
                continue
            is_grid = width > 1 and sum(len(each.cells) == width for each in below) >= 0.9 * len(below) > 0
            if width == 1:
                is_header = names and (must_be_table or not place)
            elif names == width or (must_be_table and (names > 1 or not place)):
                is_header = True
            else:
                is_header = _parts_cells(lines[row.start], delimiter) and (is_grid or names > bool(place))
            if is_header:
                yield (names, is_grid, -place, width), row.start, delimiter if width > 1 else ""


def _parts_cells(line: str, delimiter: str) -> bool:
    """Prose has a space after its commas, unless they part thousands."""
    return bool(re.search(rf"[{delimiter}](?! |$|(?<=\d,)\d{{3}}\b)", line)) or line.startswith("|")


def _one_column(lines: list[str], path: Path, known: Collection[str], must_be_table: bool) -> list[dict[str, str]]:
    start = list(islice((line for line in lines if line.strip()), 200))
    if len(start) > 1 and sum(bool(_TAGGED_WORD.fullmatch(line)) for line in start) >= 0.9 * len(start):
        raise InputError(
            f"{path} has a word and its tags on each line, as CoNLL does.",
            "Give JSON Lines with the lists tokens and tags, one sentence on each line.",
        )
    first = start[0].strip('" ') if start else ""
    words = re.split(r'" "| {2,}|[,;|](?! )', first, maxsplit=100)
    if len(words) > 1 and any(column_key(word) in known for word in words):
        raise InputError(
            f"The first line of {path} names columns, but they are parted by spaces, or are all inside one quote.",
            "Save it as CSV, with each column in a cell of its own.",
        )
    is_named = column_key(first) in known
    if not (is_named or must_be_table):
        return [{"text": line} for line in lines]
    try:
        texts = ["\t".join(row.cells) for row in _rows(lines, 0, "\t", strict=True)]
    except csv.Error:  # the quotes are the texts' own
        texts = [line for line in lines if line.strip()]
    has_header = is_named or bool(re.fullmatch(r"[\w.-]*\w", first))
    if texts and not (is_named and must_be_table):
        taken = "the column's name" if has_header else "a text, not a header"
        log.warning("The first line of %s (%.40r) is taken for %s.", path.name, first, taken)
    return [{first if has_header else "text": text} for text in texts[has_header:]]


def _parse(lines: list[str], start: int, delimiter: str, path: Path) -> list[dict[str, str]]:
    problem = ""
    # Many TSV files, GLUE's among them, use quotes as ordinary characters.
    for quoting in [csv.QUOTE_MINIMAL, csv.QUOTE_NONE] if delimiter == "\t" else [csv.QUOTE_MINIMAL]:
        try:
            header, *rows = _rows(lines, start, delimiter, quoting=quoting, strict=True)
        except csv.Error as error:
            problem = f"a quote is not closed or not doubled ({error})"
            continue
        names = header.cells
        if rows and all(len(row.filled) > len(names) and row.cells[0].isdecimal() for row in rows[:1] + rows[-1:]):
            names = ["", *names]  # R numbers the rows, and gives that column no name
        if long := next((row for row in rows if any(cell.strip() for cell in row.cells[len(names) :])), None):
            problem = f"line {long.end} has more cells than the header's {len(names)}"
            continue
        _require_header(header, path)
        _tell_doubts(rows, len(header.filled), delimiter, path)
        return list(_records(names, rows))
    raise InputError(f"In {path}, {problem}.", f"Put texts that hold {delimiter!r} or a quote in double quotes.")


def _require_header(header: _Row, path: Path) -> None:
    if sum(map(bool, map(_NUMBER.fullmatch, header.filled))) * 2 >= len(header.filled):
        raise InputError(
            f"{path} is a table without a header.", "Add a first line that names the columns, such as text,label."
        )
    if len(set(map(column_key, header.filled))) < len(header.filled):
        raise InputError(f"The header of {path} repeats a name.", "Give each column its own name.")


def _records(names: list[str], rows: list[_Row]) -> Iterator[dict[str, str]]:
    keys = sorted(map(column_key, names))
    for row in rows:
        if len(row.cells[0]) < 100 and column_key(row.cells[0]) in keys and sorted(map(column_key, row.cells)) == keys:
            names = row.cells  # of another file that was joined on, perhaps in another order
        elif not all(map(_RULE.fullmatch, row.filled)):
            yield dict(zip(names, row.cells, strict=False))


def _tell_doubts(rows: list[_Row], width: int, delimiter: str, path: Path) -> None:
    if short := [str(row.end) for row in rows if len(row.cells) < width]:
        log.warning("Lines of %s have fewer cells than its header: %s.", path.name, name_some(short))
    spanning = (row for row in rows if row.end - row.start > 1)
    if joined := [str(row.start + 1) for row in spanning if any(_holds_rows(x, delimiter) for x in row.cells)]:
        message = "In %s, quotes join several lines into one row, from line %s. If a quote there is a text's own, %s"
        log.warning(message, path.name, name_some(joined), "double it, and put the text in quotes.")
    if rows and re.fullmatch(r"(grand |sub)?totals?:?", rows[-1].filled[0], re.IGNORECASE):
        log.warning("The last row of %s may be a total. It is read as data: remove it if it is not.", path.name)


def _holds_rows(cell: str, delimiter: str) -> bool:
    return "\n" in cell and all(_parts_cells(line, delimiter) for line in cell.split("\n")[:-1] if line)
