"""Reads weight files. Safetensors need no torch; pickles are read with `weights_only`, so run no code."""

import pickle
import zipfile
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import ml_dtypes
import numpy as np
from safetensors import SafetensorError, safe_open

from sparsify.core.errors import InputError, first_line
from sparsify.core.guards import MIB, refuse_lfs_pointer
from sparsify.models.foreign import unwrapped, usual_key

if TYPE_CHECKING:
    import torch

_FETCH_AGAIN = "Download or save the checkpoint again."
_USUAL_TYPES = "Save the model in fp32, fp16 or bf16."
_LOAD_IT_YOURSELF = "If you trust it, load it yourself and write it with save_pretrained."
_MOST_GROWTH = 4  # times the file's size; tied weights are stored once, and torch compresses nothing


class Weights(Protocol):
    """A file of tensors, or what stands for one."""

    @property
    def path(self) -> Path: ...

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]: ...

    @property
    def tensors(self) -> dict[str, "torch.Tensor"]: ...

    def array(self, key: str) -> np.ndarray: ...

    def copies(self) -> dict[str, "torch.Tensor"]: ...


class SafetensorsFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._file = safe_open(path, framework="np")
        except SafetensorError as error:
            raise _damaged(path, error) from error
        self.shapes = {key: tuple(self._file.get_slice(key).get_shape()) for key in self._file.offset_keys()}
        self.stored_keys = list(self.shapes)

    def array(self, key: str) -> np.ndarray:
        try:
            return self._file.get_tensor(key)
        except (SafetensorError, TypeError, AttributeError, ValueError) as error:  # NumPy lacks some of its types
            raise InputError(f"Cannot read {key} in {self.path} ({first_line(error)}).", _USUAL_TYPES) from error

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
        _require_proportion(path, _unzipped_size(path))
        try:
            content = torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise InputError(
                f"{path} is damaged, or holds more than tensors; unpickling it could run code.",
                _LOAD_IT_YOURSELF,
            ) from error
        except Exception as error:  # a cut pickle fails in many ways
            raise _damaged(path, error) from error
        state = unwrapped(content)
        if not isinstance(state, dict) or not all(isinstance(k, str) and torch.is_tensor(v) for k, v in state.items()):
            raise InputError(f"{path} is not a plain state dict.", "Write the model with save_pretrained.")
        if any(tensor.layout != torch.strided or tensor.is_meta or tensor.is_quantized for tensor in state.values()):
            raise InputError(f"{path} holds sparse, quantised or meta tensors.", "Save the model with dense weights.")
        _require_proportion(path, sum(tensor.nbytes for tensor in state.values()))
        self.stored_keys = list(state)
        self.tensors: dict[str, torch.Tensor] = {usual_key(key): tensor for key, tensor in state.items()}
        if len(self.tensors) < len(state):
            raise InputError(f"{path} holds some weights twice, under two names.", "Save one model in it.")
        self.shapes = {key: tuple(tensor.shape) for key, tensor in self.tensors.items()}

    def copies(self) -> dict[str, "torch.Tensor"]:
        return {key: tensor.detach().clone() for key, tensor in self.tensors.items()}

    def array(self, key: str) -> np.ndarray:
        return as_array(self.tensors[key])


def as_array(tensor: "torch.Tensor") -> np.ndarray:
    import torch

    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.detach().numpy()


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} is truncated or damaged ({first_line(error)}).", _FETCH_AGAIN)


def _unzipped_size(path: Path) -> int:
    with path.open("rb") as file:
        if file.read(4) != b"PK\x03\x04":  # as torch tells its archives from its early format
            return 0
    try:
        with zipfile.ZipFile(path) as archive:
            return sum(entry.file_size for entry in archive.infolist())
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise _damaged(path, error) from error


def _require_proportion(path: Path, size: int) -> None:
    if size > _MOST_GROWTH * path.stat().st_size + 64 * MIB:
        raise InputError(
            f"{path} unpacks to {size:,} bytes, past the limit of {_MOST_GROWTH} times its size.",
            _LOAD_IT_YOURSELF,
        )


WeightFile = SafetensorsFile | PickleFile


def open_weight_file(path: Path) -> WeightFile:
    if not path.is_file():
        raise InputError(f"The checkpoint's shard {path} is missing.", _FETCH_AGAIN)
    refuse_lfs_pointer(path)
    if path.suffix == ".safetensors":
        return SafetensorsFile(path)
    if path.suffix in (".bin", ".pt", ".pth"):
        return PickleFile(path)
    raise InputError(f"{path} is not a checkpoint.", "Give a model folder, or a .safetensors, .bin or .pt file.")
