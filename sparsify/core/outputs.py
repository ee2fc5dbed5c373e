"""Outputs appear whole or not at all, never replace an input, and replace old ones only when forced."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from sparsify.core.errors import InputError
from sparsify.core.manifest import MANIFEST_NAME


def absolute(path: str | Path) -> Path:
    """An absolute path that keeps its links: a Hub snapshot's files are links with the only useful names."""
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100


def protect_inputs(output: Path, inputs: Iterable[Path]) -> None:
    for source in inputs:
        if source.resolve() == output.resolve():
            raise InputError(f"The output {output} is the input itself.", "Choose another output path.")
        if any(path.is_relative_to(output.resolve()) for path in (source.resolve(), source.parent.resolve())):
            raise InputError(f"The output {output} holds the input {source}.", "Choose another output path.")


def require_free_folder(folder: Path, inputs: Iterable[Path], force: bool) -> None:
    protect_inputs(folder, inputs)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"The output {folder} is a file, and a folder is needed.", "Choose another path.")
    if not folder.exists() or not any(folder.iterdir()):
        return
    if not (folder / MANIFEST_NAME).is_file():
        raise InputError(
            f"The output {folder} already exists, and holds files that sparsify did not write.",
            "Choose a new or empty folder: --force replaces only sparsify's own outputs.",
        )
    _require_force(folder, force)


def require_free_files(files: Iterable[Path], inputs: Sequence[Path], force: bool) -> None:
    for file in files:
        protect_inputs(file, inputs)
        if file.is_dir():
            raise InputError(f"The output {file} is a folder, and a file is needed.", "Choose another path.")
        if file.exists():
            _require_force(file, force)


def _require_force(path: Path, force: bool) -> None:
    if not force:
        raise InputError(f"The output {path} already exists.", "Pass --force to replace it, or choose another.")


@contextmanager
def staged_folder(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, which becomes `folder` if the block succeeds."""
    folder = folder.resolve()
    with workspace(folder) as scratch:
        staged = scratch / "new"
        staged.mkdir()
        yield staged
        if folder.is_dir() and not any(folder.iterdir()) and folder == Path.cwd():
            # Swapping it would leave the user's shell in a deleted folder.
            _swap([(item, folder / item.name) for item in staged.iterdir()], scratch)
        else:
            _swap([(staged, folder)], scratch)


@contextmanager
def staged_files(main: Path, companions: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield a folder to write `main` and its companions in; they move into place if the block succeeds.

    `main` arrives last. An old companion that was not written again is removed.
    """
    with workspace(main) as scratch:
        staged = scratch / "new"
        staged.mkdir()
        yield staged
        _swap([(staged / file.name, file) for file in (*companions, main)], scratch)


def write_text(path: Path, text: str) -> None:
    with staged_files(path) as folder:
        (folder / path.name).write_text(text, encoding="utf-8")


def _swap(moves: list[tuple[Path, Path]], scratch: Path) -> None:
    if len(moves) == 1 and moves[0][0].is_file():
        moves[0][0].replace(moves[0][1])
        return
    away = [(target, scratch / f"old-{index}") for index, (_, target) in enumerate(reversed(moves))]
    done: list[tuple[Path, Path]] = []
    try:
        for source, target in away + moves:
            if source.exists():
                done.append((source, target))
                source.rename(target)
    except BaseException:
        for source, target in reversed(done):
            with suppress(OSError):
                target.rename(source)
        raise


@contextmanager
def workspace(output: Path) -> Iterator[Path]:
    """A scratch folder beside `output`, on its file system, that one process at a time can hold."""
    home = output.with_name(f".{output.name}.partial")
    new_parents = [parent for parent in home.parents if not parent.exists()]
    lock = FileLock(home / "lock")
    try:
        home.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another sparsify is writing {output}.", "Wait for it, or choose another output.") from None
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}.", "Choose another output path.") from error
    try:
        for left_by_a_kill in home.glob("work-*"):
            shutil.rmtree(left_by_a_kill, ignore_errors=True)
        yield Path(tempfile.mkdtemp(prefix="work-", dir=home))
    finally:
        shutil.rmtree(home, ignore_errors=True)
        lock.release()
        for parent in new_parents:
            with suppress(OSError):
                parent.rmdir()
