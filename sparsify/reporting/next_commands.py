"""Fits a piece of advice's command to the build in hand: its graph, its shapes and its TensorRT."""

import math
import os
import shlex
from itertools import count

from sparsify.core.errors import InputError
from sparsify.core.precision import FP16, PRECISIONS
from sparsify.core.shapes import Profile, Shapes
from sparsify.graph.target import Target
from sparsify.reporting.evidence import BuildFacts, Evidence
from sparsify.reporting.formatting import dimensions
from sparsify.reporting.reasons import FEW_TOKENS, Advice

_LARGE_BATCH = 256


def next_command(advice: Advice, evidence: Evidence, onnx: str | None) -> str:
    if not advice.command:
        return ""
    build, onnx = evidence.build, onnx or "X.onnx"
    target = advice.moves_to or _target_of(build)
    words, first = [onnx if word == "{onnx}" else word for word in advice.command.split()], []
    if words[1] == "rewrite":
        words = _for_target(words, target, evidence)
    if words[1] == "build" and _is_for_another(evidence.origin.written_for, target, advice):
        first = _for_target(["sparsify", "rewrite", onnx, "-o", _unused("rewritten.onnx")], target, evidence)
        words[2] = first[4]
    if words[1] in ("build", "tune"):
        words += ["--backend", "rtx"] if target == "rtx" else []
        words += _shape_flags(build, advice.enlarges_batch)
    if "-o" in words:
        at = words.index("-o") + 1
        words[at] = _unused(words[at])
    return " && ".join(shlex.join(each) for each in (first, words) if each)


def _target_of(build: BuildFacts) -> str | None:
    try:
        return Target.parse("rtx" if build.rtx else build.tensorrt).key
    except InputError:  # the files name none, or one too old to write for
        return None


def _is_for_another(written_for: str | None, target: str | None, advice: Advice) -> bool:
    if written_for is None or target is None:
        return False
    # Advice to move to full TensorRT cannot know which the user has, and a graph written for one may be for that.
    return written_for == "rtx" if advice.moves_to else written_for != target


def _for_target(words: list[str], target: str | None, evidence: Evidence) -> list[str]:
    if target and "--tensorrt" in words:
        words[words.index("--tensorrt") + 1] = target
    elif target:
        words += ["--tensorrt", target]
    # Without the option, `rewrite` would turn a graph of any float type into fp16.
    precision = PRECISIONS.get(evidence.origin.precision or "", FP16)
    if "--precision" not in words and precision is not FP16 and not precision.is_quantised:
        words += ["--precision", precision.name]
    return words


def _unused(name: str) -> str:
    """Advice that was followed once has left its output here."""
    stem, suffix = os.path.splitext(name)  # noqa: PTH122
    names = (name if number == 1 else f"{stem}-{number}{suffix}" for number in count(1))
    return next(each for each in names if not os.path.lexists(each))


def _shape_flags(build: BuildFacts, enlarges_batch: bool) -> list[str]:
    if build.shapes is None or not build.shapes.opt:
        return ["--batch", f"1,{_LARGE_BATCH},{_LARGE_BATCH}"] if enlarges_batch else []
    usual = build.shapes.opt
    shapes = Profile(usual | build.shapes.min, usual, usual | build.shapes.max)
    if enlarges_batch and build.shape:
        batch = max(_LARGE_BATCH, math.ceil(FEW_TOKENS / max(build.shape[1], 1)))
        shapes = Profile(shapes.min, _with_batch(shapes.opt, batch), _with_batch(shapes.max, batch))
    bounds: dict[str, Shapes] = vars(shapes)
    distinct = [set(each.values()) for each in bounds.values()]
    if all(len(each) == 1 and len(min(each)) == 2 for each in distinct):
        batches, lengths = (",".join(map(str, axis)) for axis in zip(*map(min, distinct), strict=True))
        return ["--batch", batches, "--seq", lengths]
    flags = []
    for bound, each in bounds.items():
        flags += [f"--{bound}-shapes", ",".join(f"{name}:{dimensions(dims)}" for name, dims in each.items())]
    return flags


def _with_batch(shapes: Shapes, least: int) -> Shapes:
    return {name: (max(dims[0], least), *dims[1:]) for name, dims in shapes.items() if dims}
