"""Outputs appear whole or not at all, never replace an input, and replace old ones only when forced."""

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from sparsify.core.errors import InputError
from sparsify.core.ownership import files_in, require_kind, require_only_own


def is_disk_full(error: OSError) -> bool:
    # NumPy gives no error number, only how much it wrote.
    cut_short = error.errno is None and re.search(r"\d+ requested and \d+ written", str(error))
    return bool(cut_short) or error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def os_errors(path: Path) -> Iterator[None]:
    """Libraries hide a failed write: Rust's in the text of their own error, and torch behind a later one."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        if number := re.search(r"\(os error (\d+)\)", str(error)):
            raise OSError(int(number[1]), os.strerror(int(number[1])), path.name) from error
        if isinstance(error.__context__, OSError):
            raise error.__context__ from None
        raise


def absolute(path: str | Path) -> Path:
    """An absolute path that keeps its links: a Hub snapshot's files are links with the only useful names."""
    return Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111


def protect_inputs(output: Path, inputs: Iterable[Path]) -> None:
    for source in inputs:
        if source.resolve() == output.resolve():
            raise InputError(f"The output {output} is the input itself.", "Choose another output path.")
        if any(path.is_relative_to(output.resolve()) for path in (source.resolve(), source.parent.resolve())):
            raise InputError(f"The output {output} holds the input {source}.", "Choose another output path.")


def require_free_folder(folder: Path, kind: str, usual: Iterable[str], inputs: Iterable[Path], force: bool) -> None:
    """For a folder that is replaced whole. `usual` are its files, if an old one does not list them."""
    if holds_output(folder, kind, inputs):
        require_only_own(folder, usual)
        _require_force(folder, force)


def holds_output(folder: Path, kind: str, inputs: Iterable[Path]) -> bool:
    """False for a new or empty folder. Anything else but an output of this kind is refused."""
    protect_inputs(folder, inputs)
    clear_after_kill(folder.resolve())
    if folder.is_mount():
        raise InputError(f"The output {folder} is a mount point, which cannot be replaced.", "Name a folder inside it.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"The output {folder} is a file, and a folder is needed.", "Choose another path.")
    if not folder.exists() or not any(folder.iterdir()):
        return False
    require_kind(folder, kind)
    return True


def require_free_files(files: Iterable[Path], inputs: Sequence[Path], force: bool) -> None:
    for file in files:
        protect_inputs(file, inputs)
        clear_after_kill(file)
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
        staged = scratch / "new" / folder.name
        staged.mkdir(parents=True)
        before = set(files_in(folder))
        yield staged
        # The work may have taken hours. What someone put there meanwhile stays.
        for name in set(files_in(folder)) - before - set(files_in(staged)):
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(folder / name, staged / name, follow_symlinks=False)
        names = [Path(folder.name)]
        if folder.is_dir() and not any(folder.iterdir()) and folder == Path.cwd():
            # Swapping it would leave the user's shell in a deleted folder.
            names = [Path(folder.name, item.name) for item in staged.iterdir()]
        _swap(scratch, folder.parent, names)


@contextmanager
def staged_files(main: Path, companions: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield a folder to write `main` and its companions in; they move into place if the block succeeds.

    `main` arrives last. An old companion that was not written again is removed.
    """
    with workspace(main) as scratch:
        staged = scratch / "new"
        staged.mkdir()
        yield staged
        _swap(scratch, main.parent, [Path(file.name) for file in (*companions, main)])


def write_text(path: Path, text: str) -> None:
    with staged_files(path) as folder:
        (folder / path.name).write_text(text, encoding="utf-8")


def _swap(scratch: Path, parent: Path, names: list[Path]) -> None:
    """Several renames cannot be one step, so the scratch folder records enough for `_undo_swap`, even after a kill."""
    new, old, arriving = scratch / "new", scratch / "old", scratch / "arriving"
    if len(names) == 1 and (new / names[0]).is_file():
        (new / names[0]).replace(parent / names[0])
        return
    written = [name for name in names if (new / name).exists()]
    old.mkdir()
    for name in written:
        (arriving / name).parent.mkdir(parents=True, exist_ok=True)
        (arriving / name).touch()
    for name in reversed(names):
        if (parent / name).exists():
            (parent / name).rename(old / name)
    for name in written:
        (new / name).rename(parent / name)


def _undo_swap(scratch: Path, output: Path) -> None:
    """If the swap stopped halfway, take back what had arrived, and put back the old output with its main file last."""
    new, old, arriving = scratch / "new", scratch / "old", scratch / "arriving"
    names = [marker.relative_to(arriving) for marker in arriving.rglob("*") if marker.is_file()]
    if any((new / name).exists() for name in names):
        for name in names:
            if not (new / name).exists():
                with suppress(FileNotFoundError):
                    (output.parent / name).rename(new / name)
        for item in sorted(old.iterdir(), key=lambda item: item.name == output.name):
            if (output.parent / item.name).exists():
                raise InputError(
                    f"An interrupted sparsify left the old {item.name} in {old}, and another has its place now.",
                    "Remove the one that you do not need.",
                )
            item.rename(output.parent / item.name)
    # First, or a kill while the scratch folder is removed would make it tell another story.
    with suppress(FileNotFoundError):
        arriving.rename(scratch / "settled")


def clear_after_kill(output: Path) -> None:
    """Put back the old output if a killed process had moved it, and remove that process's scratch files."""
    if output.name and _home(output).is_dir():
        with workspace(output):
            pass


def _home(output: Path) -> Path:
    return output.with_name(f".{output.name}.partial")


@contextmanager
def workspace(output: Path) -> Iterator[Path]:
    """A scratch folder beside `output`, on its file system, that one process at a time can hold."""
    home = _home(output)
    new_parents = [parent for parent in home.parents if not parent.exists()]
    try:
        with _locked(home, output):
            _clear(home, output)
            try:
                yield Path(tempfile.mkdtemp(prefix="work-", dir=home))
            finally:
                _clear(home, output)
    finally:
        for folder in (home, *new_parents):
            with suppress(OSError):
                folder.rmdir()


@contextmanager
def _locked(home: Path, output: Path) -> Iterator[None]:
    if home.is_symlink():
        raise InputError(f"{home} is a link, where sparsify keeps its scratch files.", "Remove it.")
    lock = FileLock(home / "lock")
    try:
        home.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another sparsify is writing {output}.", "Wait for it, or choose another output.") from None
    except OSError as error:
        if is_disk_full(error):
            raise
        raise InputError(f"Cannot write {output}: {error.strerror}.", "Choose another output path.") from error
    try:
        yield
    finally:
        # While it is still held: afterwards, the file could be another process's lock.
        with suppress(OSError):
            (home / "lock").unlink()
        lock.release()


def _clear(home: Path, output: Path) -> None:
    for scratch in home.glob("work-*"):
        _undo_swap(scratch, output)
        shutil.rmtree(scratch, ignore_errors=True)
