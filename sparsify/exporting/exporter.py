"""`export`: from a checkpoint to an ONNX file that has passed the gates."""

import gc
from dataclasses import dataclass
from pathlib import Path

from sparsify.core.errors import InputError
from sparsify.core.manifest import write_manifest
from sparsify.core.outputs import absolute, staged_files
from sparsify.core.progress import step
from sparsify.core.version import __version__
from sparsify.data.examples import Columns, read_examples
from sparsify.graph.files.onnx_file import MAX_SEQUENCE_KEY, onnx_files, require_free_onnx, save_graph
from sparsify.models.checkpoint import open_checkpoint
from sparsify.rewriting.notes import form_notes
from sparsify.rewriting.options import Plugins, Text, choose_form
from sparsify.rewriting.rewriter import RewriteResult
from sparsify.rewriting.sequence import apply_passes


@dataclass(frozen=True)
class ExportResult(RewriteResult):
    inputs: list[str]
    outputs: list[str]


def export(
    model: str | Path,
    output: str | Path,
    *,
    precision: str = "fp16",
    layout: str = "auto",
    tensorrt: str | None = None,
    pack_qkv: bool | None = None,
    split_mlp: bool = False,
    plugins: bool = False,
    sparse_relu: bool = False,
    relu_capacity: int | None = None,
    argmax: bool = False,
    data: str | Path | None = None,
    text_column: str | None = None,
    pair_column: str | None = None,
    tokenizer: str | Path | None = None,
    config: str | Path | None = None,
    samples: int | None = None,
    max_length: int | None = None,
    tolerance: float | None = None,
    revision: str | None = None,
    trust_remote_code: bool = False,
    force: bool = False,
) -> ExportResult:
    """Write `model` to the ONNX file `output`, through the passes of `rewrite`, whose options it shares."""
    text = Text(data, Columns(text_column, pair_column), tokenizer, samples, max_length)
    wanted = Plugins(plugins, sparse_relu, relu_capacity)
    form = choose_form(precision, layout, tensorrt, pack_qkv, split_mlp, tolerance, text, wanted)
    examples = [] if data is None else read_examples(data, text.columns)
    checkpoint = open_checkpoint(model, revision, config, tokenizer)
    output = absolute(output)
    require_free_onnx(output, checkpoint.paths, force)
    _, weights, manifest = onnx_files(output)

    with staged_files(output, [weights, manifest]) as folder:
        staged = folder / output.name
        with step(f"Loading {model}"):
            # torch takes seconds to import, so mistakes in the arguments are reported first.
            from sparsify.exporting import gates
            from sparsify.exporting.reference import record_reference
            from sparsify.exporting.tracing import add_predictions, trace
            from sparsify.models.loading import load_model, task_of
            from sparsify.models.samples import load_samples
            from sparsify.rewriting.calibration import text_cases

            network = load_model(checkpoint, trust_remote_code)
            # Reading the task can refuse a pooling mode, which a plain export does not use.
            task = task_of(checkpoint, network) if argmax or examples else None
            batches = load_samples(checkpoint, network, trust_remote_code)
            reference = record_reference(network, batches)
        if argmax and task and (task.head in ("encoder", "question-answering") or task.output != "choice"):
            fix = "It needs a head that chooses one label or token: classification, token or masked LM."
            raise InputError("--argmax has no prediction to add to this model.", fix)
        if precision in ("fp16", "int8"):
            gates.require_fp16_range(reference)
        outputs = list(reference.cases[0].outputs)
        with step(f"Exporting in {form.floats}"):
            # A model's own code may not take a 4-D mask. The gates check the one that it makes.
            graph = trace(network, batches, outputs, form.floats, additive_mask=not checkpoint.has_remote_code)
            del network
            gc.collect()  # it is full of cycles
        if argmax:
            add_predictions(graph)
        cases = []
        if examples:
            home = checkpoint.tokenizer_folder
            cases = text_cases(graph, examples, text, home, batches.longest, task, trust_remote_code)
        outcome, _ = apply_passes(graph, form, cases)
        outputs = [each.name for each in graph.outputs]
        graph.producer_name, graph.producer_version = "sparsify", __version__
        save_graph(graph, staged, {MAX_SEQUENCE_KEY: str(batches.longest)})
        del graph
        gc.collect()  # the gates load the weights again
        with step("Checking the export against torch"):
            gates.require_valid(staged)
            layers = gates.require_same_linears(staged, reference)
            gc.collect()
            parity = gates.require_parity(staged, reference, precision, tolerance)
        write_manifest(
            folder / manifest.name,
            "export",
            source=checkpoint.source,
            options=form.recorded | vars(text) | {"revision": revision, "config": config, "argmax": argmax},
            libraries=["torch", "transformers", "onnx", "onnxscript", "onnx-graphsurgeon", "onnxruntime"],
            inputs=batches.names,
            outputs=outputs,
            changes=outcome.changes,
            declined=outcome.declined,
            layers=layers,
            parity=parity,
        )
    return ExportResult(
        output=output,
        external_data=weights if weights.exists() else None,
        precision=precision,
        inputs=batches.names,
        outputs=outputs,
        layers=layers,
        parity=parity,
        notes=form_notes(form, layers) + outcome.notes,
        layout=form.layout,
        tensorrt=form.target.key,
        changes=outcome.changes,
        declined=outcome.declined,
    )
