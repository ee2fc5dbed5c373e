"""The lines of a log that tell how the engine was built, and how fast it ran."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from sparsify.core.shapes import Profile
from sparsify.reporting.evidence import BuildFacts, Timing

NUMBER = r"\d{1,12}(?:\.\d{1,12})?(?:e[-+]?0?\d)?"
BANNER = r"\[TensorRT v(\d{4,6})\]"
_DIMS = r"\d{1,9}(?:x\d{1,9}){0,8}"
_SIZES = r"[\[(](\d{1,9}(?:, \d{1,9}){0,8}),?[\])]"
_SHAPES_FLAG = re.compile(r"--(?:(min|opt|max)S|s)hapes=(\S+)\s")
_NAMED_SHAPE = re.compile(rf"""["']*(.+?)'?:({_DIMS})["']?""")
# An input's name and its three shapes, from trtexec and from Polygraphy.
_RANGES = (
    re.compile(rf"Input build shape(?: \(profile 0\))?: (.{{1,300}})=({_DIMS})\+({_DIMS})\+({_DIMS})\s"),
    re.compile(rf"[ {{]([^ {{]{{1,300}}) \[min={_SIZES}, opt={_SIZES}, max={_SIZES}"),
)
_MOST_INPUTS = 1000
# No later line takes these back.
_FINAL = (("precision", "Strongly Typed"), ("sparsity", "forced"))


def version_of_banner(number: str) -> str:
    """v8601 is 8.6.1. From 10 on, the minor version has two digits."""
    major_minor, patch = divmod(int(number), 100)
    major, minor = divmod(major_minor, 10 if major_minor < 100 else 100)
    return f"{major}.{minor}.{patch}"


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))


# The fact, the pattern that holds it, and its reader. A later line replaces an earlier one.
_OF_THE_MACHINE: list[tuple[str, str, Callable[[str], Any]]] = [
    ("tensorrt", BANNER, version_of_banner),
    ("tensorrt", r"TensorRT version: (\d[\d.]{1,20})", str),
    ("tensorrt", r"Loaded Module: tensorrt\w{0,9} \| Version: (\d[\d.]{1,20})", str),
    ("rtx", r"(Loaded Module: tensorrt_rtx|RUNNING TensorRT.RTX|tensorrt_rtx(?:\.exe)? --)", bool),
    ("gpu", r"Selected Device: (.{1,200})", str.strip),
    ("dla", r"(--useDLACore=\d|\] DLACore: \d)", bool),
    ("capability", r"Compute Capability: (\d{1,2}\.\d)", _numbers),
]
_OF_THE_BUILD: list[tuple[str, str, Callable[[str], Any]]] = [
    ("sparsity", r"--sparsity=(enable|disable|force)\b", lambda word: word + "d"),
    ("sparsity", r"\] Sparsity: (Enabled|Disabled|Forced)", str.lower),
    ("sparsity", r"\bFlags {1,40}\| \[(.{0,999})\]", lambda flags: "enabled" if "SPARSE_W" in flags else "disabled"),
    ("precision", r"\] Precision: (FP32[+\w]{0,60}|Strongly Typed)", str),
    ("precision", r"(--stronglyTyped)", lambda _: "Strongly Typed"),
    ("workspace_mib", rf"(?:Memory Pools: workspace|\] Workspace): ({NUMBER}) MiB", float),
    ("shape", rf"--(?:optShapes|shapes)=[^ ,]{{1,300}}:({_DIMS})", _numbers),
]
_FIRST_ONLY: list[tuple[str, str, Callable[[str], Any]]] = [
    ("shape", rf"Input build shape(?: \(profile 0\))?: .{{1,300}}={_DIMS}\+({_DIMS})\+", _numbers),
    ("shape", r"\bopt=[\[(](\d{1,9}(?:, \d{1,9}){0,8})", _numbers),
    ("tensorrt", r"libnvinfer_builder_resource\w{0,20}\.so\.(\d[\d.]{1,20})", str),
    ("capability", r"builder_resource_sm(\d{2,3})\b", lambda number: divmod(int(number), 10)),
]
# A quick test, which spares the patterns most of a log's lines.
MAY_HOLD_A_FACT = re.compile(
    r"TensorRT v|Loaded Module|Selected Device|Compute Cap|--|Sparsity: |Flags  ?|Precision: |orkspace: |"
    r"build shape|opt=|builder_resource|DLACore"
)


def read_facts(line: str, facts: BuildFacts, is_build: bool) -> None:
    """A run that only loads an engine prints the default build options, which say nothing about that engine."""
    for rules in (_OF_THE_MACHINE, _OF_THE_BUILD if is_build else [], _FIRST_ONLY):
        for name, pattern, read in rules:
            known = getattr(facts, name)
            if (rules is _FIRST_ONLY and known is not None) or (name, known) in _FINAL:
                continue
            if found := re.search(pattern, line[:8000]):
                setattr(facts, name, read(found[1]))
    for bound, name, dims in _named_shapes(line[:8000]) if is_build else ():
        facts.shapes = facts.shapes or Profile({}, {}, {})
        if len(shapes := getattr(facts.shapes, bound)) < _MOST_INPUTS:
            shapes.setdefault(name, _numbers(dims))


def _named_shapes(line: str) -> Iterator[tuple[str, str, str]]:
    """The bound, the input and its shape. `--shapes` comes last, since it counts only without `--optShapes`."""
    for bound, items in sorted(_SHAPES_FLAG.findall(line), reverse=True):
        for found in filter(None, map(_NAMED_SHAPE.fullmatch, items.split(","))):
            yield bound or "opt", found[1], found[2]
    for found in filter(None, (pattern.search(line) for pattern in _RANGES)):
        yield from (("min", found[1], found[2]), ("opt", found[1], found[3]), ("max", found[1], found[4]))


def read_timing(line: str, throughput: float | None) -> Timing | None:
    """`GPU Compute Time: min = 2.33 ms, ..., median = 2.35 ms, percentile(90%) = 2.37 ms`"""
    median = re.search(rf"median = ({NUMBER}) ms", line)
    if median is None or not float(median[1]):
        return None
    middle = float(median[1])
    high = re.search(rf"percentile\(({NUMBER})%\) = ({NUMBER}) ms", line)
    spread = float(high[2]) - middle if high else 0.0
    # TensorRT 8.2 gives only the 99th percentile, which one slow run moves. The fastest run is steadier.
    if high and float(high[1]) > 90 and (fastest := re.search(rf"min = ({NUMBER}) ms", line)):
        spread = min(spread, middle - float(fastest[1]))
    return Timing(middle, max(spread, 0), throughput)
