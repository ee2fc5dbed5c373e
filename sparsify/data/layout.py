"""How a task wants its texts made into sequences."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class TextLayout:
    # Two texts make one sequence, or one each, or one for each window of a long second text.
    pairs: Literal["joined", "apart", "windows"] = "joined"
    usual_length: int | None = None  # without --max-length, where it is less than the model's positions
    masked_share: float = 0.0  # of the tokens
