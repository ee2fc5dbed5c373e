"""`report`: for each layer, whether it runs sparse, and why not."""

from dataclasses import dataclass, field
from pathlib import Path

from sparsify.core.errors import InputError
from sparsify.core.layers import AttentionBlock, Linear
from sparsify.core.manifest import MANIFEST_NAME, Result, damaged_manifest, read_manifest
from sparsify.core.outputs import absolute
from sparsify.reporting.evidence import Evidence
from sparsify.reporting.parsers import read_evidence
from sparsify.reporting.verdicts import (
    REBUILD_DETAILED,
    VERDICTS,
    AttentionSummary,
    Row,
    attention_summary,
    engine_rows,
    source_rows,
)

_WHAT_TO_GIVE = "Give a folder that `sparsify build` wrote, or TensorRT's layer JSON, profile JSON or build log."
_NARROW = 256


@dataclass(frozen=True)
class ReportResult(Result):
    ok: bool  # false only when `require_sparse` is not met
    layers: list[Row]
    summary: dict[str, int]
    attention: AttentionSummary | None  # None without the ONNX file's facts
    engine_layers: int | None
    notes: list[str]


@dataclass
class _Inputs:
    evidence: Evidence = field(default_factory=Evidence)
    linears: list[Linear] | None = None
    attention: list[AttentionBlock] | None = None


def report(*paths: str | Path, onnx: str | Path | None = None, require_sparse: float | None = None) -> ReportResult:
    """Judge one engine from its build folder or its saved files. Needs no GPU and no TensorRT."""
    if require_sparse is not None and not 0 <= require_sparse <= 1:
        raise InputError(f"The required share {require_sparse} is not a fraction.", "Give a number from 0 to 1.")
    files = [absolute(path) for path in paths]
    graphs = [file for file in files if file.suffix == ".onnx"] + ([absolute(onnx)] if onnx else [])
    saved = [file for file in files if file.suffix != ".onnx"]
    if not saved:
        raise InputError("There is no build to report on.", _WHAT_TO_GIVE)
    if len(set(graphs)) > 1 or sum(file.is_dir() for file in saved) > 1:
        raise InputError("A report is about one build of one graph.", "Report on each separately.")
    inputs = _Inputs()
    for path in saved:
        _read(path, inputs)
    if graphs:
        from sparsify.graph.summary import summarise

        graph = summarise(graphs[0])
        inputs.linears, inputs.attention = graph.linears, graph.attention

    evidence = inputs.evidence
    if inputs.linears is None:
        rows = engine_rows(evidence)
    else:
        rows = source_rows([x for x in inputs.linears if x.role == "encoder" or x.is_2_4], evidence)
    summary = {str(verdict): sum(row.verdict == verdict for row in rows) for verdict in VERDICTS}
    return ReportResult(
        ok=require_sparse is None or summary["sparse"] / max(len(rows), 1) >= require_sparse,
        layers=rows,
        summary=summary,
        attention=None if inputs.attention is None else attention_summary(inputs.attention, evidence),
        engine_layers=sum(not layer.is_bookkeeping for layer in evidence.layers) or None,
        notes=_notes(rows, evidence),
    )


def _read(path: Path, inputs: _Inputs) -> None:
    if not path.exists():
        raise InputError(f"{path} does not exist.", _WHAT_TO_GIVE)
    if (path / MANIFEST_NAME).is_file():
        manifest = read_manifest(path / MANIFEST_NAME)
        if manifest["kind"] == "run":
            return _read(path / "engine", inputs)
        if manifest["kind"] == "build":
            _take_build_facts(manifest, path / MANIFEST_NAME, inputs)
    files = sorted(file for file in path.iterdir() if file.is_file()) if path.is_dir() else [path]
    found = [evidence for evidence in map(read_evidence, files) if evidence is not None]
    if not found:
        raise InputError(f"{path} holds none of TensorRT's output that a report can read.", _WHAT_TO_GIVE)
    for evidence in found:
        known, new = ({layer.name for layer in each.layers} for each in (inputs.evidence, evidence))
        if known and new and not (known <= new or new <= known):
            raise InputError(
                f"The layer lists in and before {path} are of different engines.", "Give one build's files."
            )
        inputs.evidence.add(evidence)
    return None


def _take_build_facts(manifest: dict, path: Path, inputs: _Inputs) -> None:
    try:
        inputs.linears = [Linear(**{**x, "shape": tuple(x["shape"])}) for x in manifest["layers"]]
        inputs.attention = [AttentionBlock(**block) for block in manifest["attention"]]
        inputs.evidence.add(Evidence(rtx=manifest["backend"] == "rtx", sparse_weights=manifest["sparse_weights"]))
    except (KeyError, TypeError) as error:
        raise damaged_manifest(path, error) from error


def _notes(rows: list[Row], evidence: Evidence) -> list[str]:
    notes = []
    if not evidence.layers:
        notes.append(f"These files list no engine layers, so what runs sparse is unknown: {REBUILD_DETAILED}.")
    if evidence.rtx:
        notes.append("For a verdict of sparse or dense, build with full TensorRT on the GPU that will run the engine.")
    if narrow := sum(row.shape is not None and min(row.shape) < _NARROW for row in rows):
        notes.append(f"{narrow} layers are under {_NARROW} channels wide, where sparse tactics rarely win.")
    return notes
