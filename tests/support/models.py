"""Tiny checkpoints with seeded random weights, one for each family and head."""

import json
import string

import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from sparsify.models.families import FAMILIES
from sparsify.models.tasks import HEADS

BLOCKS = 2
HIDDEN = 64
POSITIONS = 192
_SPECIALS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]"]  # padding is 1, as RoBERTa and MPNet need
_VOCABULARY = [*_SPECIALS, *string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase), *".,?"]


def tiny_model(model_type="bert", head="encoder", hidden=HIDDEN, intermediate=128, seed=0, **overrides):
    sizes = {"hidden_size": hidden, "num_hidden_layers": BLOCKS, "num_attention_heads": 2}
    sizes["hidden_dim" if model_type == "distilbert" else "intermediate_size"] = intermediate
    if model_type == "electra":
        sizes["embedding_size"] = hidden // 2
    if model_type.endswith("roberta"):
        sizes["type_vocab_size"] = 1
    settings = {"vocab_size": 64, "max_position_embeddings": POSITIONS, "pad_token_id": 1, "initializer_range": 0.1}
    if head.endswith("classification"):
        settings["num_labels"] = 3
    model_class = getattr(transformers, FAMILIES[model_type].class_prefix + HEADS[head].class_suffix)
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
    save_tokenizer(folder)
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
