"""The files of a model folder."""

import json
import re
from pathlib import Path
from typing import Any

from sparsify.core.errors import InputError, first_line
from sparsify.core.guards import MIB, inside, require_no_link_out, require_readable, require_shallow, too_deep
from sparsify.core.manifest import MANIFEST_NAME

# In order of preference: safetensors hold no code.
WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
ADAPTER_CONFIG, ADAPTER_FILES = "adapter_config.json", ("adapter_model.safetensors", "adapter_model.bin")
PROCESSOR_FILE = "preprocessor_config.json"
SIDE_PATTERNS = ("*.json", "*.txt", "*.model", "*.codes", "*.jinja", "*.py", "LICENSE*", "NOTICE*")
_TOKENIZER_FILES = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")
# What transformers and sentence-transformers read beside the weights, and the model's licence.
_OWN_PATTERNS = (
    *("config.json", "generation_config.json", PROCESSOR_FILE, "chat_template.jinja"),
    *("tokenizer.*json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt", "bpe.codes", "tokenizer.model", "*piece*.model", "spm*.model"),
    *("modules.json", "sentence_*_config.json", "config_sentence_transformers.json", "router_config.json"),
    *("LICENSE*", "NOTICE*"),
)
_TOKENIZER_SETTINGS = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "merges.txt", "*.codes")
_NAMED_IN_SETTINGS = r'["-](\w++)\.[A-Z]\w*+"'  # a class, as "modeling_mine.MyModel"
_NAMED_IN_CODE = r"""from \.(\w+) import|from \. import (\w+)|["']([\w.-]{1,100}\.\w+)["']"""
_LARGEST_JSON = 16 * MIB
_LARGEST_TOKENIZER = 128 * MIB
MOST_LABELS = 1_000_000
_DEPTHS = ("num_hidden_layers", "n_layers", "n_layer", "num_layers", "num_hidden_groups", "inner_group_num")
_MOST_IN_CONFIG = dict.fromkeys(_DEPTHS, 1000) | {"num_labels": MOST_LABELS}
_NOT_CARRIED = (MANIFEST_NAME, "*.index.json", "trainer_state.json", "*_results.json", "*.sparsify.json")


def read_json(path: Path, expected: type = dict) -> Any:
    require_readable(path, _LARGEST_JSON, "Check that it is the model's own file.")
    try:
        content = json.loads(path.read_bytes())
    except RecursionError as error:
        raise too_deep(path) from error
    except ValueError as error:
        raise InputError(
            f"{path} is not valid JSON ({first_line(error)}).", "Mend it, or download the model again."
        ) from error
    if not isinstance(content, expected):
        raise InputError(f"{path} does not hold a JSON {expected.__name__}.", "Download the model again.")
    require_shallow(content, path)
    return content


def read_config(path: Path) -> dict[str, Any]:
    """transformers makes an object for each layer and label before it looks at any weight."""
    config = read_json(path)
    for key, limit in _MOST_IN_CONFIG.items():
        if isinstance(count := config.get(key), int) and count > limit:
            raise InputError(f"{path} gives {key} as {count}, past the limit of {limit:,}.", "Correct it.")
    if not isinstance(config.get("id2label") or {}, dict):
        raise InputError(f"In {path}, id2label is not an object.", 'Write it like {"0": "negative", "1": "positive"}.')
    return config


def config_in(folder: Path) -> dict[str, Any]:
    """Empty if it has none: a tokenizer can come alone."""
    return read_config(folder / "config.json") if (folder / "config.json").is_file() else {}


def has_tokenizer(folder: Path) -> bool:
    return any(path for pattern in _TOKENIZER_FILES for path in folder.glob(pattern))


def has_processor(folder: Path) -> bool:
    return (folder / PROCESSOR_FILE).is_file()


def tokenizer_files(folder: Path) -> list[Path]:
    found = (path for pattern in (*_TOKENIZER_FILES, *_TOKENIZER_SETTINGS) for path in folder.glob(pattern))
    return sorted(path for path in found if path.is_file())


def require_sound_tokenizer(folder: Path) -> None:
    """A pointer in place of vocab.txt would load, as a vocabulary of three words."""
    for path in tokenizer_files(folder):
        require_no_link_out(path, folder)
        require_readable(path, _LARGEST_TOKENIZER, "Name the model's own tokenizer with --tokenizer.")


def shards(index: Path) -> list[Path]:
    weight_map = read_json(index).get("weight_map")
    if not isinstance(weight_map, dict) or not weight_map:
        raise InputError(f"{index} has no weight_map.", "Download the model again.")
    names = {name if isinstance(name, str) else None for name in weight_map.values()}
    return sorted({inside(index.parent, name, index) for name in names})


def module_folders(folder: Path) -> list[Path]:
    """The folders of a sentence-transformers model's pooling and projection modules."""
    listing = folder / "modules.json"
    modules = read_json(listing, list) if listing.is_file() else []
    paths = [inside(folder, module.get("path", ""), listing) for module in modules if isinstance(module, dict)]
    return [path for path in dict.fromkeys(paths) if path != folder]


def task_files(folder: Path) -> list[Path]:
    """Those that say how sentence-transformers pools and cuts texts."""
    return [folder / "sentence_bert_config.json", *(module / "config.json" for module in module_folders(folder))]


def side_files(folder: Path) -> list[Path]:
    """All that may bear on a model besides its weights. Stored runs hold digests of exactly these."""
    found = {path for pattern in SIDE_PATTERNS for path in folder.glob(pattern)}
    found = {path for path in found if not any(path.match(pattern) for pattern in _NOT_CARRIED)}
    found |= {path for module in module_folders(folder) for path in module.rglob("*")}
    return sorted(path for path in found if path.is_file())


def model_files(folder: Path) -> list[Path]:
    """The side files that are known to be the model's. A folder can also hold its owner's data and scripts."""
    present = side_files(folder)
    own = [path for path in present if any(map(path.match, (*_OWN_PATTERNS, *WEIGHT_FILES)))]
    own += [path for path in present if path.parent != folder and path not in own and path.match("*_config.json")]
    # The settings name the model's own code, which names the modules and files that it needs.
    naming = [path for path in own if path.name in ("config.json", "tokenizer_config.json", "modules.json")]
    for path in naming:
        require_readable(path, _LARGEST_JSON, "Check that it is the model's own file.")
        pattern = _NAMED_IN_CODE if path.suffix == ".py" else _NAMED_IN_SETTINGS
        names = {name for match in re.finditer(pattern, path.read_text(errors="replace")) for name in match.groups()}
        needed = [x for x in present if x not in own and (x.stem if x.suffix == ".py" else x.name) in names]
        own += needed
        naming += [each for each in needed if each.suffix == ".py"]
    return sorted(own)
