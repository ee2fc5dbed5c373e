"""From an .npz file of named inputs to batches for any graph."""

import math
import zipfile
import zlib
from pathlib import Path

import numpy as np
import onnx_graphsurgeon as gs

from sparsify.core.errors import InputError, first_line, name_some
from sparsify.core.guards import MIB
from sparsify.data.limits import require_data_within
from sparsify.graph.analysis.inputs import input_dims, input_roles
from sparsify.graph.probe import ProbeBatch
from sparsify.graph.types import dtype_of

_MOST_BYTES = 4096 * MIB
_FEWEST_SAMPLES = 128  # by default
_MOST_VALUES = 4_000_000
_SAVE_THEM = "Write it with numpy.savez(path, NAME=array, ...), with the samples along each array's first axis."


def array_batches(
    graph: gs.Graph, path: Path, samples: int | None, tokens: int, batch_tokens: int, seed: int
) -> tuple[list[ProbeBatch], int, int]:
    """With the number of samples taken, and of their tokens. Without `samples`, about `tokens` are taken."""
    arrays, dims = _read(path, graph), input_dims(graph)
    count = max(len(array) if array.ndim else 0 for array in arrays.values())
    # An input that has just its fixed shape, such as a scalar or a table, goes whole into every batch.
    by_sample = [name for name, array in arrays.items() if array.shape[:1] == (count,)]
    for name, array in arrays.items():
        _require_shape(name, array, dims[name], name in by_sample, path)
    if not count:
        raise InputError(f"{path} holds no samples.", _SAVE_THEM)
    first = arrays[by_sample[0]]
    width, values = _tokens_in(first), sum(arrays[name][0].size for name in by_sample)
    wanted = samples or max(_FEWEST_SAMPLES, min(tokens // width, _MOST_VALUES // max(values, 1)))
    rows = np.random.default_rng(seed).permutation(count)[:wanted]
    fixed = next(iter(dims[by_sample[0]]), None)
    step = fixed or max(1, min(batch_tokens // width, _MOST_VALUES // 8 // max(values, 1)))
    mask = next((name for name, each in input_roles(graph).items() if each.role == "attention_mask"), None)
    batches = []
    for start in range(0, len(rows), step):
        part = np.resize(rows[start : start + step], fixed) if fixed else rows[start : start + step]
        feeds = arrays | {name: arrays[name][part] for name in by_sample}
        real = feeds[mask] != 0 if mask and feeds[mask].ndim == 2 else None
        batches.append(ProbeBatch(feeds, tokens=real, is_data=True))
    return batches, len(rows), len(rows) * width


def _tokens_in(array: np.ndarray) -> int:
    """Of each sample, by the usual layouts: a picture's patches, a row of ids, or vectors along the last axis."""
    if array.ndim == 4:
        return math.ceil(array.shape[2] * array.shape[3] / 256) or 1
    return math.prod(array.shape[1:] if array.dtype.kind in "iub" else array.shape[1:-1]) or 1


def _read(path: Path, graph: gs.Graph) -> dict[str, np.ndarray]:
    if not path.is_file():
        raise InputError(f"The data file {path} does not exist.", _SAVE_THEM)
    names = [each.name for each in graph.inputs]
    try:
        with zipfile.ZipFile(path) as archive:
            require_data_within(path, sum(each.file_size for each in archive.infolist()), _MOST_BYTES, "bytes")
        with np.load(path) as stored:
            keys = {names[0]: stored.files[0]} if len(names) == len(stored.files) == 1 else {x: x for x in names}
            if missing := [name for name, key in keys.items() if key not in stored]:
                cause = f"{path} lacks the graph's inputs {name_some(missing)}. It holds {name_some(stored.files)}."
                raise InputError(cause, _SAVE_THEM)
            return {x.name: _converted(stored[keys[x.name]], x, path) for x in graph.inputs}
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
        raise InputError(f"{path} is not an .npz file of numbers ({first_line(error)}).", _SAVE_THEM) from error


def _converted(array: np.ndarray, tensor: gs.Variable, path: Path) -> np.ndarray:
    dtype = dtype_of(tensor) or array.dtype
    if array.dtype.kind not in "fiub" or (array.dtype.kind == "f" and dtype.kind in "iub"):
        raise InputError(f"In {path}, {tensor.name} is {array.dtype}.", f"The graph takes {dtype}.")
    with np.errstate(over="ignore"):
        converted = array.astype(dtype, copy=False)
    if not np.isfinite(converted).all():
        raise InputError(f"In {path}, {tensor.name} holds NaN, or values past {dtype}.", "Remove those samples.")
    return converted


def _require_shape(name: str, array: np.ndarray, dims: list[int | None], by_sample: bool, path: Path) -> None:
    wanted = [None, *dims[1:]] if by_sample else dims
    fits = array.ndim == len(wanted) and all(x in (None, size) for x, size in zip(wanted, array.shape, strict=False))
    if dims and not (fits and (by_sample or dims[0])):
        shape = "x".join(str(dim or "N") for dim in dims)
        cause = f"In {path}, {name} has the shape {array.shape}, and the graph takes {shape}."
        raise InputError(cause, "Give each input as many samples as the others, along its first axis.")
