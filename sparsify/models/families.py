"""The families of models that sparsify knows, one row each.

A row says where things are. It never says what a block computes: calibration learns that from the model's own forward
pass.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from sparsify.core.errors import InputError

LinearRole = Literal["query", "key", "value", "query_key_value", "attention_output", "mlp_gate", "mlp_up", "mlp_down"]
ChannelSet = Literal["values", "mlp", "residual"]


@dataclass(frozen=True, kw_only=True)
class Family:
    class_prefix: str  # of transformers' classes
    base: str  # the attribute under which a model with a head holds the encoder
    blocks: str  # the list of blocks, inside the encoder
    linears: Mapping[str, LinearRole]  # by their names inside a block, in the order that they run
    lm_head: str
    permutable: tuple[ChannelSet, ...] = ()
    token_types: bool = False  # whether its tokenizers give `token_type_ids`
    classifies_pooled: bool = False  # whether its head for texts is one Linear after the pooler
    positions_follow_padding: bool = False  # whether position ids start after the padding id
    takes_additive_mask: bool = False  # whether a 4-D mask of the padding can stand for the mask that it would make

    def linears_in(self, *roles: LinearRole) -> list[str]:
        return [name for name, role in self.linears.items() if role in roles]


def _six_linears(query: str, key: str, value: str, output: str, up: str, down: str) -> dict[str, LinearRole]:
    return {query: "query", key: "key", value: "value", output: "attention_output", up: "mlp_up", down: "mlp_down"}


_MLP = ("intermediate.dense", "output.dense")
_BERT_LIKE = Family(
    class_prefix="Bert",
    base="bert",
    blocks="encoder.layer",
    linears=_six_linears(
        "attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense", *_MLP
    ),
    lm_head="cls.predictions",
    permutable=("values", "mlp", "residual"),
    token_types=True,
    takes_additive_mask=True,
)
_BERT = replace(_BERT_LIKE, classifies_pooled=True)
_ROBERTA = replace(
    _BERT_LIKE,
    class_prefix="Roberta",
    base="roberta",
    lm_head="lm_head",
    token_types=False,
    positions_follow_padding=True,
)

FAMILIES = {
    "bert": _BERT,
    "roberta": _ROBERTA,
    "xlm-roberta": replace(_ROBERTA, class_prefix="XLMRoberta"),
    "distilbert": replace(
        _BERT_LIKE,
        class_prefix="DistilBert",
        base="distilbert",
        blocks="transformer.layer",
        linears=_six_linears(
            "attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin", "ffn.lin1", "ffn.lin2"
        ),
        lm_head="vocab_transform",
        token_types=False,
    ),
    "electra": replace(_BERT_LIKE, class_prefix="Electra", base="electra", lm_head="generator_predictions"),
    "mpnet": replace(
        _ROBERTA,
        class_prefix="MPNet",
        base="mpnet",
        linears=_six_linears("attention.attn.q", "attention.attn.k", "attention.attn.v", "attention.attn.o", *_MLP),
    ),
    "megatron-bert": replace(_BERT, class_prefix="MegatronBert"),
}


def family_of(config: dict[str, Any], source: str) -> Family:
    model_type = config.get("model_type")
    supported = f"The supported model types are: {', '.join(FAMILIES)}."
    if not isinstance(model_type, str):
        raise InputError(f"The config.json of {source} has no model_type.", f"Add it. {supported}")
    if model_type not in FAMILIES:
        raise InputError(f"{source} has the unsupported architecture {model_type!r}.", supported)
    if config.get("is_decoder") or config.get("add_cross_attention"):
        raise InputError(f"{source} is configured as a decoder, which is unsupported.", "Use an encoder.")
    return FAMILIES[model_type]
