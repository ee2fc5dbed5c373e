"""Readers of layer JSON, profile JSON and build logs. A file is recognised by its content."""

import codecs
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sparsify.core.errors import InputError, first_line
from sparsify.reporting.evidence import EngineLayer, Evidence

RTX_STUB_TACTIC = "__myelin_CASK_STUB"

_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*\{)')
_LAYER_LINE = re.compile(r"(?:^|\s)Name: (.*?), LayerType: (\w+)")
_TACTIC = re.compile(r", TacticName: ([^,\n]*)")
_ELIGIBLE = re.compile(r"\(Sparsity\) .*?eligible[^:]*:(.*)")
_SPARSITY_FLAG = re.compile(r"\] Sparsity: (Enabled|Disabled)")
_TENSORRT_LOG = re.compile(r"\[TRT\]|TensorRT|tensorrt")
_RTX_LOG = re.compile(r"Loaded Module: tensorrt_rtx|RUNNING TensorRT.RTX")


def read_evidence(path: Path) -> Evidence | None:
    """None if the file is none of TensorRT's."""
    with path.open("rb") as file:
        start = file.read(4096)
    utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if b"\0" in start and not utf16:
        return None
    encoding = "utf-16" if utf16 else "utf-8-sig"
    with path.open(encoding=encoding, errors="replace") as file:
        is_json = _JSON_START.match(start.decode(encoding, "replace"))
        evidence = _from_json(file.read(), path) if is_json else _from_log(file)
    if evidence is not None:
        evidence.rtx |= any(layer.tactic == RTX_STUB_TACTIC for layer in evidence.layers)
    return evidence


def layers_to_json(layers: list[EngineLayer]) -> dict[str, Any]:
    """The engine inspector's format, with the fields that a report reads."""
    return {
        "Layers": [
            {
                "Name": layer.name,
                "LayerType": layer.type,
                "TacticName": layer.tactic or "",
                "Metadata": layer.metadata,
            }
            for layer in layers
        ]
    }


def _from_json(text: str, path: Path) -> Evidence | None:
    try:
        # Not strict: Metadata can hold raw separator characters.
        content = json.loads(text, strict=False)
        if isinstance(content, dict):
            return Evidence(layers=[_json_layer(entry) for entry in content["Layers"]]) if "Layers" in content else None
        times = {str(row["name"]): float(row["averageMs"]) for row in content if "averageMs" in row}
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(
            f"{path} is cut short or damaged ({type(error).__name__}: {first_line(error)}).", "Save it again."
        ) from error
    return Evidence(times_ms=times) if times else None


def _json_layer(entry: Any) -> EngineLayer:
    if isinstance(entry, str):
        return EngineLayer(entry)
    name = str(entry["Name"])
    kind, tactic, metadata = (str(entry.get(key) or "") for key in ("LayerType", "TacticName", "Metadata"))
    return EngineLayer(name, kind or None, tactic or None, metadata)


def _from_log(lines: Iterable[str]) -> Evidence | None:
    evidence = Evidence()
    layers = {}  # by name, because a log can list the engine twice
    recognised = False
    for line in lines:
        if "LayerType: " in line and (layer := _LAYER_LINE.search(line)):
            tactic = _TACTIC.search(line)
            metadata = line.partition(", Metadata: ")[2].rstrip("\n ")
            layers[layer[1]] = EngineLayer(layer[1], layer[2], (tactic and tactic[1].strip()) or None, metadata)
        elif eligible := _ELIGIBLE.search(line):
            names = filter(None, (name.strip() for name in eligible[1].split(",")))
            evidence.eligible.update(node for name in names for node in EngineLayer(name).nodes)
        elif flag := _SPARSITY_FLAG.search(line):
            evidence.sparse_weights = flag[1] == "Enabled"
        elif _RTX_LOG.search(line):
            evidence.rtx = True
        recognised = recognised or bool(_TENSORRT_LOG.search(line))
    evidence.layers = list(layers.values())
    return evidence if recognised or layers else None
