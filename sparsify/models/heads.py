"""Which task head a checkpoint has. Its weights decide, because configs often name a head that is not there."""

from collections.abc import Collection
from typing import Any

from sparsify.core.errors import InputError
from sparsify.core.progress import log
from sparsify.models.architectures import Architecture

CLASS_SUFFIXES = {
    "encoder": "Model",
    "classification": "ForSequenceClassification",
    "token-classification": "ForTokenClassification",
    "question-answering": "ForQuestionAnswering",
    "masked-lm": "ForMaskedLM",
}


def infer_head(config: dict[str, Any], architecture: Architecture, keys: Collection[str]) -> str:
    def holds(*prefixes: str) -> bool:
        return any(key.startswith(prefixes) for key in keys)

    classes = config.get("architectures")
    declared_class = str(classes[0]) if isinstance(classes, list) and classes else ""
    declared = next((head for head, suffix in CLASS_SUFFIXES.items() if declared_class.endswith(suffix)), None)
    present = {
        "question-answering": holds("qa_outputs."),
        "classification": holds("classifier."),
        "token-classification": holds("classifier.weight"),
        "masked-lm": holds(f"{architecture.lm_head}."),
    }
    if declared is not None and present.get(declared):
        return declared
    if declared in ("classification", "token-classification", "question-answering"):
        raise InputError(
            f"The config names {declared_class}, but the checkpoint has no weights for that head.",
            'Use a complete checkpoint, or correct "architectures" in config.json.',
        )
    if present["token-classification"] and not holds("pre_classifier."):
        # A lone classifier reads the pooler if it labels texts, and needs none if it labels tokens.
        pooled = architecture.base == "bert" and holds("bert.pooler.", "pooler.")
        head = "classification" if pooled else "token-classification"
        if pooled:
            log.warning('Taking the head for %s. If it labels tokens, set "architectures" in config.json.', head)
        return head
    return next((head for head, found in present.items() if found), "encoder")
