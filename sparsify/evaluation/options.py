"""The options of `eval`."""

from dataclasses import dataclass

from sparsify.core.errors import InputError
from sparsify.core.options import option, text
from sparsify.data.examples import Columns
from sparsify.data.options import TextOptions
from sparsify.models.options import CONFIG_HELP, DeviceOptions


def _points(name: str, value: float) -> float:
    if not value >= 0:
        raise InputError(f"{name} {value} cannot be judged.", "Give points from 0 up.")
    return value


@dataclass(frozen=True, kw_only=True)
class EvalOptions(DeviceOptions, TextOptions):
    label_column: str | None = option(None, "The column of labels. Default: by its usual names.", "NAME")
    config: str | None = option(None, CONFIG_HELP, "FILE", read=text, is_path=True)
    max_drop: float | None = option(
        None, "Fail if the score is further below the baseline's.", "POINTS", read=_points, shapes_output=False
    )

    @property
    def columns(self) -> Columns:
        return Columns(self.text_column, self.pair_column, self.label_column)
