"""Reads Parquet, measuring it first: a few kilobytes can stand for terabytes."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.compute
import pyarrow.parquet

from sparsify.core.errors import InputError, first_line
from sparsify.core.guards import require_shallow
from sparsify.data.limits import MOST_BYTES, MOST_ROWS, MOST_VALUES, require_data_within

_BATCH_ROWS = 8192
_UNPACKED = "bytes when it is unpacked"
_OPEN_EVERY_CHUNK = """
import sys, pyarrow.parquet
metadata = pyarrow.parquet.read_metadata(sys.argv[1])
for group in map(metadata.row_group, range(metadata.num_row_groups)):
    for at in range(group.num_columns):
        group.column(at)
"""


def read_parquet(path: Path) -> list[dict[str, Any]]:
    try:
        rows = [row for batch in _measured_batches(path) for row in batch.to_pylist()]
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{path} is a damaged Parquet file ({first_line(error)}).", "Save it again.") from error
    require_shallow(rows, path)
    return rows


def _require_sound_footer(path: Path) -> None:
    """Arrow aborts the process on some damaged column chunks, so a child opens them first."""
    command = [sys.executable, "-P", "-c", _OPEN_EVERY_CHUNK, str(path)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise ValueError(last_line.rpartition("what():")[2] or "Arrow crashed on its footer")


def _measured_batches(path: Path) -> list[Any]:
    metadata = pyarrow.parquet.read_metadata(path)
    _require_sound_footer(path)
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
    with pyarrow.parquet.ParquetFile(path, read_dictionary=sorted(texts)) as file:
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
