"""The options of `export`."""

from dataclasses import dataclass

from sparsify.core.options import option
from sparsify.models.options import CheckpointOptions
from sparsify.rewriting.options import GraphOptions


@dataclass(frozen=True, kw_only=True)
class ExportOptions(GraphOptions, CheckpointOptions):
    argmax: bool = option(False, "Add the output `predictions`.")
