"""Logs of trtexec, TensorRT's Python logger, Polygraphy and TensorRT-RTX, read in one pass."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, takewhile
from pathlib import Path

from sparsify.core.errors import InputError, name_some
from sparsify.reporting.evidence import DLA, EngineLayer, Evidence, LayerTime
from sparsify.reporting.merging import merge_layers
from sparsify.reporting.readers import facts, layers
from sparsify.reporting.readers.json_files import add_time, evidence_from_json, join_json
from sparsify.reporting.readers.lists import ListPairs, parse_line
from sparsify.reporting.readers.runs import Run
from sparsify.reporting.readers.text import starts_a_record

_TENSORRT = re.compile(
    r"\[TRT\] |\[TensorRT\] [A-Z]+:|&&&& (?:RUNNING|PASSED|FAILED) TensorRT|Loaded Module: tensorrt|"
    r"\[I\] (?:=== (?:Build Options|Performance summary|Profile)|Building engine with configuration)"
)
_NAMES_FOLLOW = re.compile(r"(?:\[[\d/:-]{1,30}\] )?(?:\[I\] )?Layers:")
_TACTIC = re.compile(r"Tactic Name: (\S{1,500}) (?:.{0,200}? )??Tactic: (0x[0-9a-f]{16}|-?\d{1,20})\b")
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
        self._earlier_builds = self._lines = 0
        self._layer_lines = (0, 0)  # the first and the last line that listed a layer
        self._banners = 0  # without trtexec's, only repeated lines tell where a build ends
        self._list_rows: list[str] = []  # a list's line, and those after it that may be its wrapped rest
        self._start_build()

    def _start_build(self) -> None:
        self._evidence = Evidence()
        self._is_build = True
        self._inspected: dict[str, EngineLayer] = {}  # by name, because a log can list the engine twice
        self._summarised: dict[str, EngineLayer] = {}
        self._tactics: dict[str, str | None] = {}
        self._lists: dict[bool, ListPairs] = {}  # by whether they are the compiler's
        self._run, self._first_run = Run(), self._banners  # later runs may load the engine that this one built
        self._on_dla: dict[str, EngineLayer] = {}
        self._section: str | None = None
        self._name_is_first, self._columns = False, 0
        self._throughput: float | None = None

    def take(self, line: str) -> None:
        self._lines += 1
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
            self._run.go_on()
            self._evidence.cut_short |= not line.endswith("\n")
        elif "Layer(" in line:
            self._add(self._summarised, layers.from_summary(line))
        elif "(Sparsity)" in line:
            self._list_rows = [line]
        elif "Engine Layer Information:" in line:
            if self._summarised and not self._banners:
                self._next_build(keep_options=True)
        elif "[DlaLayer] " in line:
            self._add(self._on_dla, EngineLayer(line.partition("[DlaLayer] ")[2].strip(), DLA))
        elif "[V] " not in line or "builder_resource" in line or "Loaded Module" in line or "generation comp" in line:
            self._take_other(line)

    def take_json(self, line: str, lines: Iterator[str]) -> None:
        """The inspector's JSON, printed among other lines."""
        start = line[line.index('{"Layers"') :]
        is_closed = start.rstrip().endswith("]}")
        rest = () if is_closed else takewhile(lambda each: not _ends_json(each), lines)
        self._lines += 2  # its opening, and its layers
        if found := evidence_from_json(join_json(chain([start], rest, ["]"]), self._path), self._path):
            for flaw in () if self._evidence.flaws else found.flaws:
                self._evidence.note_flaw(flaw)
            for layer in found.layers:
                self._add(self._inspected, layer)
        self._lines += is_closed

    def finish(self) -> Evidence | None:
        if self._list_rows:
            self._take_list()
        evidence = self._evidence
        summarised = [layers.with_tactic(x, self._tactics.get(x.tactic_id or "")) for x in self._summarised.values()]
        inspected = list(self._inspected.values())
        try:
            evidence.layers = merge_layers(inspected, summarised)
        except InputError:
            evidence.layers = inspected
            evidence.note_flaw(f"{self._path.name} lists two engines' layers. The inspector's list was taken.")
        # Only other lines around a list of layers show that it is whole.
        is_framed = self._layer_lines[0] > 1 and self._layer_lines[1] < self._lines
        evidence.has_all_layers = bool(is_framed if evidence.layers else evidence.times) and not self._run.is_cut
        listed = {layer.name: layer for layer in evidence.layers}
        evidence.layers += [layer for name, layer in self._on_dla.items() if name not in listed]
        evidence.plan, evidence.compiler = (
            pairs.lists() if (pairs := self._lists.get(inside)) else None for inside in (False, True)
        )
        found = evidence.layers or self._lists or evidence.times or evidence.timing
        if not found and (self._is_help or not self._recognised):
            return None
        self._close_run()
        self._note_gaps()
        if self._banners > 1:
            evidence.notes.append(self._which_run())
        elif self._earlier_builds:
            evidence.notes.append(f"{self._path.name} holds {self._earlier_builds + 1} builds. This is the last.")
        return evidence

    def _close_run(self) -> None:
        evidence = self._evidence
        # A later run can mend only what went wrong after the engine was built.
        evidence.build.failure = self._run.failure or (None if evidence.is_built else evidence.build.failure)
        evidence.is_built |= self._run.is_built and not evidence.build.failure

    def _note_gaps(self) -> None:
        evidence, name = self._evidence, self._path.name
        if not all(pairs.is_whole for pairs in self._lists.values()):
            evidence.note_flaw(f"{name} has a list of sparse layers that is cut short or damaged.")
        if self._run.banner and not (evidence.is_built or evidence.build.failure):
            evidence.flaws.append(f"{name} ends before trtexec says that it has an engine.")
        counts = [f"{x} eligible and {y} chosen" for pairs in self._lists.values() for x, y in pairs.unnamed]
        if counts:
            evidence.notes.append(f"{name} counts layers, but does not name them: {name_some(counts)}.")

    def _which_run(self) -> str:
        last, first, builds = self._banners, max(self._first_run, 1), self._earlier_builds + 1
        held = f"{self._path.name} holds {last} trtexec runs, of {f'{builds} builds' if builds > 1 else 'one engine'}."
        shown = f"This is the last, run {last}"
        if first < last:
            shown = f"This is the engine of runs {first} to {last}, with the latest times. The last is run {last}"
        return f"{held} {shown}{': ' + self._run.command if self._run.command else '.'}"

    def _add(self, listed: dict[str, EngineLayer], layer: EngineLayer | None) -> None:
        if layer is not None and (layer.type or layer.name not in listed):
            listed[layer.name] = layer
            self._layer_lines = self._layer_lines[0] or self._lines, self._lines
            self._require_few(len(listed))

    def _require_few(self, count: int) -> None:
        if count > layers.MOST_LAYERS:
            raise InputError(f"{self._path} lists over {layers.MOST_LAYERS:,} layers.", "Give one build's log.")

    def _take_tactic(self, line: str) -> None:
        """The losers are listed too. Only the summary's id tells which tactic a layer got."""
        self._run.go_on()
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
            self._run.go_on()
            self._evidence.lists_are_final |= line.count is None
            pairs = self._lists.setdefault(line.by_compiler, ListPairs())
            used = pairs.take(line)
            rest = line.following[used:] if line.following else rest
            self._require_few(len(pairs.eligible) + len(pairs.chosen))
            self._require_few(len(pairs.compilations) + len(pairs.unnamed))
        for row in rest:
            self.take(row)

    def _is_finished(self) -> bool:
        plan = self._lists.get(False)
        return not self._banners and bool(self._summarised or (plan and plan.is_whole))

    def _next_build(self, keep_options: bool = False) -> None:
        """A build that is noticed only by its results has already logged its options and tactics."""
        kept = self._evidence.build, self._tactics
        self._earlier_builds += 1
        self._start_build()
        if keep_options:
            self._evidence.build, self._tactics = kept

    def _take_banner(self, line: str) -> None:
        run = Run(line[:8000])
        self._banners += 1
        if run.goes_on_from(self._run):
            self._close_run()
        elif self._run.banner or self._run.is_built or self._lists or self._inspected or self._summarised:
            self._next_build()
        else:
            self._start_build()  # what came before was no build
        self._run, self._is_build, self._is_help = run, run.plan("load") is None, False

    def _take_other(self, line: str) -> None:
        if "&&&& RUNNING" in line:
            self._take_banner(line)
        elif "timing cache in use" in line and self._is_finished():
            self._next_build(keep_options=True)
        elif self._is_build and not self._banners and re.search(r"\] Load engine: \S", line):
            self._is_build = False
            self._evidence.build = replace(self._evidence.build, sparsity=None, precision=None, workspace_mib=None)
        evidence = self._evidence
        if self._recognised:
            self._run.take(line)
        if "--onnx=<file>" in line:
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
