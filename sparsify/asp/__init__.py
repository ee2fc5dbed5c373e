"""apex's ASP, for training scripts: `from sparsify.asp import ASP`."""

from typing import TYPE_CHECKING, Any

from sparsify.asp.api import ASP

if TYPE_CHECKING:
    from sparsify.asp.callback import ASPCallback

__all__ = ["ASP", "ASPCallback"]


def __getattr__(name: str) -> Any:
    if name != "ASPCallback":
        raise AttributeError(f"module 'sparsify.asp' has no attribute {name!r}")
    from sparsify.asp.callback import ASPCallback  # only a Trainer needs transformers' training code

    return ASPCallback
