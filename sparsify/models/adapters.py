"""A PEFT adapter, merged into its base by peft. From there on it is a checkpoint like any other."""

import shutil
import warnings
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from safetensors.torch import save_file

from sparsify.core.errors import InputError, first_line, name_some
from sparsify.core.guards import require_no_link_out
from sparsify.core.manifest import to_json
from sparsify.core.outputs import absolute, os_errors
from sparsify.core.progress import step
from sparsify.models.checkpoint import Checkpoint, open_checkpoint
from sparsify.models.files import (
    ADAPTER_CONFIG,
    ADAPTER_FILES,
    config_in,
    has_tokenizer,
    model_files,
    read_json,
    tokenizer_files,
)
from sparsify.models.outline import as_bad_config, class_and_config
from sparsify.models.tasks import HEADS, Task
from sparsify.models.tasks.labels import label_names
from sparsify.models.weights import WeightFile, open_weight_file

_HEADS = {"SEQ_CLS": "classification", "TOKEN_CLS": "token-classification", "QUESTION_ANS": "question-answering"}
_WRAPPED = "base_model.model."  # peft's prefix
_MERGE_IT = "Merge it with peft's merge_and_unload, save that model, and give its folder."


def open_adapter(folder: Path, source: str, tokenizer: str | Path | None) -> Checkpoint:
    settings = read_json(folder / ADAPTER_CONFIG)
    path = next((folder / name for name in ADAPTER_FILES if (folder / name).is_file()), None)
    if path is None:
        raise InputError(f"The adapter {source} has no weights.", f"It needs {' or '.join(ADAPTER_FILES)}.")
    adapter, base = open_weight_file(path), _open_base(folder, settings, source)
    head, config = _head_and_config(base, settings, adapter, folder)
    scratch = TemporaryDirectory(prefix="sparsify-")
    merged = Path(scratch.name)
    with step(f"Merging the adapter into {base.source}"):
        model = _merged_model(base, base.family.class_name(head.class_suffix), config, folder, adapter)
        _copy_side_files(base.folder, folder, merged)
        config |= {"architectures": [type(model).__name__], "dtype": "float32"}
        config.pop("torch_dtype", None)
        (merged / "config.json").write_text(to_json(config), encoding="utf-8")
        with os_errors(merged / "model.safetensors"):
            save_file(_own_tensors(model), merged / "model.safetensors", metadata={"format": "pt"})
    checkpoint = open_checkpoint(merged, tokenizer=tokenizer)
    return replace(checkpoint, source=source, merged_from=(folder, path, *base.paths), scratch=scratch)


def _open_base(folder: Path, settings: dict[str, Any], source: str) -> Checkpoint:
    name, fix = settings.get("base_model_name_or_path"), f"Correct base_model_name_or_path in its {ADAPTER_CONFIG}."
    if not isinstance(name, str) or not name:
        raise InputError(f"The adapter {source} does not name its base.", fix)
    local = next((path for path in (absolute(name), folder / name, folder.parent / name) if path.is_dir()), None)
    if local and (local / ADAPTER_CONFIG).is_file() and local.resolve() == folder.resolve():
        return open_checkpoint(folder, with_adapter=False)
    try:
        base = open_checkpoint(local or name, None if local else settings.get("revision"), with_adapter=False)
    except InputError as error:
        raise InputError(f"Cannot open the base of the adapter {source}: {error.cause}", fix) from error
    if base.has_remote_code:
        raise InputError(f"The base of the adapter {source} defines its model in its own Python code.", _MERGE_IT)
    return base


def _head_and_config(
    base: Checkpoint, settings: dict[str, Any], adapter: WeightFile, folder: Path
) -> tuple[type[Task], dict[str, Any]]:
    """An adapter can bring a head that its base lacks. peft saves that head's weights, but not its config."""
    shapes = {key.removeprefix(_WRAPPED): shape for key, shape in adapter.shapes.items()}
    biases = [shape[0] for key, shape in shapes.items() if key.startswith(f"{base.family.classifier}.") and shape]
    made_for = str((settings.get("auto_mapping") or {}).get("base_model_class"))
    by_class = (head for head in HEADS.values() if made_for == base.family.class_name(head.class_suffix))
    head = HEADS.get(_HEADS.get(str(settings.get("task_type")), "")) or next(by_class, None)
    if head is None:
        on_a_head = any(key.startswith(f"{base.family.base}.") for key in shapes)
        head = HEADS["classification"] if biases else base.head if on_a_head else HEADS["encoder"]
    config = base.config | config_in(folder)
    if biases and min(biases) != len(label_names(config, 0)):
        names = label_names({}, min(biases))
        config |= {"id2label": dict(enumerate(names)), "label2id": {name: at for at, name in enumerate(names)}}
        config.pop("num_labels", None)
    return head, config


def _merged_model(base: Checkpoint, class_name: str, config: dict[str, Any], folder: Path, adapter: WeightFile) -> Any:
    import peft

    with as_bad_config(base.source):
        model_class, settings = class_and_config(class_name, config)
        model, outcome = model_class.from_pretrained(
            None,
            config=settings,
            state_dict=base.state(),
            dtype=torch.float32,
            ignore_mismatched_sizes=True,  # the adapter may bring them; checked below
            output_loading_info=True,
        )
    made_up = {*outcome["missing_keys"], *(name for name, *_ in outcome["mismatched_keys"])}
    # NaN marks what transformers made up, so that whatever the adapter does not replace shows after the merge.
    for name, tensor in model.state_dict().items():
        if name in made_up and tensor.is_floating_point():
            tensor.fill_(torch.nan)
    try:
        with warnings.catch_warnings(action="ignore"):  # of the keys that are checked below
            tuning = peft.PeftConfig.from_pretrained(str(folder))
            if tuning.is_prompt_learning:
                raise InputError(f"{folder} holds a learnt prompt, which is no change of weights.", "Prune its base.")
            tuning.task_type = None if tuning.task_type == "CAUSAL_LM" else tuning.task_type
            wrapped = peft.get_peft_model(_under_its_prefix(model, base, adapter), tuning)
            found = wrapped.load_adapter(str(folder), "default", torch_device="cpu")
            if strays := [*found.unexpected_keys, *found.missing_keys]:
                raise InputError(
                    f"The adapter {folder} does not fit {base.source} at {name_some(strays)}.",
                    f"Name the base that it was trained on in its {ADAPTER_CONFIG}.",
                )
            wrapped.merge_and_unload()
    except (InputError, MemoryError):
        raise
    except Exception as error:  # peft raises many types
        raise InputError(f"peft cannot merge {folder} into {base.source} ({first_line(error)}).", _MERGE_IT) from error
    return model


def _under_its_prefix(model: Any, base: Checkpoint, adapter: WeightFile) -> Any:
    """An adapter that was trained under a head which sparsify leaves out, such as a generator's, names that model."""
    prefix = f"{_WRAPPED}{base.family.base}."
    if model.base_model is model and any(key.startswith(prefix) for key in adapter.shapes):
        holder = torch.nn.Module()
        holder.add_module(base.family.base, model)
        holder.config = model.config
        return holder
    return model


def _own_tensors(model: Any) -> dict[str, torch.Tensor]:
    """Tied ones once. Those that neither file had are left out, and are refused by name if the model needs them."""
    by_address: dict[tuple[int, torch.Size], tuple[str, torch.Tensor]] = {}
    for name, tensor in model.state_dict().items():
        if not (tensor.is_floating_point() and tensor.isnan().all()):
            by_address.setdefault((tensor.data_ptr(), tensor.shape), (name, tensor.contiguous()))
    return dict(by_address.values())


def _copy_side_files(base: Path, adapter: Path, merged: Path) -> None:
    replaced = tokenizer_files(base) if has_tokenizer(adapter) else []
    for folder in (base, adapter):
        for path in model_files(folder):
            if folder == adapter or path not in replaced:
                require_no_link_out(path, folder)
                (target := merged / path.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target)
