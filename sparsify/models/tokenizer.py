"""Loads the tokenizer of a model folder."""

from pathlib import Path
from typing import Any

import transformers

from sparsify.core.errors import InputError, first_line
from sparsify.models.files import has_tokenizer
from sparsify.models.loading import quiet_transformers

_FIX = "Name a folder or a Hub id that has the model's tokenizer with --tokenizer."


def load_tokenizer(folder: Path, trust_remote_code: bool = False, words: bool = False) -> Any:
    """With `words`, it takes lists of words, before each of which a byte-level tokenizer must see a space."""
    options = {"add_prefix_space": True} if words else {}
    # Given no files, transformers makes up a tokenizer that knows only its special tokens.
    if not has_tokenizer(folder):
        raise InputError(f"{folder} has no tokenizer files.", _FIX)
    try:
        with quiet_transformers():
            return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code, **options)
    except Exception as error:  # tokenizers raises a bare Exception for a damaged file
        raise InputError(f"Cannot load the tokenizer in {folder} ({first_line(error)}).", _FIX) from error
