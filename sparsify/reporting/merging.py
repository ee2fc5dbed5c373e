"""Joins the files of one build, and refuses those of two."""

from collections.abc import Sequence
from dataclasses import replace

from sparsify.core.errors import InputError
from sparsify.reporting.evidence import (
    DLA,
    SPARSE_TACTIC,
    BuildFacts,
    EngineLayer,
    Evidence,
    SparsityLists,
    profile_numbers,
)

_GIVE_ONE_BUILD = "Give one build's files. To compare two, give the other's with --baseline."


def merge(parts: Sequence[Evidence]) -> Evidence:
    """The result does not depend on the files' order."""
    whole = Evidence()
    for part in sorted(parts, key=lambda each: (_detail(each.layers), len(each.times), repr(each.build)), reverse=True):
        tactics = {layer.name: layer.tactic for layer in whole.layers if layer.tactic}
        if any(layer.tactic and tactics.get(layer.name, layer.tactic) != layer.tactic for layer in part.layers):
            whole.note_flaw("The files name different tactics for some layers, so they are not of one build.")
        whole.layers = merge_layers(whole.layers, part.layers)
        whole.times = part.times | whole.times
        whole.plan, whole.compiler = _fuller(whole.plan, part.plan), _fuller(whole.compiler, part.compiler)
        whole.lists_are_final |= part.lists_are_final
        whole.cut_short |= part.cut_short
        whole.has_all_layers |= part.has_all_layers
        whole.is_built |= part.is_built
        whole.notes += part.notes
        whole.flaws += part.flaws
        if _are_of_two_machines(whole.build, part.build):
            whole.note_flaw("The files name different GPUs or versions of TensorRT, so they are not of one build.")
        if len({whole.build.sparsity, part.build.sparsity} - {None}) > 1:
            raise InputError("These files are of different engines: their sparsity flags differ.", _GIVE_ONE_BUILD)
        whole.build = replace(part.build, **{key: fact for key, fact in vars(whole.build).items() if fact is not None})
    # A log's summary has the throughput, and a timing file may be trimmed.
    timings = [part.timing for part in parts if part.timing]
    whole.timing = max(timings, key=lambda each: (each.throughput_qps is not None, each.median_ms), default=None)
    if timings and max(each.median_ms for each in timings) > 1.1 * min(each.median_ms for each in timings):
        whole.note_flaw("The files' end-to-end times differ by over 10%, so they are not of one run.")
    _require_overlap([layer.name for layer in whole.layers], list(whole.times))
    known = {layer.name for layer in whole.layers}
    if any(layer.is_compiled for layer in map(EngineLayer, whole.times)):
        whole.layers = [layer for layer in whole.layers if not layer.is_opaque or layer.name in whole.times]
    whole.layers += [EngineLayer(name) for name in whole.times if name not in known]
    if whole.build.dla and not any(layer.type == DLA for layer in whole.layers):
        # Only its type tells the DLA's ForeignNode from the compiler's.
        whole.layers = [replace(x, type=DLA) if x.is_opaque and not x.type else x for x in whole.layers]
    return whole


def _are_of_two_machines(first: BuildFacts, second: BuildFacts) -> bool:
    versions = {tuple(each.tensorrt.split(".")[:2]) for each in (first, second) if each.tensorrt}
    return len(versions) > 1 or len({first.capability, second.capability} - {None}) > 1


def merge_layers(first: list[EngineLayer], second: list[EngineLayer]) -> list[EngineLayer]:
    """Two lists of one engine's layers. The more detailed one leads."""
    first, second = sorted((first, second), key=_detail, reverse=True)
    _require_overlap([layer.name for layer in first], [layer.name for layer in second])
    others = {layer.name: layer for layer in second}
    merged = []
    for layer in first:
        other = others.pop(layer.name, layer)
        if len({bool(SPARSE_TACTIC.search(tactic)) for tactic in (layer.tactic, other.tactic) if tactic}) > 1:
            cause = f"These files are of different engines: {layer.name} is sparse in only one."
            raise InputError(cause, _GIVE_ONE_BUILD)
        merged.append(replace(other, **{key: value for key, value in vars(layer).items() if value}))
    # The build's summary shows a ForeignNode where the inspector shows its kernels.
    expanded = any(layer.is_compiled for layer in (*first, *second))
    names = {layer.name for layer in first} & {layer.name for layer in second} if second else None
    return [
        layer
        for layer in (*merged, *others.values())
        if not (expanded and layer.is_opaque and names is not None and layer.name not in names)
    ]


def select_profile(evidence: Evidence, profile: int) -> None:
    """An engine holds its layers once for each optimisation profile."""
    numbers = profile_numbers([layer.name for layer in evidence.layers])
    present = sorted(set(numbers)) or [0]
    if profile not in present:
        raise InputError(f"The files hold no profile {profile}.", f"Use one of: {', '.join(map(str, present))}.")
    if len(present) > 1:
        evidence.notes.append(
            f"The engine holds its layers once for each of {len(present)} optimisation profiles. "
            f"This is profile {profile}; --profile picks another."
        )
    evidence.layers = [layer for layer, number in zip(evidence.layers, numbers, strict=True) if number == profile]
    kept = {layer.name for layer in evidence.layers}
    evidence.times = {name: time for name, time in evidence.times.items() if name in kept}
    for lists in filter(None, (evidence.plan, evidence.compiler)):
        if any(profile_numbers(lists.eligible)):
            lists.eligible, lists.chosen = (
                [name for name, number in zip(names, profile_numbers(names), strict=True) if number == profile]
                for names in (lists.eligible, lists.chosen)
            )


def _detail(layers: list[EngineLayer]) -> tuple[bool, bool, int]:
    return any(x.type and not x.tactic_id for x in layers), any(x.type for x in layers), len(layers)


def _fuller(first: SparsityLists | None, second: SparsityLists | None) -> SparsityLists | None:
    if first and second and first.complete and second.complete and set(first.chosen) != set(second.chosen):
        raise InputError("These logs are of different engines: they chose different layers.", _GIVE_ONE_BUILD)
    return max(filter(None, (first, second)), key=lambda lists: (lists.complete, len(lists.eligible)), default=None)


def _require_overlap(first: list[str], second: list[str]) -> None:
    lists = [[EngineLayer(name) for name in names] for names in (first, second)]
    if any(layer.is_opaque for layers in lists for layer in layers):
        lists = [[layer for layer in layers if not layer.is_opaque and not layer.is_compiled] for layers in lists]
    one, other = ({layer.name for layer in layers} for layers in lists)
    if 2 * len(one & other) < min(len(one), len(other)):
        raise InputError("These files are of different engines: their layers' names differ.", _GIVE_ONE_BUILD)
