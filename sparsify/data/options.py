"""The options of every command that reads texts."""

from dataclasses import dataclass
from typing import Any

from sparsify.core.options import Options, option, positive, text
from sparsify.data.examples import Columns, Example, read_examples

FORMATS = "Text, CSV, TSV, JSON, JSON Lines or Parquet; a folder of pictures; or `builtin`."


@dataclass(frozen=True, kw_only=True)
class TextOptions(Options):
    HEADING = "Data"

    data: str | None = option(None, FORMATS, "FILE", read=text, is_path=True)
    text_column: str | None = option(None, "The column of texts. Default: by its usual names.", "NAME")
    pair_column: str | None = option(None, "The column of second texts. Default: by its usual names.", "NAME")
    tokenizer: str | None = option(None, "If there is none beside the model.", "MODEL", read=text)
    samples: int | None = option(None, "Use this many rows, drawn at random.", "N", read=positive)
    max_length: int | None = option(None, "Cut longer texts.", "TOKENS")

    @property
    def columns(self) -> Columns:
        return Columns(self.text_column, self.pair_column)

    def read_examples(self) -> list[Example]:
        return [] if self.data is None else read_examples(self.data, self.columns)

    def for_manifest(self) -> dict[str, Any]:
        return super().for_manifest() | {"columns": self.columns}
