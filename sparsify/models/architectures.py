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
class Architecture:
    class_prefix: str  # of transformers' classes
    base: str  # the attribute under which a model with a head holds the encoder
    blocks: str
    projections: Projections
    lm_head: str
    token_types: bool  # whether its tokenizers give `token_type_ids`
    positions_follow_padding: bool  # whether position ids start after the padding id


_MLP = ("intermediate.dense", "output.dense")
_BERT = Projections(
    "attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense", *_MLP
)
_MPNET = Projections("attention.attn.q", "attention.attn.k", "attention.attn.v", "attention.attn.o", *_MLP)
_DISTIL = Projections(
    "attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin", "ffn.lin1", "ffn.lin2"
)

# fmt: off
ARCHITECTURES = {
    "bert":          Architecture("Bert", "bert", "encoder.layer", _BERT, "cls.predictions", True, False),
    "roberta":       Architecture("Roberta", "roberta", "encoder.layer", _BERT, "lm_head", False, True),
    "xlm-roberta":   Architecture("XLMRoberta", "roberta", "encoder.layer", _BERT, "lm_head", False, True),
    "distilbert":    Architecture("DistilBert", "distilbert", "transformer.layer", _DISTIL, "vocab_transform", False, False),  # noqa: E501
    "electra":       Architecture("Electra", "electra", "encoder.layer", _BERT, "generator_predictions", True, False),
    "mpnet":         Architecture("MPNet", "mpnet", "encoder.layer", _MPNET, "lm_head", False, True),
    "megatron-bert": Architecture("MegatronBert", "bert", "encoder.layer", _BERT, "cls.predictions", True, False),
}
# fmt: on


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
