"""Which files of an old output sparsify may remove: those that it wrote, and no others."""

from collections.abc import Iterable
from pathlib import Path

from sparsify.core.errors import InputError, name_some
from sparsify.core.manifest import MANIFEST_NAME, read_manifest


def files_in(folder: Path) -> list[str]:
    """A folder's manifest lists these under `files`."""
    return sorted(x.relative_to(folder).as_posix() for x in folder.rglob("*") if x.is_symlink() or not x.is_dir())


def require_kind(folder: Path, kind: str) -> None:
    if not (folder / MANIFEST_NAME).is_file():
        raise InputError(
            f"The output {folder} already exists, and holds files that sparsify did not write.",
            "Choose a new or empty folder: --force replaces only sparsify's own outputs.",
        )
    if (found := read_manifest(folder / MANIFEST_NAME)["kind"]) != kind:
        raise InputError(f"{folder} holds the output of `{found}`, not of `{kind}`.", "Choose another folder.")


def require_only_own(folder: Path, usual: Iterable[str]) -> None:
    """`usual` are the files that count as sparsify's where no manifest lists them."""
    listed = read_manifest(folder / MANIFEST_NAME).get("files") if (folder / MANIFEST_NAME).is_file() else None
    own = {MANIFEST_NAME, *map(str, listed if isinstance(listed, list) else usual)}
    if strangers := [name for name in files_in(folder) if name not in own]:
        raise InputError(
            f"{folder} holds files that are not part of sparsify's output: {name_some(strangers)}.",
            "Replacing the folder would remove them. Move them out, or choose another folder.",
        )
