"""Asks transformers what a family's row does not say, by making the model without its weights."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import nn
from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

from sparsify.core.errors import InputError, first_line
from sparsify.data.quiet import quiet_transformers
from sparsify.models.families import Family, declared_class
from sparsify.models.weights import Weights, as_array


@dataclass(frozen=True)
class Outline:
    linears: list[str]  # those in the blocks
    names: dict[str, str]  # in the model, by the key in the files


@dataclass(frozen=True, eq=False)
class ConvertedWeights:
    """Stands for a file of the tensors that transformers splits or joins as it loads them."""

    path: Path
    tensors: dict[str, torch.Tensor]

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {key: tuple(tensor.shape) for key, tensor in self.tensors.items()}

    def array(self, key: str) -> np.ndarray:
        return as_array(self.tensors[key])

    def copies(self) -> dict[str, torch.Tensor]:
        return {key: tensor.clone() for key, tensor in self.tensors.items()}


def find_family(config: dict[str, Any]) -> Family | None:
    """A row for a model type that has none. None if transformers does not have it either."""
    bare = MODEL_MAPPING_NAMES.get(config["model_type"])
    if (declared := declared_class(config)).endswith("Model") and hasattr(transformers, declared):
        bare = declared  # as T5EncoderModel
    if bare is None:
        return None
    bare = bare if isinstance(bare, str) else bare[0]
    model, prefix = empty_model(bare, config), bare.removesuffix("Model")

    def last_part(suffix: str) -> str | None:
        if not hasattr(transformers, prefix + suffix):
            return None
        whole = empty_model(prefix + suffix, config)
        parts = [name for name, part in whole.named_children() if any(True for _ in part.parameters())]
        return next((name for name in reversed(parts) if name != whole.base_model_prefix), None)

    pictures = model.main_input_name == "pixel_values"
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    return Family(
        class_prefix=prefix,
        base=model.base_model_prefix,
        lm_head=last_part("ForMaskedLM") or "",
        classifier=last_part("ForImageClassification" if pictures else "ForSequenceClassification") or "classifier",
        takes_pictures=pictures,
        positions_follow_padding=getattr(table, "padding_idx", None) is not None,
        has_decoder=bool(model.config.is_encoder_decoder) and "decoder" in dict(model.named_children()),
        is_named=False,
    )


def find_blocks(model: nn.Module) -> dict[str, nn.Module]:
    """The members of the outermost lists that hold Linears, outside the head and the embeddings."""
    base = getattr(model, "base_model", model)
    inside = set(base.modules())
    blocks: dict[str, nn.Module] = {}
    for path, module in model.named_modules():
        is_list = isinstance(module, nn.ModuleList) and module in inside and "embed" not in path
        if is_list and not any(path.startswith(f"{block}.") or path == block for block in blocks):
            blocks |= {f"{path}.{name}": block for name, block in module.named_children() if linears_of(block, "")}
    return blocks


def linears_of(block: nn.Module, path: str) -> dict[str, nn.Linear]:
    return {name: each for name, each in block.named_modules(prefix=path) if isinstance(each, nn.Linear)}


def read_outline(
    class_name: str, config: dict[str, Any], files: Mapping[str, Weights]
) -> tuple[Outline, dict[str, Weights]]:
    """With the files again, where each tensor is now one parameter. Stored names can be older than the modules'."""
    from transformers.conversion_mapping import get_model_conversion_mapping
    from transformers.core_model_loading import WeightConverter, WeightRenaming, rename_source_key

    model = empty_model(class_name, config)
    linears = [name for path, block in find_blocks(model).items() for name in linears_of(block, path)]
    if not linears:
        fix = "If its products are of another kind, export it to ONNX, and prune that file."
        raise InputError(f"{class_name} has no list of blocks with Linears in them.", fix)
    steps, state = get_model_conversion_mapping(model), model.state_dict()
    renamings, converters = ([x for x in steps if isinstance(x, kind)] for kind in (WeightRenaming, WeightConverter))
    names: dict[str, str] = {}
    sources: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for key in files:
        name, pattern = rename_source_key(key, renamings, converters, model.base_model_prefix, state)
        if pattern is None or key in state:
            names[key] = key if key in state else name
        else:
            sources[name].append((key, pattern))
    plain = {key: files[key] for key in names}
    for name, parts in sources.items():
        converter = deepcopy(next(each for each in converters if parts[0][1] in each.source_patterns))
        for key, pattern in parts:
            converter.add_tensor(name, key, pattern, files[key].tensors[key])
        made = converter.convert(name, model=model, config=model.config)
        tensors = {key: (value[0] if isinstance(value, list) else value).contiguous() for key, value in made.items()}
        plain |= dict.fromkeys(tensors, ConvertedWeights(files[parts[0][0]].path, tensors))
        names |= {key: key for key in tensors}
    return Outline(linears, names), plain


def class_and_config(class_name: str, config: dict[str, Any]) -> tuple[Any, Any]:
    if not hasattr(transformers, class_name):
        raise InputError(f"transformers has no {class_name}.", 'Correct "architectures" in config.json.')
    model_class = getattr(transformers, class_name)
    return model_class, model_class.config_class.from_dict(_without_kernels(config))


def _without_kernels(config: dict[str, Any]) -> dict[str, Any]:
    """These keys can name a kernel on the Hub, whose code transformers would fetch and run."""
    kept = {key: value for key, value in config.items() if "_implementation" not in str(key)}
    return {key: _without_kernels(value) if isinstance(value, dict) else value for key, value in kept.items()}


def empty_model(class_name: str, config: dict[str, Any]) -> Any:
    with as_bad_config(class_name), torch.device("meta"):
        model_class, settings = class_and_config(class_name, config)
        return model_class(settings)


@contextmanager
def as_bad_config(source: str) -> Iterator[None]:
    try:
        with quiet_transformers():
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a bad config value can fail anywhere inside the model's constructor
        cause = f"transformers cannot load {source} ({type(error).__name__}: {first_line(error)})."
        raise InputError(cause, "Check its config.json.") from error
