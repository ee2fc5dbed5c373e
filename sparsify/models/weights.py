"""Reads weight files. Safetensors need no torch; pickles are read with `weights_only`, so run no code."""

import pickle
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import ml_dtypes
import numpy as np
from safetensors import SafetensorError, safe_open

from sparsify.core.errors import InputError, first_line
from sparsify.models.foreign import unwrapped, usual_key

if TYPE_CHECKING:
    import torch

_FETCH_AGAIN = "Download or save the checkpoint again."


class SafetensorsFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._file = safe_open(path, framework="np")
        except SafetensorError as error:
            raise InputError(f"{path} is truncated or damaged ({first_line(error)}).", _FETCH_AGAIN) from error
        self.shapes = {key: tuple(self._file.get_slice(key).get_shape()) for key in self._file.offset_keys()}
        self.stored_keys = list(self.shapes)

    def array(self, key: str) -> np.ndarray:
        return self._file.get_tensor(key)

    @cached_property
    def tensors(self) -> dict[str, "torch.Tensor"]:
        return self.copies()

    def copies(self) -> dict[str, "torch.Tensor"]:
        """Mapped copy-on-write: changing one changes neither the file nor another copy."""
        from safetensors.torch import load_file

        return load_file(self.path)


class PickleFile:
    def __init__(self, path: Path) -> None:
        import torch

        self.path = path
        try:
            content = torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise InputError(
                f"{path} is damaged, or holds more than tensors; unpickling it could run code.",
                "If you trust it, load it yourself and write it with save_pretrained.",
            ) from error
        except Exception as error:  # a cut pickle fails in many ways
            raise InputError(f"{path} is truncated or damaged ({first_line(error)}).", _FETCH_AGAIN) from error
        state = unwrapped(content)
        if not isinstance(state, dict) or not all(isinstance(k, str) and torch.is_tensor(v) for k, v in state.items()):
            raise InputError(f"{path} is not a plain state dict.", "Write the model with save_pretrained.")
        self.stored_keys = list(state)
        self.tensors: dict[str, torch.Tensor] = {usual_key(key): tensor for key, tensor in state.items()}
        if len(self.tensors) < len(state):
            raise InputError(f"{path} holds some weights twice, under two names.", "Save one model in it.")
        self.shapes = {key: tuple(tensor.shape) for key, tensor in self.tensors.items()}

    def copies(self) -> dict[str, "torch.Tensor"]:
        return {key: tensor.detach().clone() for key, tensor in self.tensors.items()}

    def array(self, key: str) -> np.ndarray:
        import torch

        tensor = self.tensors[key].detach()
        if tensor.dtype == torch.bfloat16:
            return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
        return tensor.numpy()


WeightFile = SafetensorsFile | PickleFile


def open_weight_file(path: Path) -> WeightFile:
    if not path.is_file():
        raise InputError(f"The checkpoint's shard {path} is missing.", _FETCH_AGAIN)
    with path.open("rb") as file:
        if file.read(24).startswith(b"version https://git-lfs"):
            raise InputError(f"{path} is a Git LFS pointer, not the weights.", "Run `git lfs pull` there.")
    if path.suffix == ".safetensors":
        return SafetensorsFile(path)
    if path.suffix in (".bin", ".pt", ".pth"):
        return PickleFile(path)
    raise InputError(f"{path} is not a checkpoint.", "Give a model folder, or a .safetensors, .bin or .pt file.")
