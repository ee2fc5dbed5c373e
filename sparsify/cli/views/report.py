"""A report, in 100 columns."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sparsify.cli.terminal import WIDTH, printable, say, say_wrapped, table
from sparsify.reporting.block_names import BLOCK_MARK, Item, common_prefix, folded, group_blocks
from sparsify.reporting.formatting import dimensions, format_ms, format_speedup, percent, yes_no

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Iterable

    from sparsify.reporting.comparison import LayerChange
    from sparsify.reporting.result import ReportResult
    from sparsify.reporting.rows import Row


def show_report(result: ReportResult, every_row: bool = False) -> None:
    if result.layers:
        _show_layers(result.layers, every_row)
    if result.comparison and result.comparison.layers:
        _show_changes(result.comparison.layers, every_row)
    for line in (result.headline, *result.facts()):
        say_wrapped(line)
    for note in result.notes:
        say_wrapped(note, "Note: ")
    for number, problem in enumerate(result.diagnosis, 1):
        stake = "" if problem.share is None else f" [{percent(problem.share)} of the time]"
        say()
        say_wrapped(problem.summary + stake, f"{number}. ")
        say_wrapped(problem.advice, "   ")
        if problem.command:
            _show_command(problem.command)
    if result.gate_failures:
        say()
    for failure in result.gate_failures:
        say_wrapped(failure, "FAILED: ")


def _show_layers(rows: list[Row], every_row: bool) -> None:
    groups = _groups(rows, every_row, lambda x: (x.verdict, x.reason, x.shape, x.is_2_4, x.eligible, x.chosen, x.ran))
    firsts = [group[0] for _, group in groups]
    reasons = {reason: index for index, reason in enumerate(dict.fromkeys(row.reason for row in firsts), 1)}
    stages = {"2:4": "is_2_4", "eligible": "eligible", "chosen": "chosen", "ran": "ran"}
    _show_table(
        [name for name, _ in groups],
        {
            "shape": [dimensions(row.shape) for row in firsts],
            **{header: [yes_no(getattr(row, stage)) for row in firsts] for header, stage in stages.items()},
            "ms": [format_ms(_total(row.own_ms for row in group)) for _, group in groups],
            "verdict": [row.verdict for row in firsts],
            "why": [f"[{reasons[row.reason]}]" for row in firsts],
        },
    )
    for reason, index in reasons.items():
        say_wrapped(reason, f"[{index}] ")
    say()


def _show_changes(changes: list[LayerChange], every_row: bool) -> None:
    groups = _groups(changes, every_row, lambda x: (x.baseline_verdict, x.verdict, x.outcome))
    before = [_total(change.baseline_ms for change in group) for _, group in groups]
    after = [_total(change.time_ms for change in group) for _, group in groups]
    _show_table(
        [name for name, _ in groups],
        {
            "was": [group[0].baseline_verdict or "-" for _, group in groups],
            "is": [group[0].verdict or "-" for _, group in groups],
            "was ms": list(map(format_ms, before)),
            "ms": list(map(format_ms, after)),
            "speed": [
                format_speedup(old / new if old and new else None) for old, new in zip(before, after, strict=True)
            ],
            "outcome": [group[0].outcome for _, group in groups],
        },
    )


def _groups(items: list[Item], every_row: bool, alike: Callable[[Item], Hashable]) -> list[tuple[str, list[Item]]]:
    return [(item.name, [item]) for item in items] if every_row else group_blocks(items, alike)


def _total(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _show_table(names: list[str], columns: dict[str, list[str]]) -> None:
    """Columns that say nothing are left out, and names lose their common start, then their middle, to fit."""
    shown = {header: cells for header, cells in columns.items() if set(cells) != {"-"}}
    room = WIDTH - sum(2 + max(map(len, [header, *cells])) for header, cells in shown.items())
    names = [printable(folded(name) if len(name) > room else name) for name in names]
    prefix = common_prefix(names) if max(map(len, names)) > room else ""
    names = [_shortened(name.removeprefix(prefix), room) for name in names]
    table([_shortened(f"{prefix}*" if prefix else "layer", room), *shown], zip(names, *shown.values(), strict=True))
    say()


def _shortened(name: str, room: int) -> str:
    from rich.cells import cell_len

    if cell_len(name) <= room:
        return name
    room //= 1 if name.isascii() else 2
    # The block's number and the end of the name tell one row from the next.
    block = BLOCK_MARK.search(name)
    if block is None or len(block[0]) > room // 2:
        return _without_middle(name, room)
    after = _without_middle(name[block.end() :], room - len(block[0]) - min(block.start(), 3), start_share=0)
    return _without_middle(name[: block.start()], room - len(block[0]) - len(after), start_share=1) + block[0] + after


def _without_middle(text: str, room: int, start_share: float = 0.5) -> str:
    if len(text) <= room:
        return text
    start = int((room - 3) * start_share)
    return f"{text[:start]}...{text[len(text) - (room - 3 - start) :]}"


def _show_command(command: str) -> None:
    """Broken only in ways that a shell joins again."""
    line = "   $ " + printable(command)
    while len(line) > WIDTH and "'" not in line:
        space = line.rfind(" ", 8, WIDTH - 1)
        say(line[: space + 1 if space > 0 else WIDTH - 1] + "\\")
        line = "     " + line[space + 1 :] if space > 0 else line[WIDTH - 1 :]
    say(line)
