"""From a config to its family, or to the reason why sparsify does not take the model."""

from typing import Any

from sparsify.core.errors import InputError
from sparsify.models.families import FAMILIES, Family, declared_class

_GENERATORS = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")
_NO_GENERATION = "sparsify is for encoders, embedders and classifiers. Text generation is out of its scope."


def is_generator(config: dict[str, Any]) -> bool:
    return declared_class(config).endswith(_GENERATORS)


def family_of(config: dict[str, Any], source: str, embeds: bool = False) -> Family:
    """`embeds` says that sentence-transformers' files make an embedder of it, whatever its class."""
    model_type, named = config.get("model_type"), ", ".join(FAMILIES)
    if not isinstance(model_type, str):
        raise InputError(f"The config.json of {source} has no model_type.", f"Add it. The usual ones are: {named}.")
    if config.get("is_decoder") or config.get("add_cross_attention"):
        raise InputError(f"{source} is configured as a decoder, which is unsupported.", "Use an encoder.")
    if model_type in FAMILIES:
        return FAMILIES[model_type]
    if is_generator(config) and not embeds:
        raise InputError(f"{source} is a {declared_class(config)}, which generates text.", _NO_GENERATION)
    from sparsify.models.outline import find_family  # imports torch

    if (family := find_family(config)) is None:
        raise InputError(
            f"{source} has the unsupported architecture {model_type!r}, which transformers does not have.",
            f"Export it to ONNX, and give that file. The tested model types are: {named}.",
        )
    if family.has_decoder:
        raise InputError(f"{source} is an encoder with a decoder, which generates text.", _NO_GENERATION)
    return family
