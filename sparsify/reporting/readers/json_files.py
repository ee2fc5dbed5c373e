"""Layer, profile and timing JSON, entry by entry: `json.loads` would give nothing of a damaged file."""

import io
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sparsify.core.errors import InputError
from sparsify.reporting.evidence import Evidence, LayerTime, Timing
from sparsify.reporting.readers import layers

LARGEST_JSON = 128_000_000
_MOST_FAULTS = 20
_LAYERS = re.compile(r'"Layers"\s*:\s*\[')
_BETWEEN = re.compile(r"[\s,]*")
_ENTRY = re.compile(r'\{\s*"(?:Name"\s*:\s*"[^"]*"\s*,\s*"LayerType|name"\s*:\s*"[^"]*"\s*,\s*"timeMs|startEnqMs)"')
_DECODER = json.JSONDecoder(strict=False)  # Metadata can hold raw separator characters


def join_json(lines: Iterable[str], path: Path) -> str:
    """Without line breaks, which mends strings that a terminal wrapped."""
    text = io.StringIO()
    for line in lines:
        text.write(line.rstrip("\n"))
        if text.tell() > LARGEST_JSON:
            raise InputError(f"{path} holds over {LARGEST_JSON:,} characters of JSON.", "Give TensorRT's own file.")
    return text.getvalue()


def evidence_from_json(text: str, path: Path) -> Evidence | None:
    listed = _LAYERS.search(text)
    opening = listed or re.match(r'[^\[{"]*\[(?=\s*[{"])', text)
    first = opening or _ENTRY.search(text)
    if first is None:
        return None
    entries, whole = _entries(text, opening.end() if opening else first.start(), path)
    records = [entry for entry in entries if isinstance(entry, dict)]
    found = map(layers.from_json, entries if listed else (each for each in records if "LayerType" in each))
    evidence = Evidence(layers=list(filter(None, found)), times=_layer_times(records))
    if times := [time for each in records if (time := _number(each.get("computeMs")))]:
        evidence.timing = Timing.of(times)
    if not (evidence.layers or evidence.times or evidence.timing):
        if listed and not whole:
            raise InputError(f"{path} is cut short or damaged before its first whole layer.", "Save it again.")
        return None
    whole = whole and (not listed or len(evidence.layers) == len(entries))
    whole = whole and all(isinstance(each.get("name"), str) for each in records if "averageMs" in each)
    if not (whole and opening):
        evidence.cut_short = bool(evidence.layers)
        evidence.note_flaw(f"{path.name} is cut short or damaged. Its whole entries were read.")
    elif listed and _LAYERS.search(text, listed.end()):
        evidence.note_flaw(f"{path.name} holds several lists of layers. The first was read.")
    else:
        evidence.has_all_layers = bool(evidence.layers or evidence.times)
    return evidence


def _entries(text: str, at: int, path: Path) -> tuple[list[Any], bool]:
    entries: list[Any] = []
    faults = 0
    while faults <= _MOST_FAULTS:
        at = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]
        if text[at : at + 1] == "]":
            return entries, not faults
        try:
            entry, at = _DECODER.raw_decode(text, at)
            entries.append(entry)
        except (ValueError, RecursionError):
            faults += 1
            if (following := _ENTRY.search(text, at + 1)) is None:
                break
            at = following.start()
        if len(entries) > 5 * layers.MOST_LAYERS:
            raise InputError(f"{path} holds over {5 * layers.MOST_LAYERS:,} entries.", "Give TensorRT's own file.")
    return entries, False


def _layer_times(records: list[dict[str, Any]]) -> dict[str, LayerTime]:
    times: dict[str, LayerTime] = {}
    for record in records:
        name, ms = record.get("name"), _number(record.get("averageMs"))
        if isinstance(name, str) and ms is not None:
            add_time(times, name, LayerTime(ms, _number(record.get("percentage"))))
    return times


def add_time(times: dict[str, LayerTime], name: str, time: LayerTime) -> None:
    """Layers can share a name."""
    if earlier := times.get(name):
        time = LayerTime(earlier.ms + time.ms, (earlier.percent or 0) + (time.percent or 0))
    times[name] = time


def _number(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and (value == 0 or 1e-12 < value < 1e12) else None
