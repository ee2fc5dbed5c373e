"""Logs of trtexec, TensorRT's Python logger, Polygraphy and TensorRT-RTX, read in one pass."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, takewhile
from pathlib import Path

from sparsify.core.errors import InputError
from sparsify.reporting.evidence import EngineLayer, Evidence, LayerTime
from sparsify.reporting.merging import merge_layers
from sparsify.reporting.readers import facts, layers
from sparsify.reporting.readers.json_files import add_time, evidence_from_json, join_json
from sparsify.reporting.readers.lists import ListPairs, parse_line
from sparsify.reporting.readers.text import starts_a_record

_TENSORRT = re.compile(
    r"\[TRT\] |\[TensorRT\] [A-Z]+:|&&&& (?:RUNNING|PASSED|FAILED) TensorRT|Loaded Module: tensorrt|"
    r"\[I\] (?:=== (?:Build Options|Performance summary|Profile)|Building engine with configuration)"
)
_NAMES_FOLLOW = re.compile(r"(?:\[[\d/:-]{1,30}\] )?(?:\[I\] )?Layers:")
_TACTIC = re.compile(r"Tactic Name: (\S{1,500}) (?:.{0,200}? )??Tactic: (0x[0-9a-f]{16}|-?\d{1,20})\b")
_ERROR = re.compile(r"\[[E!]\] (?:\[TRT\] )?(.{1,400})")
_THROUGHPUT = re.compile(rf"Throughput: ({facts.NUMBER}) qps")
_MOST_LIST_ROWS, _LONGEST_ROW = 2000, 20_000
_NUMBER = re.compile(facts.NUMBER)


def read_log(lines: Iterator[str], path: Path) -> Evidence | None:
    reader = _LogReader(path)
    for line in lines:
        if '{"Layers"' in line:
            reader.take_json(line, lines)
        else:
            reader.take(line)
    return reader.finish()


class _LogReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._recognised = self._is_help = False
        self._earlier_builds = 0
        self._has_banners = False  # without trtexec's, only repeated lines tell where a build ends
        self._list_rows: list[str] = []  # a list's line, and those after it that may be its wrapped rest
        self._start_build()

    def _start_build(self) -> None:
        self._evidence = Evidence()
        self._is_build = True
        self._inspected: dict[str, EngineLayer] = {}  # by name, because a log can list the engine twice
        self._summarised: dict[str, EngineLayer] = {}
        self._tactics: dict[str, str | None] = {}
        self._lists: dict[bool, ListPairs] = {}  # by whether they are the compiler's
        self._plan_name: str | None = None
        self._section: str | None = None
        self._name_is_first, self._columns = False, 0
        self._throughput: float | None = None
        self._error: str | None = None

    def take(self, line: str) -> None:
        if self._list_rows:
            if "(Sparsity)" not in line and not starts_a_record(line) and len(self._list_rows) < _MOST_LIST_ROWS:
                self._list_rows.append(line[:_LONGEST_ROW])
                return
            self._take_list()
        if not self._recognised and _TENSORRT.search(line):
            self._recognised = True
        if self._section and self._take_row(line):
            return
        if "Tactic Name: " in line:
            self._take_tactic(line)
        elif ", LayerType: " in line:
            self._add(self._inspected, layers.from_inspector_text(line))
            self._evidence.cut_short |= not line.endswith("\n")
        elif "Layer(" in line:
            self._add(self._summarised, layers.from_summary(line))
        elif "(Sparsity)" in line:
            self._list_rows = [line]
        elif "Engine Layer Information:" in line:
            if self._summarised and not self._has_banners:
                self._next_build(keep_options=True)
        elif "[V] " not in line or "builder_resource" in line or "Loaded Module" in line:
            self._take_other(line)

    def take_json(self, line: str, lines: Iterator[str]) -> None:
        """The inspector's JSON, printed among other lines."""
        start = line[line.index('{"Layers"') :]
        rest = () if start.rstrip().endswith("]}") else takewhile(lambda each: not _ends_json(each), lines)
        if found := evidence_from_json(join_json(chain([start], rest, ["]"]), self._path), self._path):
            self._evidence.notes += found.notes[: 1 - len(self._evidence.notes)]
            for layer in found.layers:
                self._add(self._inspected, layer)

    def finish(self) -> Evidence | None:
        if self._list_rows:
            self._take_list()
        evidence = self._evidence
        summarised = [replace(x, tactic=self._tactics.get(x.tactic_id or "")) for x in self._summarised.values()]
        inspected = list(self._inspected.values())
        try:
            evidence.layers = merge_layers(inspected, summarised)
        except InputError:
            evidence.layers = inspected
            evidence.notes.append(f"{self._path.name} lists two engines' layers. The inspector's list was taken.")
        evidence.plan, evidence.compiler = (
            pairs.lists() if (pairs := self._lists.get(inside)) else None for inside in (False, True)
        )
        found = evidence.layers or self._lists or evidence.times or evidence.timing
        if not found and (self._is_help or not self._recognised):
            return None
        if not all(pairs.is_answered for pairs in self._lists.values()):
            evidence.notes.append(f"{self._path.name} has a list of sparse layers that is cut short or damaged.")
        if self._earlier_builds:
            evidence.notes.append(f"{self._path.name} holds {self._earlier_builds + 1} builds. This is the last.")
        return evidence

    def _add(self, listed: dict[str, EngineLayer], layer: EngineLayer | None) -> None:
        if layer is not None and (layer.type or layer.name not in listed):
            listed[layer.name] = layer
            self._require_few(len(listed))

    def _require_few(self, count: int) -> None:
        if count > layers.MOST_LAYERS:
            raise InputError(f"{self._path} lists over {layers.MOST_LAYERS:,} layers.", "Give one build's log.")

    def _take_tactic(self, line: str) -> None:
        """The losers are listed too. Only the summary's id tells which tactic a layer got."""
        found = _TACTIC.search(line, line.index("Tactic Name: "), line.index("Tactic Name: ") + 800)
        # Small ids are places in a list, and mean different kernels for different layers.
        if found and len(found[2].removeprefix("0x").lstrip("-0")) > 10 and len(self._tactics) < layers.MOST_LAYERS:
            self._tactics[found[2]] = found[1] if self._tactics.get(found[2], found[1]) == found[1] else None

    def _take_list(self) -> None:
        (first, *rest), self._list_rows = self._list_rows, []
        if line := parse_line(first, rest):
            is_next_profile = "[profile " in line.text
            if line.is_eligible and self._is_finished() and not is_next_profile:
                self._next_build(keep_options=True)
            self._evidence.lists_are_final |= line.count is None
            pairs = self._lists.setdefault(line.by_compiler, ListPairs())
            used = pairs.take(line)
            rest = line.following[used:] if line.following else rest
            self._require_few(len(pairs.eligible) + len(pairs.chosen))
        for row in rest:
            self.take(row)

    def _is_finished(self) -> bool:
        plan = self._lists.get(False)
        return not self._has_banners and bool(self._summarised or (plan and plan.is_answered))

    def _next_build(self, keep_options: bool = False) -> None:
        """A build that is noticed only by its results has already logged its options and tactics."""
        kept = self._evidence.build, self._tactics
        self._earlier_builds += 1
        self._start_build()
        if keep_options:
            self._evidence.build, self._tactics = kept

    def _take_banner(self, line: str) -> None:
        self._has_banners = True
        loaded, saved = (re.search(rf"--{verb}Engine=(?:\S*[/\\])?(\S+)", line[:8000]) for verb in ("load", "save"))
        is_the_same_plan = loaded is not None and self._plan_name in (None, loaded[1])
        if (self._evidence.build.sparsity or self._plan_name) and not is_the_same_plan:
            self._next_build()
        self._is_build, self._plan_name = loaded is None, named[1] if (named := loaded or saved) else None

    def _take_other(self, line: str) -> None:
        if "&&&& RUNNING" in line:
            self._take_banner(line)
        elif "timing cache in use" in line and self._is_finished():
            self._next_build(keep_options=True)
        elif self._is_build and not self._has_banners and re.search(r"\] Load engine: \S", line):
            self._is_build = False
            self._evidence.build = replace(self._evidence.build, sparsity=None, precision=None, workspace_mib=None)
        evidence = self._evidence
        if "&&&& FAILED" in line:
            evidence.build.failure = self._error or "trtexec ended with FAILED"
        elif self._error is None and (error := _ERROR.search(line)):
            self._error = error[1].strip()
        elif "--onnx=<file>" in line:
            self._is_help = True
        elif "=== Profile (" in line:
            self._section, evidence.times = "profile", {}
        elif line.rstrip().endswith("Layers:") and _NAMES_FOLLOW.fullmatch(line.strip()):
            self._section = "names"
        elif "Throughput: " in line and (throughput := _THROUGHPUT.search(line)):
            self._throughput = float(throughput[1])
        elif "GPU Compute Time: min" in line:
            evidence.timing = facts.read_timing(line, self._throughput) or evidence.timing
        if not self._is_help and facts.MAY_HOLD_A_FACT.search(line):
            facts.read_facts(line, evidence.build, self._is_build)

    def _take_row(self, line: str) -> bool:
        """False where the section has ended."""
        text = (line.partition("[I] ")[2] or line).strip()
        if self._section == "names":
            taken = not starts_a_record(line) and not re.search(r"Bindings:|I/O Tensors:|LayerType: |\[[VIWE]\]", line)
            if taken and text and line.endswith("\n"):
                self._add(self._inspected, EngineLayer(text))
        else:
            taken = self._take_time(text) if line.endswith("\n") else False
        if not taken:
            self._section = None
        return taken

    def _take_time(self, text: str) -> bool:
        """The name is first up to 8.5 and last from 8.6; 8.2 has no column of medians."""
        if "Time" in text and "Avg." in text:
            self._name_is_first = text.startswith("Layer")
            self._columns = 4 if "Median" in text else 3
            self._section = "times"
            return True
        if self._section != "times":
            return False
        cells = text.rsplit(None, self._columns) if self._name_is_first else text.split(None, self._columns)
        if len(cells) <= self._columns:
            return False
        name = cells.pop(0 if self._name_is_first else -1)
        if name == "Total" or not all(map(_NUMBER.fullmatch, cells)):
            return False
        add_time(self._evidence.times, name, LayerTime(float(cells[1]), float(cells[-1])))
        self._require_few(len(self._evidence.times))
        return True


def _ends_json(line: str) -> bool:
    return line.startswith(('"Bindings"', '"I/O Tensors"', "]}")) or starts_a_record(line)
