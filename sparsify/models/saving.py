"""Writes a changed copy of a checkpoint."""

import shutil
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import save_file

from sparsify.core.errors import SparsifyError, name_some
from sparsify.core.manifest import to_json
from sparsify.core.outputs import os_errors
from sparsify.core.progress import log
from sparsify.models.checkpoint import Checkpoint
from sparsify.models.files import PROCESSOR_FILE, has_processor, has_tokenizer, model_files
from sparsify.models.tokenizer import load_tokenizer


def save_copy(
    checkpoint: Checkpoint, changed: Mapping[str, torch.Tensor], folder: Path, trust_remote_code: bool = False
) -> None:
    """Every tensor keeps its key and dtype, even one that the model's head does not use."""
    tensors = {}
    storages = set()
    for name, key in checkpoint.keys.items():
        stored = checkpoint.files[key].tensors[key]
        tensor = changed.get(name, stored).detach().to(stored.dtype).contiguous()
        if tensor.dtype == torch.float16 and not tensor.isfinite().all():
            raise SparsifyError(f"After pruning, {name} does not fit in fp16.", "Save the model in fp32 first.")
        # Tied weights from a pickle share memory, which safetensors refuses.
        tensors[key] = tensor.clone() if tensor.data_ptr() in storages else tensor
        storages.add(tensor.data_ptr())
    weights = folder / "model.safetensors"
    with os_errors(weights):
        save_file(tensors, weights, metadata={"format": "pt"})
    own = set(model_files(checkpoint.folder)) if checkpoint.side_files else set()
    if others := [path.name for path in checkpoint.side_files if path not in own]:
        log.info("Not known as part of the model, so not copied: %s.", name_some(others))
    for source in own.intersection(checkpoint.side_files):
        target = folder / source.relative_to(checkpoint.folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    if checkpoint.is_foreign:
        config = checkpoint.config | {"architectures": [checkpoint.family.class_name(checkpoint.head.class_suffix)]}
        (folder / "config.json").write_text(to_json(config), encoding="utf-8")
    if not has_tokenizer(folder) and has_tokenizer(checkpoint.tokenizer_folder):
        tokenizer = load_tokenizer(checkpoint.tokenizer_folder, trust_remote_code)
        with os_errors(folder / "tokenizer.json"):
            tokenizer.save_pretrained(folder)
    if checkpoint.family.takes_pictures and has_processor(checkpoint.tokenizer_folder):
        shutil.copyfile(checkpoint.tokenizer_folder / PROCESSOR_FILE, folder / PROCESSOR_FILE)
    shutil.copymode(folder / "config.json", weights)  # safetensors ignores the umask
