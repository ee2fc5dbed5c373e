"""Other pruning tools save a dense weight with its mask beside it. The model is their product."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sparsify.core.errors import InputError, name_some
from sparsify.core.progress import log
from sparsify.models.weights import WeightFile, Weights

if TYPE_CHECKING:
    from torch import Tensor

# The keys of a parameter's values and of its mask, after its module's name.
_PAIRS = (
    ("{}_orig", "{}_mask"),  # torch.nn.utils.prune
    ("parametrizations.{}.original", "parametrizations.{}.0.mask"),  # torch.ao.pruning
    ("{}", "_{}_mask"),  # NVIDIA ModelOpt
    ("{}", "__{}_mma_mask"),  # apex's ASP
    ("{}", "{}_mask"),
)
_UNMASKED = re.compile(r"\.(weight_orig|parametrizations\.weight\.original)$")


@dataclass(frozen=True, eq=False)
class MaskedWeight:
    """Stands for a file that holds the product under `key`."""

    key: str
    values: tuple[WeightFile, str]
    mask: tuple[WeightFile, str]

    @property
    def path(self) -> Path:
        return self.values[0].path

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {self.key: self.values[0].shapes[self.values[1]]}

    def array(self, _key: str) -> np.ndarray:
        values = self.values[0].array(self.values[1])
        return np.where(self._kept(), values, np.zeros((), values.dtype))

    @cached_property
    def tensors(self) -> dict[str, "Tensor"]:
        return self.copies()

    def copies(self) -> dict[str, "Tensor"]:
        import torch

        return {self.key: self.values[0].tensors[self.values[1]].masked_fill(torch.from_numpy(~self._kept()), 0)}

    def _kept(self) -> np.ndarray:
        mask = self.mask[0].array(self.mask[1])
        if mask.shape != self.shapes[self.key] or not ((mask == 0) | (mask == 1)).all():
            raise InputError(
                f"{self.mask[1]} is not a mask of ones and zeros in the shape of its weight.",
                "Apply it with the tool that made it, and save the model again.",
            )
        return mask != 0


def fold_masks(files: dict[str, WeightFile]) -> dict[str, Weights]:
    """By the keys of the plain model."""
    folded: dict[str, Weights] = dict(files)
    for key in files:
        for parameter, (values, mask) in ((name, pair) for name in ("weight", "bias") for pair in _PAIRS):
            module = key.removesuffix(mask.format(parameter))
            stored = module + values.format(parameter)
            if module.endswith(".") and stored in files and folded.get(stored) is files[stored]:
                del folded[stored]
                folded.pop(key, None)
                plain = module + parameter
                folded[plain] = MaskedWeight(plain, (files[stored], stored), (files[key], key))
    if unmasked := [key for key in folded if _UNMASKED.search(key)]:
        raise InputError(
            f"The checkpoint holds {name_some(unmasked)} without the mask or function that makes the weight from it.",
            "Fold those in before saving, with torch.ao's `squash_mask`, `prune.remove` or `remove_parametrizations`.",
        )
    if count := sum(isinstance(each, MaskedWeight) for each in folded.values()):
        log.info("The masks beside %d weights are applied to them.", count)
    return folded
