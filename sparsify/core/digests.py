"""Hashes that tell whether saved work still matches its inputs."""

import hashlib
from collections.abc import Iterable
from pathlib import Path


def digest(paths: Iterable[Path]) -> str | None:
    """A hash of the files' names and contents, or None if there are none. Released ledgers hold these, so it stays."""
    total = hashlib.sha256()
    files = [file for file in paths if file.is_file()]
    for file in files:
        with file.open("rb") as stream:
            total.update(file.name.encode(errors="replace") + hashlib.file_digest(stream, "sha256").digest())
    return total.hexdigest() if files else None


def digest_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
