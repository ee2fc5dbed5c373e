"""Small files that stand for huge ones, and damaged ones."""

import gzip
import json

import pyarrow
import pyarrow.parquet
import pytest

from sparsify import InputError
from sparsify.data.examples import Columns, read_examples
from sparsify.data.limits import MOST_BYTES, MOST_ROWS
from tests.support.faults import LFS_POINTER, spare_memory


def too_large(path):
    with path.open("wb") as file:
        file.truncate(MOST_BYTES + 1)


def parquet_of(column):
    def write(path):
        pyarrow.parquet.write_table(pyarrow.table({"text": column()}), path, compression="zstd", store_schema=False)

    return write


def one_text_many_times():
    return pyarrow.DictionaryArray.from_arrays(pyarrow.array([0] * 50_000), ["a" * 1_000_000])


def text_of(content):
    return lambda path: path.write_text(content())


BOMBS = {
    "larger than the limit of 512 MiB": too_large,
    "2,000,000 lines": text_of(lambda: "a\n" * (MOST_ROWS + 1)),
    "30,000,000 separators": text_of(lambda: "[" + "[]," * 16_000_000),
    "nested more than 64": text_of(lambda: '{"a":' * 70 + "1" + "}" * 70),
    "levels deep": text_of(lambda: "[" * 1_000_000),
    "each question's context": text_of(lambda: json.dumps({"context": "a" * 10**6, "qas": [{"question": "q"}] * 9999})),
    "A list in the data is longer": text_of(lambda: f"tokens\n{'[' * 2_000_000}\n"),
    "2,000,000 rows": parquet_of(lambda: pyarrow.nulls(MOST_ROWS + 1)),
    "when it is unpacked": parquet_of(one_text_many_times),
    "Git LFS pointer": text_of(lambda: LFS_POINTER),
    "web page": text_of(lambda: "<!DOCTYPE html>\n<html>Sign in</html>"),
}


def test_a_gzip_file_is_unpacked_no_further_than_the_limit(tmp_path):
    (tmp_path / "data").write_bytes(gzip.compress(b"a" * (1 << 20)) * 4000)
    with spare_memory(2 * MOST_BYTES >> 20), pytest.raises(InputError, match=f"{MOST_BYTES:,} bytes"):
        read_examples(tmp_path / "data", Columns())


@pytest.mark.parametrize("cause", BOMBS)
def test_a_file_past_a_limit_is_refused_in_little_memory(tmp_path, cause):
    BOMBS[cause](tmp_path / "data")
    with spare_memory(), pytest.raises(InputError, match=cause):
        read_examples(tmp_path / "data", Columns())


def test_rows_share_a_long_column_name(tmp_path):
    (tmp_path / "data").write_text(f"text,{'N' * 90_000}\n" + "a,b\n" * 20_000)
    with spare_memory():
        assert len(read_examples(tmp_path / "data", Columns())) == 20_000
