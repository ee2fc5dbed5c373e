"""A log's lists of eligible and chosen layers. A wrong reading here is a wrong verdict, so each is checked.

TensorRT chooses only among the eligible, and from version 10 it counts each list.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from sparsify.reporting.evidence import Compilation, SparsityLists

_HEADER = re.compile(
    r"\(Sparsity\) (?:(?P<eligible>Layers eligible for sparse math:"
    r"|Found \d+ layer\(s\) eligible to use sparse tactics:?)"
    r"|TRT inference plan picked sparse implementation for layers:|Chose \d+ layer\(s\) using sparse tactics:?)"
)
# Left by Triton's quotes, and by line ends and colours that became plain text.
_RESIDUE = re.compile(r'(?:"|\^M|(?:\^\[)?\[0?m){1,4}$')
_WIDEST_TERMINAL = 500


@dataclass(frozen=True)
class ListLine:
    is_eligible: bool
    by_compiler: bool
    count: int | None  # None up to TensorRT 8.5
    text: str
    following: list[str]  # the lines that may be its wrapped rest

    @property
    def has_names(self) -> bool:
        return bool(self.text.strip() or self.following)


def parse_line(line: str, following: list[str]) -> ListLine | None:
    width = len(line)
    found = None if following and following[0].startswith(":") else _HEADER.search(line)
    for gap in ("", " ") if following and not found else ():
        if found := _HEADER.search(joined := line.rstrip("\n") + gap + following[0]):
            line, following = joined, following[1:]
            break
    if found is None:
        return None
    count = re.search(r"\d{1,9}", found[0])
    by_compiler = "(foreignNode)" in line[: found.start()]
    text, rest = line[found.end() :], following if width <= _WIDEST_TERMINAL else []
    if not found[0].endswith(":"):  # the line gives only a count
        text, rest = "\n", []
    return ListLine(bool(found["eligible"]), by_compiler, int(count[0]) if count else None, text, rest)


@dataclass
class ListPairs:
    eligible: dict[str, None] = field(default_factory=dict)
    chosen: dict[str, None] = field(default_factory=dict)
    is_answered: bool = False  # the last list is a whole one of chosen layers
    knows_eligible: bool = False  # the last list of eligible layers was whole
    is_whole: bool = False  # as `is_answered`, but a count is enough
    compilations: dict[Compilation, None] = field(default_factory=dict)
    unnamed: dict[tuple[int, int], None] = field(default_factory=dict)
    _last_eligible: tuple[str, ...] = ()
    _last_count: int | None = None  # of a list of eligible layers that had no names

    def take(self, line: ListLine) -> int:
        """Returns how many of the following lines were the list's."""
        if line.is_eligible:
            names, used, self.knows_eligible = _eligible(line)
            self.eligible.update(dict.fromkeys(names))
            self._last_eligible, self._last_count = tuple(names), None if names else line.count
            self.is_answered = self.is_whole = False
            return used
        names, used, self.is_answered = _chosen(line, self.eligible if self.knows_eligible else None)
        self.chosen.update(dict.fromkeys(names))
        if self._last_count and line.count is not None and not names:
            self.unnamed[self._last_count, line.count] = None
        else:
            self.compilations[Compilation(self._last_eligible, tuple(names))] = None
        self.is_whole = self.is_answered or bool(self._last_count and not line.has_names)
        self._last_eligible, self._last_count = (), None
        return used

    def lists(self) -> SparsityLists:
        return SparsityLists(
            list(self.eligible),
            list(self.chosen),
            complete=self.is_answered and not any(chosen for _, chosen in self.unnamed),
            knows_eligible=self.knows_eligible and not self.unnamed,
            compilations=list(self.compilations),
            unnamed=list(self.unnamed),
        )


def _eligible(line: ListLine) -> tuple[list[str], int, bool]:
    """The list of chosen layers is logged next, so only this list's own rest can stand between them."""
    rows = [line.text]
    commas = line.text.count(",")
    for row in line.following:
        is_full = line.count is not None and commas + 1 >= line.count
        if line.count == 0 or (is_full and " " in row.strip() and "+" not in row and "," not in row):
            break
        rows.append(row)
        commas += row.count(",")
    names = _names("".join(row.rstrip("\n") for row in rows))
    if not rows[-1].endswith("\n") and line.count != 0:
        return names[:-1], len(rows) - 1, False  # the last name may be half of one
    return names[: line.count], len(rows) - 1, len(names) >= (line.count or 0)


def _chosen(line: ListLine, eligible: Collection[str] | None) -> tuple[list[str], int, bool]:
    if line.count == 0:
        return [], 0, True
    names, last_row, used = _names(line.text), line.text, 0
    if eligible is None:
        is_whole = last_row.endswith("\n") and (len(names) == line.count or not (line.count or line.following))
        return names[: line.count] if is_whole else names[:-1], 0, is_whole
    for row in line.following:
        is_open = bool(names) and not last_row.rstrip().endswith(",")
        more = _continued(names[-1] if is_open else "", row, eligible)
        if not more:
            break
        if is_open:
            names.pop()
        names += more
        last_row, used = row, used + 1
    known = [name for name in names if name in eligible]
    if not last_row.endswith("\n"):
        if names and [name for name in eligible if name.startswith(names[-1])] != names[-1:]:
            return [name for name in names[:-1] if name in eligible], used, False
        if line.count is None:
            return known, used, len(known) == len(eligible) or not (names or line.text)
    return known, used, known == names and len(names) == (line.count or len(names)) and not last_row.endswith(",\n")


def _continued(start: str, row: str, eligible: Collection[str]) -> list[str]:
    """The names in `start` and `row` together, if they are eligible ones or the beginning of one."""
    for gap in ("", " "):
        *whole, last = _names(start + gap + row) or [""]
        if last and all(name in eligible for name in whole) and any(name.startswith(last) for name in eligible):
            return [*whole, last]
    return []


def _names(text: str) -> list[str]:
    """Split at commas outside brackets, which fused names such as `PWN(a, b)` have."""
    names: list[list[str]] = []
    depth = 0
    text = text.strip()
    for part in (text[:-20] + _RESIDUE.sub("", text[-20:])).split(","):
        if depth <= 0:
            names.append([])
            depth = 0
        names[-1].append(part)
        depth += sum(map(part.count, "([{")) - sum(map(part.count, ")]}"))
    return [name for parts in names if (name := ",".join(parts).strip())]
