"""A checkpoint on disk: its config, family, head and tensors."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsify.core.errors import InputError, name_some
from sparsify.core.guards import require_no_link_out
from sparsify.core.layers import Role, role_from_name
from sparsify.core.outputs import absolute
from sparsify.core.progress import log
from sparsify.models.families import Family
from sparsify.models.files import (
    ADAPTER_CONFIG,
    WEIGHT_FILES,
    module_folders,
    read_config,
    shards,
    side_files,
    task_files,
    tokenizer_files,
)
from sparsify.models.foreign import completed_config, find_config, is_nvidias
from sparsify.models.masks import fold_masks
from sparsify.models.recognition import family_of, is_generator
from sparsify.models.source import locate, locate_tokenizer
from sparsify.models.tasks import Task, head_of_checkpoint
from sparsify.models.tasks.embedding import Embedding
from sparsify.models.weights import Weights, open_weight_file

if TYPE_CHECKING:
    from torch import Tensor

    from sparsify.models.outline import Outline

_ENCODER_PARTS = ("embeddings", "encoder.", "transformer.", "pooler.")
_APEX_BUFFERS = ("_mma_mask", "_mma_pruned_p")  # the second holds the weights that its ASP removed


@dataclass(frozen=True)
class Checkpoint:
    source: str
    folder: Path
    config: dict[str, Any]
    family: Family
    head: type[Task]
    files: dict[str, Weights]  # by tensor key
    config_file: Path
    is_foreign: bool  # whether the folder, as it is, would not load in transformers
    tokenizer_folder: Path
    outline: "Outline | None" = None  # where the family's row does not say where the blocks are
    merged_from: tuple[Path, ...] = ()  # an adapter and its base
    scratch: TemporaryDirectory[str] | None = None  # holds the merged model, for as long as this object lives

    @property
    def paths(self) -> list[Path]:
        """The files that an output must not replace."""
        return [self.folder, self.config_file, *sorted({file.path for file in self.files.values()}), *self.merged_from]

    @property
    def all_files(self) -> list[Path]:
        """Everything that a pruned copy is made from."""
        elsewhere = self.is_foreign or self.tokenizer_folder != self.folder
        tokenizer = tokenizer_files(self.tokenizer_folder) if elsewhere else []
        return [*self.paths, *self.side_files, *tokenizer, *(task_files(self.folder) if self.is_foreign else [])]

    @property
    def side_files(self) -> list[Path]:
        """A foreign checkpoint may lie among files that have nothing to do with it."""
        replaced = tokenizer_files(self.folder) if self.tokenizer_folder != self.folder else []
        return [] if self.is_foreign else [path for path in side_files(self.folder) if path not in replaced]

    @cached_property
    def keys(self) -> dict[str, str]:
        """Each tensor's key in the files, by its name in the loaded model."""
        names = self.outline.names if self.outline else {key: self._parameter_name(key) for key in self.files}
        return {name: key for key, name in names.items() if not key.endswith(_APEX_BUFFERS)}

    def _parameter_name(self, key: str) -> str:
        base = f"{self.family.base}."
        name = key.removeprefix(base).replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")
        is_bare = not self._has_base_prefix and name.startswith((*_ENCODER_PARTS, str(self.family.blocks)))
        return base + name if (key.startswith(base) or is_bare) and self.head is not Embedding else name

    @cached_property
    def _has_base_prefix(self) -> bool:
        return any(key.startswith(f"{self.family.base}.") for key in self.files)

    def state(self) -> dict[str, "Tensor"]:
        """Copies, by name. transformers adopts them, and pruning then changes them in place."""
        copies = {file: file.copies() for file in set(self.files.values())}
        return {name: copies[self.files[key]][key] for name, key in self.keys.items()}

    def shape(self, parameter: str) -> tuple[int, ...]:
        key = self.keys[parameter]
        return self.files[key].shapes[key]

    def array(self, parameter: str) -> np.ndarray:
        key = self.keys[parameter]
        return self.files[key].array(key)

    @property
    def has_remote_code(self) -> bool:
        auto_map = self.config.get("auto_map")
        return isinstance(auto_map, dict) and any(name.startswith("AutoModel") for name in auto_map)

    @property
    def takes_additive_mask(self) -> bool:
        return self.family.takes_additive_mask and not self.has_remote_code

    @cached_property
    def encoder_linears(self) -> list[str]:
        """The module names that the family's row, or the outline, promises."""
        if self.outline:
            return self.outline.linears
        depth = self.config.get("num_hidden_layers", self.config.get("n_layers"))
        if not isinstance(depth, int) or not 0 < depth <= len(self.files):
            raise InputError(
                f"The config of {self.source} gives {depth!r} as the number of layers.",
                "Correct config.json.",
            )
        blocks = self._parameter_name(f"{self.family.base}.{self.family.blocks}")
        return [f"{blocks}.{index}.{part}" for index in range(depth) for part in self.family.linears]

    @property
    def matrices(self) -> list[str]:
        """The modules with a 2-D weight: the encoder's Linears in order, then the rest."""
        found = [
            name.removesuffix(".weight")
            for name in self.keys
            if name.endswith(".weight") and len(self.shape(name)) == 2
        ]
        order = {name: index for index, name in enumerate(self.encoder_linears)}
        return sorted(found, key=lambda name: (order.get(name, len(order)), name))

    def role_of(self, module: str) -> Role:
        role = role_from_name(module) or "head"
        if self.outline is None:
            return role
        return "encoder" if module in self.outline.linears else "head" if role == "encoder" else role

    @property
    def notes(self) -> list[str]:
        """What a user should know of how it is read."""
        notes = []
        if not self.family.is_named:
            model_type = self.config["model_type"]
            notes.append(f"The model type {model_type} is untested. Its blocks were found from its structure.")
        if is_generator(self.config) and self.head is Embedding:
            notes.append(
                "Text generation is out of sparsify's scope. This model is read as an embedder, by its last hidden "
                "states, and its head for generating is left out."
            )
        return notes


def open_checkpoint(
    model: str | Path,
    revision: str | None = None,
    config_file: str | Path | None = None,
    tokenizer: str | Path | None = None,
    with_adapter: bool = True,
) -> Checkpoint:
    """Find and validate a checkpoint, without loading its weights where the format allows."""
    folder, weights = locate(model, revision)
    if weights is not None and weights.suffix == ".onnx":
        raise InputError(f"{model} is an ONNX file, and this command needs a checkpoint.", "Give its source model.")
    names_weights = absolute(model).is_file() and not absolute(model).name.startswith("adapter_")
    if with_adapter and (folder / ADAPTER_CONFIG).is_file() and not names_weights:
        from sparsify.models.adapters import open_adapter  # imports torch

        return open_adapter(folder, str(model), tokenizer)
    config_file = absolute(config_file) if config_file else find_config(folder)
    if not config_file.is_file():
        raise InputError(f"The config {config_file} is not a file.", "Name the model's JSON file.")
    stored = read_config(config_file)
    # An unsupported model is refused before its weights are read.
    family = family_of(stored, str(model), bool(module_folders(folder))) if "model_type" in stored else None
    if "quantization_config" in stored:
        raise InputError(f"{model} is quantised.", "Use the fp32, fp16 or bf16 model that it was made from.")
    if weights is None:
        fix = f"It needs one of: {', '.join(WEIGHT_FILES)}. For a .pt checkpoint, give the file itself."
        raise InputError(f"The weights of {model} are missing.", fix)
    opened = list(map(open_weight_file, shards(weights) if weights.name.endswith(".index.json") else [weights]))
    files = fold_masks({key: file for file in opened for key in file.shapes})
    nvidias = any(is_nvidias(file.stored_keys) for file in opened)
    config = completed_config(stored, {key: file.shapes[key] for key, file in files.items()}, nvidias)
    family = family or family_of(config, str(model))
    head, outline = head_of_checkpoint(config, family, files), None
    if family.blocks is None:
        from sparsify.models.outline import read_outline  # imports torch

        outline, files = read_outline(family.class_name(head.class_suffix), config, files)
    checkpoint = Checkpoint(
        source=str(model),
        folder=folder,
        config=config,
        family=family,
        head=head,
        files=files,
        config_file=config_file,
        is_foreign=config != stored or config_file != folder / "config.json",
        tokenizer_folder=locate_tokenizer(tokenizer) if tokenizer else folder,
        outline=outline,
    )
    for path in checkpoint.side_files:  # a pruned copy would hand on whatever a link leads to
        require_no_link_out(path, folder)
    if not checkpoint.has_remote_code:
        require_weights(checkpoint, [n for n in checkpoint.encoder_linears if f"{n}.weight" not in checkpoint.keys])
    for note in checkpoint.notes:
        log.warning("%s", note)
    return checkpoint


def require_weights(checkpoint: Checkpoint, missing: list[str]) -> None:
    if missing:
        raise InputError(
            f"{checkpoint.source} is missing the weights of {name_some(missing)}.",
            "Use a complete checkpoint, with the config.json that was saved with it.",
        )
