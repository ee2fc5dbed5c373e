"""Takes a tiny random model of each of transformers' text and picture encoders through each stage.

It prints a line for each model type: the first stage that refused or failed, and why. Exits 1 on a traceback.
"""

import argparse
import logging
import string
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers.models.auto import modeling_auto as auto

import sparsify
from sparsify.core.errors import first_line

SIDE = 32
SMALL = {
    **dict.fromkeys(["hidden_size", "d_model", "embedding_size", "emb_dim", "dim", "pooler_hidden_size"], 64),
    **dict.fromkeys(["intermediate_size", "d_ff", "d_inner", "hidden_dim", "feed_forward_size"], 128),
    **dict.fromkeys(["num_hidden_layers", "num_layers", "num_attention_heads", "num_key_value_heads"], 2),
    **dict.fromkeys(["head_dim", "d_kv", "d_head"], 32),
    **{"vocab_size": 128, "entity_vocab_size": 16, "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2},
    **{"cls_token_id": 0, "sep_token_id": 2, "image_size": SIDE, "patch_size": 8},
}
STAGES_OF_TWO = {"depths": [2, 2], "num_heads": [2, 2], "embed_dim": 32, "patch_size": 4, "window_size": 4}
# For the types whose sizes have other names, or depend on each other.
OWN_SIZES: dict[str, dict[str, Any]] = {
    "swin": STAGES_OF_TWO,
    "swinv2": STAGES_OF_TWO | {"pretrained_window_sizes": [0, 0]},
    "focalnet": {"depths": [1, 1], "embed_dim": 32, "hidden_sizes": [32, 64], "patch_size": 4},
    "convnext": {"depths": [1, 1], "hidden_sizes": [32, 64], "num_stages": 2, "patch_size": 4},
    "convnextv2": {"depths": [1, 1], "hidden_sizes": [32, 64], "num_stages": 2, "patch_size": 4},
    "funnel": {"block_sizes": [1, 1], "n_head": 2, "num_decoder_layers": 1},
    "longformer": {"attention_window": 8},
    "mobilebert": {"embedding_size": 32, "intra_bottleneck_size": 32},
    "xmod": {"default_language": "en_XX"},
}
MOST_PARAMETERS = 12_000_000


def model_types() -> list[str]:
    text = {*auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES, *auto.MODEL_FOR_TEXT_ENCODING_MAPPING_NAMES, "xlnet", "canine"}
    decoders = {"llama", "qwen3", "qwen2", "mistral", "gemma3_text"}  # those that embedders are made of
    towers = {"clip_text_model", "clip_vision_model", "siglip_vision_model"}
    return sorted({*text, *decoders, *towers, *auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES})


def save_tiny(model_type: str, folder: Path) -> Path:
    """Returns the path of data for it."""
    usual = transformers.AutoConfig.for_model(model_type)
    keys = {usual.attribute_map.get(key, key): size for key, size in SMALL.items()}
    sizes = {key: size for key, size in keys.items() if isinstance(vars(usual).get(key, ""), int | None)}
    config = transformers.AutoConfig.for_model(model_type, **sizes | OWN_SIZES.get(model_type, {}))
    is_text_encoder = model_type in auto.MODEL_FOR_TEXT_ENCODING_MAPPING_NAMES
    maker = transformers.AutoModelForTextEncoding if is_text_encoder else transformers.AutoModel
    with torch.device("meta"):
        if (count := maker.from_config(config).num_parameters()) > MOST_PARAMETERS:
            raise ValueError(f"it still has {count:,} parameters")
    torch.manual_seed(0)
    model = maker.from_config(config)
    for parameter in model.parameters():  # some start at zero
        parameter.detach().add_(0.02 * torch.randn_like(parameter))
    model.save_pretrained(folder / "dense")
    return save_pictures(folder) if model.main_input_name == "pixel_values" else save_texts(folder)


def save_pictures(folder: Path) -> Path:
    transformers.ViTImageProcessorPil(size={"height": SIDE, "width": SIDE}).save_pretrained(folder / "dense")
    (data := folder / "pictures").mkdir()
    for index, pixels in enumerate(np.random.default_rng(0).integers(256, size=(24, SIDE, SIDE, 3), dtype=np.uint8)):
        Image.fromarray(pixels).save(data / f"{index}.png")
    return data


def save_texts(folder: Path) -> Path:
    words = ["<s>", "<pad>", "</s>", "<unk>", *string.ascii_lowercase]
    tokenizer = Tokenizer(models.BPE({word: at for at, word in enumerate(words)}, [], unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>")
    wrapped.save_pretrained(folder / "dense")
    generator = np.random.default_rng(0)
    lines = ("".join(generator.choice(words[4:], generator.integers(20, 40))) for _ in range(48))
    (data := folder / "texts.txt").write_text("\n".join(lines))
    return data


def sweep(model_type: str, folder: Path) -> tuple[str, bool]:
    """What happened, and whether sparsify ended without a traceback."""
    try:
        data = save_tiny(model_type, folder)
    except Exception as error:  # each model fails in its own way
        return f"no tiny model: {first_line(error)}", True
    dense, pruned, graph = folder / "dense", folder / "pruned", folder / "model.onnx"
    stages: dict[str, Callable[[], object]] = {
        "check": lambda: sparsify.check(dense).layers,
        "prune": lambda: sparsify.prune(dense, pruned, data=data) and sparsify.check(pruned).ok,
        "eval": lambda: sparsify.evaluate(pruned, data, baseline=dense).drift,
        "export": lambda: sparsify.export(pruned, graph, tensorrt="rtx"),
    }
    for name, stage in stages.items():
        try:
            if not stage():
                return f"{name}: not as expected", True
        except sparsify.SparsifyError as error:
            if name == "export":
                with suppress(sparsify.SparsifyError):
                    sparsify.export(pruned, graph, tensorrt="rtx", precision="fp32")
                    return "ok, but exported only in fp32", True
            return f"{name}: {error.cause}", True
        except Exception as error:
            return f"{name}: TRACEBACK {error!r}", False
    return "ok", True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("types", nargs="*", metavar="MODEL_TYPE", help="Default: all.")
    logging.disable(logging.WARNING)
    transformers.logging.disable_progress_bar()
    crashes = 0
    for model_type in parser.parse_args().types or model_types():
        with tempfile.TemporaryDirectory() as scratch:
            outcome, is_clean = sweep(model_type, Path(scratch))
        print(f"{model_type:28} {outcome[:300]}", flush=True)
        crashes += not is_clean
    return int(crashes > 0)


if __name__ == "__main__":
    raise SystemExit(main())
