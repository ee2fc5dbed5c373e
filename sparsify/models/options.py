"""The options that say which checkpoint is meant."""

from dataclasses import dataclass

from sparsify.core.options import Options, option, text

CONFIG_HELP = "The config JSON of a checkpoint file, if not beside it."


@dataclass(frozen=True, kw_only=True)
class CheckpointOptions(Options):
    revision: str | None = option(None, "A branch, tag or commit on the Hub.")
    config: str | None = option(None, CONFIG_HELP, "FILE", read=text, is_path=True)
