"""`export`: from a checkpoint to an ONNX file that has passed the gates."""

import gc
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sparsify.core.errors import InputError, name_some, require_choice
from sparsify.core.layers import Linear
from sparsify.core.manifest import MANIFEST_NAME, Result, write_manifest
from sparsify.core.outputs import absolute, require_free_files, staged_files
from sparsify.core.progress import log, step
from sparsify.core.version import __version__
from sparsify.engine.backends import builds_with_rtx
from sparsify.graph.io import MAX_SEQUENCE_KEY, external_data_path, save_graph
from sparsify.graph.passes import pack_qkv as packing
from sparsify.models.checkpoint import open_checkpoint

if TYPE_CHECKING:
    from sparsify.exporting.gates import Parity

PRECISIONS = ("fp16", "bf16", "fp32")


@dataclass(frozen=True)
class ExportResult(Result):
    output: Path
    external_data: Path | None
    precision: str
    inputs: list[str]
    outputs: list[str]
    layers: list[Linear]
    parity: "Parity"
    notes: list[str]


def export_files(output: Path) -> tuple[Path, Path, Path]:
    """The ONNX file, its external data and its manifest."""
    return output, external_data_path(output), output.with_suffix(f".{MANIFEST_NAME}")


def export(
    model: str | Path,
    output: str | Path,
    *,
    precision: str = "fp16",
    pack_qkv: bool | None = None,
    tolerance: float | None = None,
    revision: str | None = None,
    trust_remote_code: bool = False,
    force: bool = False,
) -> ExportResult:
    """Write `model` to the ONNX file `output`. `pack_qkv` defaults to whether this machine builds with RTX."""
    require_choice("precision", precision, PRECISIONS)
    if tolerance is not None and not 0 < tolerance < 1:
        raise InputError(f"The tolerance {tolerance} is not a share of the output's range.", "Give one like 0.05.")
    checkpoint = open_checkpoint(model, revision)
    output = absolute(output)
    require_free_files([output], checkpoint.paths, force)
    if output.suffix != ".onnx":
        raise InputError(f"The output {output} does not end in .onnx.", "Name it like model.onnx.")
    _, data, manifest = export_files(output)
    require_free_files([data], checkpoint.paths, force)
    if pack_qkv is None:
        pack_qkv = builds_with_rtx("auto")

    with staged_files(output, [data, manifest]) as folder:
        staged = folder / output.name
        with step(f"Loading {model}"):
            # torch takes seconds to import, so mistakes in the arguments are reported first.
            from sparsify.exporting import gates
            from sparsify.exporting.reference import record_reference
            from sparsify.exporting.tracing import trace
            from sparsify.models.loading import load_model
            from sparsify.models.samples import load_samples

            network = load_model(checkpoint, trust_remote_code)
            samples = load_samples(checkpoint, network, trust_remote_code)
            reference = record_reference(network, samples)
        if precision == "fp16":
            gates.require_fp16_range(reference)
        outputs = list(reference.cases[0].outputs)
        with step(f"Exporting in {precision}"):
            # A model's own code may not take a 4-D mask. The gates check the one that it makes.
            graph = trace(network, samples, outputs, precision, additive_mask=not checkpoint.has_remote_code)
            if pack_qkv and (declined := packing.pack_qkv(graph)):
                log.warning("Q, K and V have an unexpected form, and stay unpacked, at %s.", name_some(declined))
            graph.producer_name, graph.producer_version = "sparsify", __version__
            save_graph(graph, staged, {MAX_SEQUENCE_KEY: str(samples.longest)})
            del graph, network
            gc.collect()  # both are full of cycles, and the gates load the weights again
        with step("Checking the export against torch"):
            gates.require_valid(staged)
            layers = gates.require_same_linears(staged, reference)
            gc.collect()
            parity = gates.require_parity(staged, reference, precision, tolerance)
        write_manifest(
            folder / manifest.name,
            "export",
            source=checkpoint.source,
            options={"precision": precision, "pack_qkv": pack_qkv, "tolerance": tolerance, "revision": revision},
            libraries=["torch", "transformers", "onnx", "onnxscript", "onnx-graphsurgeon", "onnxruntime"],
            inputs=samples.names,
            outputs=outputs,
            layers=layers,
            parity=parity,
        )
    notes = _notes(layers, precision, pack_qkv)
    return ExportResult(
        output, data if data.exists() else None, precision, samples.names, outputs, layers, parity, notes
    )


def _notes(layers: list[Linear], precision: str, packed: bool) -> list[str]:
    notes = []
    if not any(layer.is_2_4 for layer in layers if layer.role == "encoder"):
        notes.append("The model is dense, so no layer can run sparse. Run `sparsify prune` first.")
    if precision == "fp32":
        notes.append("Sparse tactics need fp16 or INT8, so an fp32 engine runs dense.")
    if precision == "bf16":
        notes.append(
            "ONNX Runtime has no bf16 on a CPU: parity was checked with the bf16 weights in fp32 arithmetic. "
            "TensorRT documents sparse tactics for fp16 and INT8."
        )
    if packed:
        notes.append("Q, K and V are packed for TensorRT-RTX. For full TensorRT, export with --no-pack-qkv.")
    return notes
