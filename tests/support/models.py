"""Tiny checkpoints with seeded random weights, one for each family and head."""

import json
import string

import numpy as np
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from sparsify.models.families import FAMILIES
from sparsify.models.tasks import HEADS

BLOCKS = 2
HIDDEN = 64
POSITIONS = 192
SIDE = 32
TEXT_FAMILIES = [name for name, family in FAMILIES.items() if not family.takes_pictures]
_SHARED_HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
_OWN_SETTINGS = {
    "modernbert": {"local_attention": 8, "bos_token_id": 0, "cls_token_id": 0, "eos_token_id": 2, "sep_token_id": 2},
    # As DeBERTa-v3.
    "deberta-v2": {
        **{"relative_attention": True, "share_att_key": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 16},
        **{"position_biased_input": False, "type_vocab_size": 0, "norm_rel_ebd": "layer_norm"},
    },
    "llama": _SHARED_HEADS,
    "qwen3": _SHARED_HEADS,
}
_SPECIALS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]"]  # padding is 1, as RoBERTa and MPNet need
_VOCABULARY = [*_SPECIALS, *string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase), *".,?"]


def has_head(model_type, head):
    family = FAMILIES[model_type]
    return hasattr(transformers, family.class_name(HEADS[head].class_suffix)) and (
        HEADS[head].takes_pictures or not family.takes_pictures
    )


def tiny_model(model_type="bert", head="encoder", hidden=HIDDEN, intermediate=128, seed=0, **overrides):
    family = FAMILIES[model_type]
    sizes = {"hidden_size": hidden, "num_hidden_layers": BLOCKS, "num_attention_heads": 2}
    sizes["hidden_dim" if model_type == "distilbert" else "intermediate_size"] = intermediate
    if model_type in ("electra", "albert"):
        sizes["embedding_size"] = hidden // 2
    if model_type == "deberta-v2":
        sizes["pooler_hidden_size"] = hidden
    if model_type.endswith("roberta"):
        sizes["type_vocab_size"] = 1
    settings = {"vocab_size": 64, "max_position_embeddings": POSITIONS, "pad_token_id": 1, "initializer_range": 0.1}
    if family.takes_pictures:
        settings = {"image_size": SIDE, "patch_size": 8, "initializer_range": 0.1}
    settings |= _OWN_SETTINGS.get(model_type, {})
    if head.endswith("classification"):
        settings["num_labels"] = 3
    model_class = getattr(transformers, family.class_name(HEADS[head].class_suffix))
    torch.manual_seed(seed)
    model = model_class(model_class.config_class(**sizes | settings | overrides)).eval()
    for parameter in model.parameters():
        if parameter.ndim == 1:  # no trained model has biases of zeros or norms of ones, which hide mistakes
            parameter.detach().add_(0.05 * torch.randn_like(parameter))
    return model


def save_tokenizer(folder):
    tokenizer = Tokenizer(models.WordPiece({token: i for i, token in enumerate(_VOCABULARY)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    specials = {"pad_token": "[PAD]", "unk_token": "[UNK]", "mask_token": "[MASK]"}
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **specials)
    wrapped.save_pretrained(folder)


def save_tiny(folder, model_type="bert", head="encoder", dtype=torch.float32, shard_size="1GB", **options):
    tiny_model(model_type, head, **options).to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    if FAMILIES[model_type].takes_pictures:
        transformers.ViTImageProcessorPil(size={"height": SIDE, "width": SIDE}).save_pretrained(folder)
    else:
        save_tokenizer(folder)
    return folder


def save_pictures(folder, count=48, labels=("",), seed=0):
    """Smooth random ones, of several sizes, dealt out among the labels' subfolders."""
    generator = np.random.default_rng(seed)
    for index in range(count):
        (home := folder / labels[index % len(labels)]).mkdir(parents=True, exist_ok=True)
        coarse = Image.fromarray(generator.integers(256, size=(3, 3, 3), dtype=np.uint8))
        coarse.resize((40 + index % 5, 36), Image.Resampling.BILINEAR).save(home / f"{index}.png")
    return folder


def read_weights(folder):
    return {key: tensor.clone() for key, tensor in load_file(folder / "model.safetensors").items()}


def write_weights(folder, weights):
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def is_2_4(weight):
    """The tests' own statement of the pattern, for a torch Linear's weight."""
    return bool(((weight != 0).reshape(-1, 4).sum(1) <= 2).all())
