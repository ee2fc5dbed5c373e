"""Reads JSON and JSON Lines, in the shapes that data sets and pandas write."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from sparsify.core.errors import InputError, first_line
from sparsify.core.guards import require_shallow, too_deep
from sparsify.data.delimited import column_key
from sparsify.data.limits import MOST_BYTES, MOST_ROWS, require_data_within

WORD_LISTS = ("tokens", "words")
_WRAPPERS = ("data", "paragraphs", "rows")


def read_records(text: str, path: Path, known: Collection[str]) -> list[dict[str, Any]]:
    values = list(islice(_values(text, path), MOST_ROWS + 1))
    # In JSON Lines, a line that is a list is one text's words.
    document = _by_rows(values[0]) if len(values) == 1 else values
    rows = [_as_row(record, path) for record in islice(_records(document, known), MOST_ROWS + 1)]
    require_data_within(path, max(len(values), len(rows)), MOST_ROWS, "rows")
    # SQuAD's own files hold a context once for all of its questions.
    repeated = sum(len(row["context"]) for row in rows if isinstance(row.get("context"), str))
    require_data_within(path, repeated, MOST_BYTES, "characters, with each question's context counted")
    return rows


def _values(text: str, path: Path) -> Iterator[Any]:
    """One document, or one after another as in JSON Lines."""
    decoder, blank = json.JSONDecoder(strict=False, object_pairs_hook=_object), re.compile(r"[\s\ufeff]*")
    position = 0
    while (position := blank.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, position = decoder.raw_decode(text, position)
        except RecursionError as error:
            raise too_deep(path) from error
        except ValueError as error:
            raise InputError(f"{path} is not valid JSON ({first_line(error)}).", "Mend it there.") from error
        require_shallow(value, path)
        yield value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError(f"an object repeats the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r}")
    return found


def _by_rows(document: Any) -> Any:
    """The rows of a table that is written by columns, or with its header apart. Anything else stays as it is."""
    if not isinstance(document, dict) or not document or (len(document) == 1 and document.keys() & _WRAPPERS):
        return document
    header, body, columns = document.get("columns"), document.get("data"), list(document.values())
    if isinstance(header, list) and isinstance(body, list) and _are_lists_of(len(header), body):
        return [dict(zip(map(str, header), row, strict=True)) for row in body]
    if all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns):
        if all(map(str.isdecimal, columns[0])):
            return [{name: column[index] for name, column in document.items()} for index in columns[0]]
    elif isinstance(columns[0], list) and _are_lists_of(len(columns[0]), columns) and not _is_one_sentence(document):
        return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]
    return document


def _are_lists_of(length: int, values: list[Any]) -> bool:
    return all(isinstance(value, list) and len(value) == length for value in values)


def _is_one_sentence(lists: dict[str, list[Any]]) -> bool:
    return any(column_key(name) in WORD_LISTS and _are_words(items) for name, items in lists.items())


def _are_words(items: list[Any]) -> bool:
    return all(isinstance(item, str) and len(item.split()) < 2 for item in items)


def _records(value: Any, known: Collection[str]) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _records(item, known) if isinstance(item, dict) else [item]
    elif not isinstance(value, dict):
        yield value
    elif isinstance(value.get("qas"), list):  # a paragraph of SQuAD's own files
        yield from ({"context": value.get("context"), **qa} for qa in value["qas"] if isinstance(qa, dict))
    elif (key := next((key for key in _WRAPPERS if isinstance(value.get(key), list)), None)) and not any(
        column_key(name) in known for name in value
    ):
        yield from _records(value[key], known)
    else:
        yield value


def _as_row(record: Any, path: Path) -> dict[str, Any]:
    if isinstance(record, dict):
        return record
    if isinstance(record, str) or (isinstance(record, list) and _are_words(record)):
        return {"text": record}
    raise InputError(
        f"{path} holds {str(record)[:80]} where a text, a list of words or an object is needed.",
        'Give each row as an object that names its columns, such as {"text": "A film", "label": 1}.',
    )
