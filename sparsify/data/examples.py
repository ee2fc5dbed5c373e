"""From a file's rows to examples: a text, perhaps a second one, perhaps a label."""

import ast
import json
import math
import random
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from sparsify.core.digests import digest, digest_text
from sparsify.core.errors import InputError, name_some, suggestion
from sparsify.core.outputs import absolute
from sparsify.core.progress import log
from sparsify.data.delimited import column_key
from sparsify.data.pictures import files_under, list_pictures
from sparsify.data.records import WORD_LISTS
from sparsify.data.tables import Row, read_rows

BUILTIN = "builtin"
ARRAYS = ".npz"

_PAIRS = (
    ("question", "context"),
    ("text", "text_pair"),
    ("sentence1", "sentence2"),
    ("sentence_1", "sentence_2"),
    ("sentence_a", "sentence_b"),
    ("text1", "text2"),
    ("text_a", "text_b"),
    ("premise", "hypothesis"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("question", "passage"),
    ("query", "passage"),
    ("query", "document"),
)
# The closing quote is optional, or an open one would have the rest scanned again from each escaped quote.
_QUOTED = r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?"""
_LONGEST_LIST = 1_000_000  # characters; Python's parser takes hundreds of bytes for each
_TEXTS = ("text", "sentence", "content", "review", "document", *WORD_LISTS)
_TAGS = ("ner_tags", "tags")
_LABELS = ("answers", "label", "labels", "answer", "score", "similarity", "sentiment", "target", *_TAGS)


@dataclass(frozen=True)
class Columns:
    """Those that are None are found by their usual names."""

    text: str | None = None
    pair: str | None = None
    label: str | None = None


@dataclass(frozen=True)
class Example:
    row: int  # from 1, not counting a header
    text: str | tuple[str, ...]  # a tuple is a list of words
    pair: str | None
    label: Any
    cut_from: int | None = None  # the row of the passage, where this is a piece of one
    picture: Path | None = None  # then `text` is its name

    @property
    def place(self) -> str:
        """For a message."""
        return f"The picture {self.text}" if self.picture else f"Row {self.row}"


def data_path(data: str | Path) -> Path:
    return Path(__file__).with_name("builtin.jsonl") if data == BUILTIN else absolute(data)


def data_digest(data: str | Path) -> str | None:
    if not (path := data_path(data)).is_dir():
        return digest([path])
    files = files_under(path)
    return digest_text(repr([digest(files), *(str(file.relative_to(path)) for file in files)]))


def read_examples(data: str | Path, columns: Columns) -> list[Example]:
    path = data_path(data)
    if path.is_dir():
        return [_picture(row, each, path) for row, each in enumerate(list_pictures(path), 1)]
    if path.suffix.lower() == ARRAYS:
        raise InputError(f"{path} holds arrays, which only `prune` of an ONNX file takes.", "Give texts or pictures.")
    given = [column_key(name) for name in astuple(columns) if name is not None]
    known = {*given, *_TEXTS, *_LABELS, *(name for pair in _PAIRS for name in pair)}
    key_of = cache(column_key)  # so that rows share their keys, however long
    rows = [_by_key(row, key_of, path) for row in read_rows(path, known)]
    rows = [row for row in rows if not all(map(is_blank, row.values()))]
    if not rows:
        raise InputError(f"The data file {path} is empty.", "Give a file with one text on each line or row.")
    text, pair, label = astuple(_find_columns(path, rows, columns))
    examples, incomplete = [], []
    for number, row in enumerate(rows, 1):
        if is_blank(row.get(text)) or (pair and is_blank(row.get(pair))):
            incomplete.append(str(number))
            continue
        first = parse_list(row[text]) if text in WORD_LISTS else row[text]
        words = tuple(_text(word, text, number, path) for word in first) if isinstance(first, list) else None
        second = pair and _text(row[pair], pair, number, path)
        answer = None if is_blank(row.get(label)) and row.get(label) != [] else row[label]
        examples.append(Example(number, words or _text(first, text, number, path), second, answer))
    if not examples:
        raise InputError(f"The column {text!r} of {path} is empty.", "Name the right one with --text-column.")
    if len({isinstance(example.text, tuple) for example in examples}) > 1:
        raise InputError(f"The column {text!r} of {path} mixes texts and lists of words.", "Use one or the other.")
    if incomplete:
        log.warning("Rows of %s that lack a text are left out: %s.", path.name, name_some(incomplete))
    return examples


def _picture(row: int, path: Path, folder: Path) -> Example:
    label = None if path.parent == folder else path.parent.name
    return Example(row, str(path.relative_to(folder)), None, label, picture=path)


def as_single_texts(examples: Sequence[Example]) -> list[Example]:
    """The built-in questions and passages, for a model that takes one text: each question, passage and sentence."""
    texts = {
        text: example.row
        for example in examples
        for text in (example.text, str(example.pair), *re.split(r"(?<=[a-z]{3}[.!?]) ", str(example.pair)))
    }
    return [Example(row, text, None, None, passage) for row, (text, passage) in enumerate(texts.items(), 1)]


def draw(examples: Sequence[Example], count: int | None, seed: int = 0) -> list[Example]:
    """Up to `count` of them, or all, in a random order."""
    return random.Random(seed).sample(examples, min(len(examples), count or len(examples)))


def is_blank(value: Any) -> bool:
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or value == [] or (isinstance(value, str) and not value.strip())


def parse_list(value: Any) -> Any:
    """A CSV cell holds a list as JSON, as Python or NumPy print it, or as words between spaces."""
    if not isinstance(value, str):
        return value
    if len(value) > _LONGEST_LIST:
        raise InputError(f"A list in the data is longer than the limit of {_LONGEST_LIST:,} characters.", "Split it.")
    if not value.lstrip().startswith(("[", "{")):
        return value.split()
    for parse in (json.loads, _python_literal):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(value)
    return value.split()


def _python_literal(text: str) -> Any:
    """NumPy prints a list without commas, and inside a dict as `array([...], dtype=...)`."""
    text = re.sub(
        rf"({_QUOTED})|array\((?=\[)|(?<=\])(?:,\s*dtype=[^)]{{1,40}})?\)", lambda match: match[1] or "", text
    )
    text = re.sub(rf"({_QUOTED}|[0-9.]+)(\s++(?=['\"0-9-]))?", lambda m: m[1] + "," * bool(m[2]), text.strip())
    with warnings.catch_warnings(action="ignore"):  # Python's parser comments on what is not Python
        return ast.literal_eval(text)


def _has_words(value: Any) -> bool:
    """A column of such a name can also hold a count, or a tokenizer's ids."""
    items = parse_list(value)
    return isinstance(items, list) and any(isinstance(item, str) and re.search(r"[^\W\d]", item) for item in items)


def _tags_each_word(row: Row, words: str, label: str) -> bool:
    lists = parse_list(row.get(words)), parse_list(row.get(label))
    return all(isinstance(each, list) for each in lists) and len(lists[0]) == len(lists[1]) > 1


def _by_key(row: Row, key_of: Callable[[str], str], path: Path) -> Row:
    keyed = {key_of(name): value for name, value in row.items()}
    if len(keyed) < len(row) and len(keyed.keys() - {""}) < sum(bool(key_of(name)) for name in row):
        raise InputError(f"{path} repeats a name among {name_some(row, 20)}.", "Give each column its own name.")
    return keyed


def _text(value: Any, column: str, row: int, path: Path) -> str:
    if isinstance(value, dict | list | bytes):
        raise InputError(
            f"In row {row} of {path}, {column!r} holds a {type(value).__name__}, not a text.",
            "Name the right column with --text-column or --pair-column.",
        )
    # JSON can spell half of a surrogate pair, which no tokenizer takes.
    return str(value).encode("utf-8", "replace").decode().strip()


def _find_columns(path: Path, rows: list[Row], given: Columns) -> Columns:
    present = list(dict.fromkeys(key for row in rows for key in row))
    listing = f"Its columns are: {name_some(present, 20)}."
    text, pair, label = keys = [None if name is None else column_key(name) for name in astuple(given)]
    for name in keys:
        if name is not None and name not in present:
            raise InputError(f"{path} has no column {name!r}.", suggestion(name, present) + listing)
    labels = [label] if label else [name for name in _LABELS if name in present and name != text]
    words = [name for name in WORD_LISTS if name in present and any(_has_words(row.get(name)) for row in rows)]
    # Words win over the text that they were split from only where each has its tag.
    for name, tags in product([text] if text else words, sorted(labels, key=lambda name: name not in _TAGS)):
        if name in words and any(_tags_each_word(row, name, tags) for row in rows[:100]):
            return Columns(name, pair, tags)
    if text is None:
        usual = [names for names in _PAIRS if set(names) <= set(present) and pair in (None, names[1])]
        alone = [name for name in _TEXTS if name in (words if name in WORD_LISTS else present) and name != pair]
        if usual:
            text, pair = usual[0]
        elif alone or (len(named := [name for name in present if name]) == 1 and not labels):
            text = (alone or named)[0]
        else:
            fix = f"Add a header if it has none, or use --text-column. {listing}"
            raise InputError(f"{path} has no column with a usual name for text.", fix)
    return Columns(text, pair, next(iter(labels), None))
