"""Lists a folder of pictures. A subfolder's name is the label of those in it."""

import glob
from pathlib import Path

from sparsify.core.errors import InputError, name_some
from sparsify.core.progress import log

_LITTER = ("thumbs.db", "desktop.ini", "__macosx")


def files_under(folder: Path) -> list[Path]:
    """Through links too. Hidden files, and those that a desktop leaves, are not data."""
    names = map(Path, sorted(glob.glob("**", root_dir=folder, recursive=True)))  # noqa: PTH207
    listed = (folder / name for name in names if not any(part.lower() in _LITTER for part in name.parts))
    return [path for path in listed if not path.is_dir()]


def list_pictures(folder: Path) -> list[Path]:
    """Only their headers are read."""
    verdicts = {path: _is_picture(path) for path in files_under(folder)}
    others = [str(path.relative_to(folder)) for path, is_picture in verdicts.items() if not is_picture]
    if len(others) == len(verdicts):
        held = f" It holds {name_some(others)}." if others else ""
        raise InputError(f"The data {folder} is a folder with no pictures.{held}", "For texts, name the file.")
    if others:
        log.warning("These files in %s are no pictures, and are left out: %s.", folder.name, name_some(others, 20))
    return [path for path, is_picture in verdicts.items() if is_picture]


def _is_picture(path: Path) -> bool:
    from PIL import Image

    if not path.is_file():
        return False
    try:
        with Image.open(path) as picture:
            return picture.format != "EPS"  # which is a program, and Pillow would run it
    except Image.DecompressionBombError as error:
        raise InputError(f"The picture {path} is too large ({error})", "Scale it down.") from error
    except (OSError, ValueError):
        return False
