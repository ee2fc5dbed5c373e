"""The options of `check`."""

from dataclasses import dataclass

from sparsify.core.selection import LayerOptions
from sparsify.models.options import CheckpointOptions


@dataclass(frozen=True, kw_only=True)
class CheckOptions(LayerOptions, CheckpointOptions):
    pass
