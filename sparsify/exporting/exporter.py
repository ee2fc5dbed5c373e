"""`export`: from a checkpoint to an ONNX file that has passed the gates."""

import gc
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sparsify.core.errors import InputError
from sparsify.core.options import takes
from sparsify.core.progress import step
from sparsify.exporting.options import ExportOptions
from sparsify.graph.files.onnx_file import MAX_SEQUENCE_KEY
from sparsify.models.checkpoint import open_checkpoint
from sparsify.rewriting.writer import GraphWriter, RewriteResult

_TRACERS = ("torch", "transformers", "onnxscript")


@dataclass(frozen=True)
class ExportResult(RewriteResult):
    """What `rewrite` returns, with the error against torch, and the names of the graph's inputs and outputs."""

    inputs: list[str]
    outputs: list[str]


@takes(ExportOptions)
def export(
    model: str | Path, output: str | Path, *, trust_remote_code: bool = False, force: bool = False, **given: Any
) -> ExportResult:
    """Write an ONNX file for TensorRT, through the passes of `rewrite`, and check it against torch.

    Args:
        model: A Hub id, a folder or a checkpoint file.
        output: The ONNX file to write.
        trust_remote_code: Run the Python code that the model ships.
        force: Replace an old output.

    Returns:
        The graph's inputs and outputs, what each pass did, the layers, and the largest error against torch.

    Example:
        >>> result = sparsify.export("pruned", "model.onnx", tensorrt="rtx")
        >>> error = result.parity.error
    """
    options = ExportOptions(**given)
    writer, precision = GraphWriter(options, output), options.precision_row
    checkpoint = open_checkpoint(model, options.revision, options.config, options.tokenizer)

    with writer.staging(checkpoint.paths, force) as staged:
        with step(f"Loading {model}"):
            # torch takes seconds to import, so mistakes in the arguments are reported first.
            from sparsify.exporting import gates
            from sparsify.exporting.reference import record_reference
            from sparsify.exporting.tracing import add_predictions, trace
            from sparsify.models.loading import load_model, task_of
            from sparsify.models.samples import load_samples
            from sparsify.rewriting.calibration import graph_data

            network = load_model(checkpoint, trust_remote_code)
            # Reading the task can refuse a pooling mode, which a plain export does not use.
            task = task_of(checkpoint, network) if options.argmax or writer.examples else None
            samples = load_samples(checkpoint, network, trust_remote_code, writer.examples)
            reference = record_reference(network, samples)
        if options.argmax and task and not task.chooses_by_argmax:
            fix = "It needs a head that chooses one label or token: classification, token or masked LM."
            raise InputError("--argmax has no prediction to add to this model.", fix)
        if precision.floats.overflows:
            gates.require_fp16_range(reference)
        floats = writer.options.target.floats_for(precision)
        with step(f"Exporting in {floats.name}"):
            # A model's own code may not take a 4-D mask. The gates check the one that it makes.
            graph = trace(network, samples, reference.outputs, floats, additive_mask=checkpoint.takes_additive_mask)
            del network
            gc.collect()  # it is full of cycles
        if options.argmax:
            add_predictions(graph)
        text = []
        if writer.examples:
            tokenizer, longest = checkpoint.tokenizer_folder, samples.longest
            text = graph_data(graph, writer.examples, options, tokenizer, longest, task, trust_remote_code).batches
        metadata = {MAX_SEQUENCE_KEY: str(samples.longest)} if samples.longest else {}
        written = writer.write(graph, text, metadata, modules={})
        inputs, outputs = samples.names, [each.name for each in graph.outputs]
        del graph
        gc.collect()  # the gates load the weights again
        with step("Checking the export against torch"):
            layers, parity = gates.pass_gates(staged, reference, precision, options.tolerance)
        result = ExportResult(**vars(replace(written, layers=layers, parity=parity)), inputs=inputs, outputs=outputs)
        writer.record(result, "export", checkpoint.source, _TRACERS, inputs=inputs, outputs=outputs)
    return result
