"""A transformer repeats one block. Its layers' names differ only in the block's number."""

import os
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import groupby
from typing import Protocol, TypeVar

from sparsify.reporting.evidence import source_name

_BLOCK = r"(?:layers?|blocks?|encoder|decoder|\bh)[./_]?"
_NUMBER = re.compile(rf"{_BLOCK}(\d{{1,4}})(?=[./_])", re.IGNORECASE)
BLOCK_MARK = re.compile(rf"{_BLOCK}(?:\d{{1,4}}|\{{[-\d,]+\}})[./_]", re.IGNORECASE)  # of one block, or of a group


class _Named(Protocol):
    @property
    def name(self) -> str: ...


Item = TypeVar("Item", bound=_Named)


def folded(name: str) -> str:
    """A merged GEMM's name with the shared parts once: `a/q/MatMul+a/k/MatMul` is `a/{q,k}/MatMul`."""
    names = source_name(name).split("+")
    if len(names) < 2 or " " in name:
        return name
    parts = [re.split(r"(?<=[./])", each) for each in names]
    start = _shared(parts)
    end = _shared([each[start:][::-1] for each in parts])
    if not start:
        return name
    before, after = "".join(parts[0][:start]), "".join(parts[0][len(parts[0]) - end :])
    middles = ["".join(each[start : len(each) - end]) for each in parts]
    joint = middles[0][-1] if end else ""
    return before + "{" + ",".join(each.rstrip("./") for each in middles) + "}" + joint + after


def _shared(lists: list[list[str]]) -> int:
    """How many first items they share, short of the whole of any."""
    return min(len(os.path.commonprefix(lists)), min(map(len, lists)) - 1)  # noqa: RUF071


def split_name(name: str) -> tuple[str, int | None, str]:
    """What stands before the block's number, the number, and the projection after it."""
    found = _NUMBER.search(name := folded(name))
    if found is None:
        return name, None, ""
    return name[: found.start(1)], int(found[1]), source_name(name[found.end(1) :])


def group_blocks(items: Iterable[Item], alike: Callable[[Item], Hashable]) -> list[tuple[str, list[Item]]]:
    """Items that are one projection of several blocks, and alike, under a name such as `layer.{0-5}.query`."""
    groups: dict[Hashable, list[Item]] = {}
    for index, item in enumerate(items):
        before, number, after = split_name(item.name)
        groups.setdefault(index if number is None else (before, after, alike(item)), []).append(item)
    return [(_group_name(group), group) for group in groups.values()]


def common_prefix(names: Sequence[str]) -> str:
    """Whole parts only, up to the one before the block's number."""
    shared = os.path.commonprefix([split_name(name.partition("{")[0] + "0.")[0] for name in names])  # noqa: RUF071
    prefix = shared[: max(map(shared.rstrip("./").rfind, "./")) + 1]
    return prefix if len(names) > 1 and prefix != "/" else ""


def _group_name(group: Sequence[_Named]) -> str:
    if len(group) == 1:
        return group[0].name
    before, _, after = split_name(group[0].name)
    numbers = sorted({split_name(item.name)[1] or 0 for item in group})
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return before + "{" + ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs) + "}" + after
