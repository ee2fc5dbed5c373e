"""The files of a model folder."""

import json
from pathlib import Path
from typing import Any

from sparsify.core.errors import InputError, first_line
from sparsify.core.manifest import MANIFEST_NAME

# In order of preference: safetensors hold no code.
WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
SIDE_PATTERNS = ("*.json", "*.txt", "*.model", "*.codes", "*.jinja", "*.py", "LICENSE*", "NOTICE*")
_TOKENIZER_FILES = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")
_NOT_CARRIED = (MANIFEST_NAME, "*.index.json", "trainer_state.json", "*_results.json", "*.sparsify.json")


def read_json(path: Path, expected: type = dict) -> Any:
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid JSON ({first_line(error)}).", "Mend it, or download the model again."
        ) from error
    if not isinstance(content, expected):
        raise InputError(f"{path} does not hold a JSON {expected.__name__}.", "Download the model again.")
    return content


def has_tokenizer(folder: Path) -> bool:
    return bool(tokenizer_files(folder))


def tokenizer_files(folder: Path) -> list[Path]:
    return sorted(path for pattern in _TOKENIZER_FILES for path in folder.glob(pattern))


def inside(folder: Path, name: object, named_by: Path) -> Path:
    """The path that a model's own file names, which must not leave the model's folder."""
    if not isinstance(name, str) or Path(name).is_absolute() or ".." in Path(name).parts:
        raise InputError(
            f"{named_by} names {name!r}, which is outside the model's folder.",
            "Use a path inside the folder.",
        )
    return folder / name


def shards(index: Path) -> list[Path]:
    weight_map = read_json(index).get("weight_map")
    if not isinstance(weight_map, dict) or not weight_map:
        raise InputError(f"{index} has no weight_map.", "Download the model again.")
    return sorted({inside(index.parent, name, index) for name in weight_map.values()})


def module_folders(folder: Path) -> list[Path]:
    """The folders of a sentence-transformers model's pooling and projection modules."""
    listing = folder / "modules.json"
    modules = read_json(listing, list) if listing.is_file() else []
    paths = [inside(folder, module.get("path", ""), listing) for module in modules if isinstance(module, dict)]
    return [path for path in paths if path != folder]


def side_files(folder: Path) -> list[Path]:
    """What a pruned copy keeps unchanged: the config, the tokenizer and sentence-transformers' files."""
    found = {path for pattern in SIDE_PATTERNS for path in folder.glob(pattern)}
    found = {path for path in found if not any(path.match(pattern) for pattern in _NOT_CARRIED)}
    found |= {path for module in module_folders(folder) for path in module.rglob("*")}
    return sorted(path for path in found if path.is_file())
