"""Gives back a file's lines as the program wrote them: decoded, and without colours, CI prefixes or wrapping."""

import codecs
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, pairwise
from pathlib import Path

from sparsify.core.errors import InputError

LONGEST_LINE = 32_000_000
_SAMPLE = 256_000
_USUAL_WIDTHS = (72, 80, 100, 120, 132, 160)

_ESCAPE = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]|\x1b\(B|\ufeff")
_VARYING = re.compile(r"\d++(?:[OE]\+?(?= ))?")  # GitLab marks a line's stream after a number
_TAG = r"\[\d\d/\d\d/\d{4}-|\[[VIWEXFU!]\] |\[TensorRT|\[TRT\]|&&&& |Layer\(\w+\): "
_RECORD = re.compile(rf"\s*(?:{_TAG}|Name: |Layers:|Bindings:|I/O Tensors:)")
_ANCHOR = re.compile(
    rf'{_TAG}|(?<!\{{ )(?<!Tactic)(?<!Tactic )Name: |\{{"Layers"|(?<=\s)"(?:Name|LayerType)": '
    r'|(?:, )?\{ "(?:name|startEnqMs)"'
)


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    """A log mixes the output of several programs, so Windows-1252 can turn up anywhere in UTF-8."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("sparsify-cp1252", _as_cp1252)


@contextmanager
def clean_lines(path: Path) -> Iterator[Iterator[str]]:
    """Lines that are not blank. One that is known to be whole ends in a newline."""
    with path.open("rb") as file:
        encoding = _encoding(file.peek(4096)[:4096])
        errors = "sparsify-cp1252" if encoding == "utf-8" else "replace"
        yield _restored(_plain_lines(io.TextIOWrapper(file, encoding, errors), path)) if encoding else iter(())


def starts_a_record(line: str) -> bool:
    return bool(_RECORD.match(line))


def _encoding(start: bytes) -> str | None:
    """None for a binary file, such as a plan.

    A log is streamed, so only its start can be asked. Given that, charset_normalizer takes coloured UTF-16 without a
    mark for UTF-8, and takes UTF-8 that is cut inside a character for binary.
    """
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > 0.4 * len(start) and min(even, odd) < 0.01 * len(start):
        return "utf-16-le" if odd > even else "utf-16-be"
    is_binary = len(re.findall(rb"[\x00-\x06\x0e-\x1a]", start)) > 0.01 * len(start)
    return None if is_binary else "utf-8"


def _plain_lines(file: io.TextIOWrapper, path: Path) -> Iterator[str]:
    while line := file.readline(LONGEST_LINE):
        if len(line) == LONGEST_LINE:
            raise _too_long(path)
        if "\x1b" in line or "\ufeff" in line:
            line = _ESCAPE.sub("", line)
        if not line.isascii():
            line = line.replace("\N{NO-BREAK SPACE}", " ")  # as copied from a web page
        if line not in ("", "\n"):
            yield line


def _too_long(where: object) -> InputError:
    return InputError(f"{where} has a line of over {LONGEST_LINE:,} characters.", "Give the file as TensorRT wrote it.")


def _restored(lines: Iterator[str]) -> Iterator[str]:
    # The sample starts where TensorRT's output does, which in a CI log may be far down.
    while (sample := _sample(lines)) and sum(map(len, sample)) > _SAMPLE:
        if any(_ANCHOR.search(line[:300]) for line in sample):
            break
        yield from sample
    yield from _as_sampled(lines, sample)


def _sample(lines: Iterator[str]) -> list[str]:
    sample, size = [], 0
    for line in lines:
        sample.append(line)
        if (size := size + len(line)) > _SAMPLE:
            break
    return sample


def _as_sampled(lines: Iterator[str], sample: list[str]) -> Iterator[str]:
    lines = chain(sample, lines)
    if sum(line.endswith((" \n", "\t\n")) for line in sample) > 0.8 * len(sample):  # a terminal padded them
        lines, sample = map(_trimmed, lines), list(map(_trimmed, sample))
    prefix = _find_prefix(sample)
    if prefix is None:
        return _unwrapped(lines, sample, str)

    def strip(line: str) -> str:
        found = prefix.match(line)
        return line[found.end() :] if found else line

    if sum(map(bool, map(prefix.match, sample))) >= 0.95 * (len(sample) - 1):
        return _unwrapped(map(strip, lines), list(map(strip, sample)), str)
    # The terminal wrapped lines that already had their prefix.
    return map(strip, _unwrapped(lines, sample, strip))


def _trimmed(line: str) -> str:
    return line.rstrip(" \t\n") + "\n" if line.endswith("\n") else line


def _find_prefix(sample: list[str]) -> re.Pattern[str] | None:
    """What a CI system or a logger puts before most of TensorRT's lines, with any digits in place of its digits."""
    anchors = filter(None, (_ANCHOR.search(line[:300]) for line in sample))
    prefixes = Counter(_VARYING.sub("0", anchor.string[: anchor.start()]) for anchor in anchors)
    texts = Counter(prefix.rstrip() for prefix in prefixes.elements())
    if not texts:
        return None
    text, count = texts.most_common(1)[0]
    if 2 * count <= texts.total() or '"' in text or not re.search(r"[\w|>]", text):
        return None
    gap = min(len(prefix) - len(text) for prefix in prefixes if prefix.rstrip() == text)
    return re.compile(re.escape(text).replace("0", _VARYING.pattern) + rf"[ \t]{{0,{gap}}}")


def _unwrapped(lines: Iterator[str], sample: list[str], strip: Callable[[str], str]) -> Iterator[str]:
    rows = [line.rstrip("\n") for line in sample]
    has_records = any(starts_a_record(strip(row)) for row in rows)
    # A few lines, such as the command that was typed, may not have been wrapped with the rest.
    lengths = sorted(map(len, rows), reverse=True)
    common = [length for length in lengths[:4] if lengths.count(length) >= 5]
    width = (common or lengths or [0])[0]

    def follows(row: str, following: str) -> bool:
        if len(row) > width or len(row) + 1 + len(following.partition(" ")[0]) + row.endswith(" ") < width:
            return False
        if "(Sparsity)" in row and "(Sparsity)" in following:  # whatever a logger put before them
            return False
        if not has_records:
            return len(row) == width or row.endswith(" ")
        inside_a_tensor = row.rstrip().endswith(("{", "Tactic")) and following.lstrip().startswith("Name: ")
        return inside_a_tensor or not starts_a_record(strip(following))

    breaks = [pair for pair in pairwise(rows) if follows(*pair)]
    # The longest line of any file fills the width, so one break alone proves little.
    if not (breaks and 40 <= width <= 500 and (breaks[1:] or width in _USUAL_WIDTHS)):
        return lines
    # The first line may have lost its beginning, so it has no say while others do.
    full = [len(row) >= width - 1 for row, _ in breaks[1:] or breaks]
    at_any_character, keeps_spaces = sum(full) >= 0.9 * len(full), any(row.endswith(" ") for row, _ in breaks)
    return _joined(lines, width, follows, at_any_character, keeps_spaces)


def _joined(
    lines: Iterable[str], width: int, follows: Callable[[str, str], bool], at_any_character: bool, keeps_spaces: bool
) -> Iterator[str]:
    parts: list[str] = []
    row = line = ""
    for number, line in enumerate(lines):
        following = line.rstrip("\n")
        if parts and follows(row, following) and (not at_any_character or len(row) >= width - 1):
            if at_any_character:
                # Copying from a terminal drops a last space, or the first character of all.
                if number > 1 or starts_a_record(row):
                    parts.append(" " * (width - len(row)))
            elif not keeps_spaces and not _breaks_a_word(row, following, width):
                parts.append(" ")
            if len(parts) * width > 2 * LONGEST_LINE:
                raise _too_long("The log")
        elif parts:
            yield "".join(parts) + "\n"
            parts = []
        parts.append(row := following)
    if parts:
        # A last line of the full width may have gone on.
        yield "".join(parts) + ("\n" if line.endswith("\n") and len(row) < width else "")


def _breaks_a_word(row: str, following: str, width: int) -> bool:
    too_long = len(row) == width and len(row.rpartition(" ")[2]) + len(following.partition(" ")[0]) > width
    return too_long or bool(re.search(r"\w-$", row[-2:]))
