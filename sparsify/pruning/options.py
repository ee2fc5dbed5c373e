"""The options of `prune`."""

from dataclasses import dataclass

from sparsify.core.errors import InputError
from sparsify.core.options import flag, one_of, option, positive, whole_number
from sparsify.core.selection import LayerOptions
from sparsify.data.options import TextOptions
from sparsify.models.options import CheckpointOptions, DeviceOptions
from sparsify.pruning.methods import METHOD_NAMES, Method, load_method

DEFAULT_STEPS = 150


@dataclass(frozen=True, kw_only=True)
class PruneOptions(DeviceOptions, LayerOptions, TextOptions, CheckpointOptions):
    method: str | None = option(
        None,
        f"One of {', '.join(METHOD_NAMES)}. Default: best with data, else asp.",
        read=one_of("method", METHOD_NAMES),
    )
    permute: bool = option(False, "Reorder channels so that 2:4 keeps more.")
    sensitivity: bool = option(False, "List the layers, most sensitive first.")
    keep_dense: int = option(0, "Leave this many of the most sensitive layers dense.", "N", read=whole_number)
    recover: bool = option(False, "Then train towards the dense model, without labels.")
    recover_steps: int | None = option(
        None, f"A budget of steps for recovery. Default: {DEFAULT_STEPS}, if no time is given.", "N", read=positive
    )
    recover_minutes: float | None = option(None, "A budget of time for recovery.", "M", read=positive)
    seed: int = option(0, "Of every random choice.", "N", read=whole_number)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method is None:
            object.__setattr__(self, "method", default_method(self.data))
        if (self.recover_steps or self.recover_minutes) and not self.recover:
            raise InputError("A recovery budget is given without --recover.", "Add --recover.")
        if self.data is None and (reader := self._first_to_need_text()):
            raise InputError(
                f"{reader} needs text or pictures.",
                "Pass --data FILE or FOLDER, or --data builtin for general English.",
            )

    @property
    def solver(self) -> Method:
        return load_method(str(self.method))

    @property
    def reads_data(self) -> bool:
        return self.solver.needs_data or self.recover or self.ranks_layers

    @property
    def ranks_layers(self) -> bool:
        return self.sensitivity or self.keep_dense > 0

    @property
    def step_budget(self) -> int | None:
        return self.recover_steps or (None if self.recover_minutes else DEFAULT_STEPS)

    def _first_to_need_text(self) -> str | None:
        for name in ("recover", "sensitivity", "keep_dense"):
            if getattr(self, name):
                return flag(name)
        if self.solver.needs_data:
            return f"--method {self.method}"
        if self.text_column or self.pair_column or self.samples or self.max_length:
            return "An option for reading data"
        return None


def default_method(data: str | None) -> str:
    return "asp" if data is None else "best"
