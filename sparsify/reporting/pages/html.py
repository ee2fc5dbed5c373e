"""One HTML file that needs no network."""

import base64
import hashlib
import inspect
from dataclasses import dataclass
from importlib.resources import files

from sparsify.reporting import formatting
from sparsify.reporting.block_names import split_name
from sparsify.reporting.result import ReportResult
from sparsify.reporting.rows import Row

_MOST_BARS = 24
_MOST_PROJECTIONS = 40


@dataclass(frozen=True)
class _VerdictMap:
    title: str
    blocks: list[int]
    projections: dict[str, dict[int, Row]]


def to_html(result: ReportResult) -> str:
    from jinja2 import Environment, StrictUndefined

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(inspect.getmembers(formatting, inspect.isfunction))
    page, style, script = (
        (files(__package__) / f"report.{suffix}").read_text(encoding="utf-8") for suffix in ("html.j2", "css", "js")
    )
    maps, others = _maps(result.layers)
    timed = result.profile.layers if result.profile else []
    labels = {
        row.engine_layer: " + ".join([row.name, *(split_name(x)[2] or x for x in row.merged_with)])
        for row in reversed(result.layers)
    }
    return environment.from_string(page).render(
        report=result,
        maps=maps,
        others=others,
        bars=timed[:_MOST_BARS],
        unshown=timed[_MOST_BARS:],
        labels=labels,
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _maps(rows: list[Row]) -> tuple[list[_VerdictMap], list[Row]]:
    """A grid for each stack of blocks, and the rows that have no place in one."""
    stacks: dict[str, dict[str, dict[int, Row]]] = {}
    others = []
    for row in rows:
        before, number, after = split_name(row.name)
        if number is None:
            others.append(row)
            continue
        stack, projection = stacks.setdefault(before, {}), after.strip("./_")
        if number in stack.get(projection, ()) or len(stack.keys() | {projection}) > _MOST_PROJECTIONS:
            others.append(row)
        else:
            stack.setdefault(projection, {})[number] = row
    return [
        _VerdictMap(title.strip("./_"), sorted({number for blocks in stack.values() for number in blocks}), stack)
        for title, stack in stacks.items()
    ], others
