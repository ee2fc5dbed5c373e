"""How much a data file may hold. It is read whole, and each row and value costs far more memory than its bytes."""

from pathlib import Path

from sparsify.core.errors import InputError
from sparsify.core.guards import MIB

MOST_BYTES = 512 * MIB
MOST_ROWS = 2_000_000
MOST_VALUES = 30_000_000
TAKE_A_SAMPLE = "Give a sample of it: a few thousand rows are enough."


def require_data_within(path: Path, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{path} holds more than the limit of {limit:,} {what}.", TAKE_A_SAMPLE)
