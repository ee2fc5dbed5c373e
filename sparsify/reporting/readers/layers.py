"""One engine layer, from each of the three ways in which TensorRT prints it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sparsify.core.precision import PRECISIONS
from sparsify.reporting.evidence import SPARSE_TACTIC, EngineLayer

MOST_LAYERS = 200_000

# The precision for each word in TensorRT's name of a type. It prints fp8, whether or not sparsify writes that.
_PRECISION_WORDS = {name: name for name in ("fp8", *PRECISIONS)} | {"bfloat": "bf16", "half": "fp16", "float": "fp32"}
_TENSOR = re.compile(
    r"Dimensions: \[([-\d, ]{0,200})\], (?:Format: [^,]{0,200}, )?(?:Format/)?Datatype: ([^,}]{0,200})"
)
_SUMMARY = re.compile(r"Layer\((\w+)\): (.*?), Tactic: (0x[0-9a-fA-F]+|-?\d+), (.*)")
_SUMMARY_TENSOR = re.compile(r"[(\[]([A-Z]\w{1,12})[(\[]([-\d,:]{0,200})[)\]][)\]]")

Tensor = tuple[str, Sequence[Any]]  # its type, as TensorRT words it, and its dimensions


def from_json(entry: Any) -> EngineLayer | None:
    if isinstance(entry, str):
        return EngineLayer(entry)
    if not isinstance(entry, dict) or not isinstance(entry.get("Name"), str):
        return None
    kind, tactic, metadata, plugin = (
        value if isinstance(value := entry.get(key), str) else ""
        for key in ("LayerType", "TacticName", "Metadata", "PluginType")
    )
    tensors = [_json_tensor(entry.get(side)) for side in ("Inputs", "Outputs")]
    return _with_tensors(
        EngineLayer(entry["Name"], kind or None, tactic or None, metadata, plugin=plugin or None), tensors
    )


def as_inspector_json(layers: Sequence[EngineLayer]) -> dict[str, Any]:
    """The engine inspector's format, with the fields that name a layer and its tactic."""
    keys = "Name", "LayerType", "TacticName", "Metadata"
    rows = ((layer.name, layer.type, layer.tactic or "", layer.metadata) for layer in layers)
    return {"Layers": [dict(zip(keys, row, strict=True)) for row in rows]}


def from_inspector_text(line: str) -> EngineLayer | None:
    """`Name: a, LayerType: gemm, Inputs: [ { ... }], Outputs: [ { ... }], TacticName: b, Metadata: [ONNX Layer: c]`"""
    head, _, rest = line.partition(", LayerType: ")
    name, kind = head.partition("Name: ")[2], re.match(r"\w+", rest)
    if not name or kind is None:
        return None
    fields, _, metadata = rest.partition(", Metadata: ")
    tactic, plugin = (re.search(rf", {key}: ([^,\n]*)([,\n]?)", fields) for key in ("TacticName", "PluginType"))
    # Half of a name that is cut short may lack the mark of a sparse kernel.
    whole = tactic and (tactic[2] or metadata or SPARSE_TACTIC.search(tactic[1]))
    found = [_TENSOR.search(side) for side in fields.partition(", Outputs: ")[::2]]
    layer = EngineLayer(
        name,
        kind[0],
        (tactic[1].strip() or None) if tactic and whole else None,
        metadata.rstrip("\n "),
        plugin=plugin[1] if plugin else None,
    )
    return _with_tensors(layer, [(each[2], each[1].split(",")) if each else None for each in found])


def from_summary(line: str) -> EngineLayer | None:
    """`Layer(CaskConvolution): a + b, Tactic: 0x5b8b, x (Half[1,32:8,28,28]) -> y (Half[1,64:8,28,28])`"""
    found = _SUMMARY.match(line, max(line.find("Layer("), 0))
    if found is None:
        return None
    sides = [_SUMMARY_TENSOR.search(side) for side in found[4].partition(" -> ")[::2]]
    tensors = [(each[1], [dim.partition(":")[0] for dim in each[2].split(",")]) if each else None for each in sides]
    return _with_tensors(EngineLayer(found[2], found[1], tactic_id=found[3]), tensors)


def _json_tensor(tensors: Any) -> Tensor | None:
    if not (isinstance(tensors, list) and tensors and isinstance(tensor := tensors[0], dict)):
        return None
    dims = tensor.get("Dimensions")
    return str(tensor.get("Datatype") or tensor.get("Format/Datatype")), dims if isinstance(dims, list) else []


def _with_tensors(layer: EngineLayer, tensors: Sequence[Tensor | None]) -> EngineLayer:
    precisions = [_precision(tensor[0]) if tensor else None for tensor in tensors]
    inputs, outputs = (_channels(layer, tensor[1]) if tensor else None for tensor in tensors)
    shape = (outputs, inputs) if layer.is_product and inputs and outputs else None
    return replace(layer, precision=precisions[0], output_precision=precisions[1], shape=shape)


def _precision(type_name: str) -> str | None:
    return next((name for word, name in _PRECISION_WORDS.items() if word in type_name.lower()), None)


def _channels(layer: EngineLayer, dims: Sequence[Any]) -> int | None:
    if len(dims) < 2:
        return None
    is_image = layer.is_convolution or (len(dims) == 4 and [str(dim).strip() for dim in dims[2:]] == ["1", "1"])
    size = str(dims[1 if is_image else -1]).strip()
    return int(size) if re.fullmatch("[1-9][0-9]{0,8}", size) else None
