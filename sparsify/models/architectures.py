"""The supported architectures, one row each."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from sparsify.core.errors import InputError


class Projections(NamedTuple):
    """A block's Linears, by their names inside the block."""

    query: str
    key: str
    value: str
    attention_output: str
    mlp_up: str
    mlp_down: str


@dataclass(frozen=True)
class BlockLayout:
    path: str  # of the list of blocks, inside the encoder
    projections: Projections
    attention_norm: str
    mlp_norm: str
    norm_first: bool = False  # whether a LayerNorm opens each half of a block, and does not close it


@dataclass(frozen=True)
class Architecture:
    class_prefix: str  # of transformers' classes
    base: str  # the attribute under which a model with a head holds the encoder
    block: BlockLayout
    lm_head: str
    token_types: bool  # whether its tokenizers give `token_type_ids`
    positions_follow_padding: bool  # whether position ids start after the padding id


_MLP = ("intermediate.dense", "output.dense")
_BERT_LINEARS = Projections(
    "attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense", *_MLP
)
_BERT = BlockLayout("encoder.layer", _BERT_LINEARS, "attention.output.LayerNorm", "output.LayerNorm")
_MEGATRON = BlockLayout("encoder.layer", _BERT_LINEARS, "attention.ln", "ln", norm_first=True)
_MPNET = BlockLayout(
    "encoder.layer",
    Projections("attention.attn.q", "attention.attn.k", "attention.attn.v", "attention.attn.o", *_MLP),
    "attention.LayerNorm",
    "output.LayerNorm",
)
_DISTIL = BlockLayout(
    "transformer.layer",
    Projections("attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin", "ffn.lin1", "ffn.lin2"),
    "sa_layer_norm",
    "output_layer_norm",
)

ARCHITECTURES = {
    "bert": Architecture("Bert", "bert", _BERT, "cls.predictions", True, False),
    "roberta": Architecture("Roberta", "roberta", _BERT, "lm_head", False, True),
    "xlm-roberta": Architecture("XLMRoberta", "roberta", _BERT, "lm_head", False, True),
    "distilbert": Architecture("DistilBert", "distilbert", _DISTIL, "vocab_transform", False, False),
    "electra": Architecture("Electra", "electra", _BERT, "generator_predictions", True, False),
    "mpnet": Architecture("MPNet", "mpnet", _MPNET, "lm_head", False, True),
    "megatron-bert": Architecture("MegatronBert", "bert", _MEGATRON, "cls.predictions", True, False),
}


def architecture_of(config: dict[str, Any], source: str) -> Architecture:
    model_type = config.get("model_type")
    supported = f"The supported model types are: {', '.join(ARCHITECTURES)}."
    if not isinstance(model_type, str):
        raise InputError(f"The config.json of {source} has no model_type.", f"Add it. {supported}")
    if model_type not in ARCHITECTURES:
        raise InputError(f"{source} has the unsupported architecture {model_type!r}.", supported)
    if config.get("is_decoder") or config.get("add_cross_attention"):
        raise InputError(f"{source} is configured as a decoder, which is unsupported.", "Use an encoder.")
    return ARCHITECTURES[model_type]
