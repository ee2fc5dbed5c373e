"""Reads Parquet, measuring it first: a few kilobytes can stand for terabytes."""

import json
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.compute
import pyarrow.parquet

from sparsify.core.errors import InputError, first_line
from sparsify.core.guards import require_shallow
from sparsify.data.class_label import ClassLabel
from sparsify.data.delimited import column_key
from sparsify.data.limits import MOST_BYTES, MOST_ROWS, MOST_VALUES, require_data_within

_BATCH_ROWS = 8192
_UNPACKED = "bytes when it is unpacked"
_OPEN_EVERY_CHUNK = """
import sys, pyarrow.parquet
metadata = pyarrow.parquet.read_metadata(pyarrow.BufferReader(sys.stdin.buffer.read()))
for group in map(metadata.row_group, range(metadata.num_row_groups)):
    for at in range(group.num_columns):
        group.column(at)
"""


def read_parquet(content: bytes, path: Path, known: Collection[str]) -> list[dict[str, Any]]:
    try:
        rows = [row for batch in _measured_batches(content, path) for row in _rows(batch, known)]
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{path} is a damaged Parquet file ({first_line(error)}).", "Save it again.") from error
    require_shallow(rows, path)
    return rows


def _rows(batch: Any, known: Collection[str]) -> list[dict[str, Any]]:
    """A column that cannot be wanted is only named: Python lacks some of Arrow's types, such as nanoseconds."""
    columns = {}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        is_wanted = column_key(name) in known or batch.num_columns == 1
        columns[name] = _named(column.to_pylist(), _classes(batch.schema, name)) if is_wanted else [...] * len(column)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _classes(schema: Any, column: str) -> dict[int, ClassLabel]:
    """Those that the datasets library stores for a column of indices, or of lists of them."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):  # most files have none
        feature = json.loads(schema.metadata[b"huggingface"])["info"]["features"][column]
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        return {index: ClassLabel(index, str(name)) for index, name in enumerate(feature["names"])}
    return {}


def _named(value: Any, classes: dict[int, ClassLabel]) -> Any:
    if classes and isinstance(value, list):
        return [_named(each, classes) for each in value]
    return classes.get(value, value) if isinstance(value, int) else value


def _require_sound_footer(content: bytes) -> None:
    """Arrow aborts the process on some damaged column chunks, so a child opens them first."""
    done = subprocess.run([sys.executable, "-P", "-c", _OPEN_EVERY_CHUNK], input=content, capture_output=True)
    if done.returncode:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ValueError(last_line.rpartition("what():")[2] or "Arrow crashed on its footer")


def _measured_batches(content: bytes, path: Path) -> list[Any]:
    metadata = pyarrow.parquet.read_metadata(pyarrow.BufferReader(content))
    _require_sound_footer(content)
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    chunks = [(group.column(at), metadata.schema.column(at)) for group in groups for at in range(group.num_columns)]
    require_data_within(path, sum(group.num_rows for group in groups), MOST_ROWS, "rows")
    require_data_within(path, sum(chunk.num_values for chunk, _ in chunks), MOST_VALUES, "values")
    declared = sum(max(chunk.total_uncompressed_size, chunk.num_values * column.length) for chunk, column in chunks)
    require_data_within(path, declared, MOST_BYTES, _UNPACKED)

    # A repeated text is stored once. Read as a dictionary, it stays so until it has been counted.
    deltas = [chunk for chunk, _ in chunks if any(name.endswith("BYTE_ARRAY") for name in chunk.encodings)]
    texts = {column.path for _, column in chunks} - {chunk.path_in_schema for chunk in deltas}
    # Arrow has no dictionaries for the delta encodings. There, each row can be as large as its whole chunk.
    rows = min([_BATCH_ROWS, *(1 + MOST_BYTES // max(1, chunk.total_uncompressed_size) // 8 for chunk in deltas)])
    batches, size = [], 0
    with pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content), read_dictionary=sorted(texts)) as file:
        for batch in file.iter_batches(rows, use_threads=False):
            batch.validate(full=True)
            size += sum(map(_unpacked_size, batch.columns))
            require_data_within(path, size, MOST_BYTES, _UNPACKED)
            batches.append(batch)
    return batches


def _unpacked_size(array: Any) -> int:
    if isinstance(array, pyarrow.DictionaryArray) and array.type.value_type in (pyarrow.string(), pyarrow.binary()):
        return pyarrow.compute.binary_length(array.dictionary).take(array.indices).sum().as_py() or 0
    if isinstance(array, pyarrow.ExtensionArray):
        return _unpacked_size(array.storage)
    if isinstance(array, pyarrow.StructArray):
        return sum(map(_unpacked_size, array.flatten()))
    return _unpacked_size(array.values) if pyarrow.types.is_nested(array.type) else array.nbytes
