"""Errors that carry a cause, a fix and the command's exit code."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

OUR_FAULT = "Nothing was written. `sparsify doctor` lists the library versions to quote in a bug report."


class SparsifyError(Exception):
    """The work failed. The base of sparsify's other errors; `exit_code` is that of the command.

    Args:
        cause: What went wrong.
        fix: What to do about it.
    """

    exit_code = 1

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(f"{cause} {fix}".strip())
        self.cause = cause
        self.fix = fix


class InputError(SparsifyError):
    """Bad usage or bad input."""

    exit_code = 2


class GateError(SparsifyError):
    """A result did not pass its check."""

    exit_code = 3


class UnavailableError(SparsifyError):
    """The work needs a GPU or a TensorRT that is not here."""

    exit_code = 4


def suggestion(word: str, choices: Iterable[str]) -> str:
    close = get_close_matches(word.lower(), list(choices), n=1)
    return f"Did you mean {close[0]!r}? " if close else ""


def require_choice(what: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"Unknown {what} {value!r}.", f"{suggestion(value, choices)}Use one of: {', '.join(choices)}.")


def first_line(error: BaseException) -> str:
    """A library's message, short enough to quote inside one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:300].rstrip(". ") if lines else type(error).__name__


def name_some(names: Iterable[str], most: int = 3) -> str:
    ordered = list(names)
    rest = f" and {len(ordered) - most} more" if len(ordered) > most else ""
    return ", ".join(ordered[:most]) + rest
