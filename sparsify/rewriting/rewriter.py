"""`rewrite`: from an ONNX file made anywhere to one that is ready for sparse tactics."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sparsify.core.errors import InputError
from sparsify.core.layers import Linear, Skipped
from sparsify.core.manifest import Result, write_manifest
from sparsify.core.outputs import absolute, staged_files
from sparsify.core.parity import Parity
from sparsify.core.progress import step
from sparsify.core.version import __version__
from sparsify.data.examples import Columns, Example, data_path, read_examples
from sparsify.graph.analysis.linears import find_linears
from sparsify.graph.files.onnx_file import OnnxFile, onnx_files, require_free_onnx, save_graph, traced_modules
from sparsify.graph.probe import Case
from sparsify.models.source import find_tokenizer, is_onnx
from sparsify.rewriting.notes import form_notes
from sparsify.rewriting.options import Plugins, Text, choose_form
from sparsify.rewriting.sequence import Change, apply_passes


@dataclass(frozen=True)
class RewriteResult(Result):
    output: Path
    external_data: Path | None
    precision: str
    layout: str
    tensorrt: str
    changes: list[Change]
    declined: list[Skipped]
    layers: list[Linear]
    parity: Parity
    notes: list[str]


def rewrite(
    onnx: str | Path,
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
    data: str | Path | None = None,
    text_column: str | None = None,
    pair_column: str | None = None,
    tokenizer: str | Path | None = None,
    samples: int | None = None,
    max_length: int | None = None,
    tolerance: float | None = None,
    force: bool = False,
) -> RewriteResult:
    """Write the graph of `onnx` to `output`, with the same inputs and outputs, in a form that `tensorrt` takes.

    `tensorrt` is a version or `rtx`, and defaults to the one that `build` takes on this machine.
    """
    text = Text(data, Columns(text_column, pair_column), tokenizer, samples, max_length)
    wanted = Plugins(plugins, sparse_relu, relu_capacity)
    form = choose_form(precision, layout, tensorrt, pack_qkv, split_mlp, tolerance, text, wanted)
    if not is_onnx(onnx):
        raise InputError(f"{onnx} is not an ONNX file.", "For a checkpoint, `sparsify export` takes the same options.")
    source, output = absolute(onnx), absolute(output)
    examples = [] if data is None else read_examples(data, text.columns)
    with step(f"Reading {source.name}"):
        file = OnnxFile(source)
    require_free_onnx(output, [*file.paths, *([data_path(data)] if data else [])], force)
    _, weights, manifest = onnx_files(output)
    graph, functions = file.graph, len(file.stored.model.functions)
    file.stored.arrays.clear()  # so that each weight is freed when a pass replaces it

    with staged_files(output, [weights, manifest]) as folder:
        outcome, parity = apply_passes(graph, form, _cases(file, examples, text), traced_modules(file.inlined))
        if functions:
            outcome.changes.insert(0, Change("inline local functions", functions, []))
        layers, _ = find_linears(graph)
        graph.producer_name, graph.producer_version = "sparsify", __version__
        with step("Saving"):
            save_graph(graph, folder / output.name, file.metadata)
        write_manifest(
            folder / manifest.name,
            "rewrite",
            source=str(source),
            options=form.recorded | vars(text),
            libraries=["onnx", "onnx-graphsurgeon", "onnxruntime"],
            changes=outcome.changes,
            declined=outcome.declined,
            layers=layers,
            parity=parity,
        )
    return RewriteResult(
        output=output,
        external_data=weights if weights.exists() else None,
        precision=precision,
        layout=form.layout,
        tensorrt=form.target.key,
        changes=outcome.changes,
        declined=outcome.declined,
        layers=layers,
        parity=parity,
        notes=form_notes(form, layers) + outcome.notes,
    )


def _cases(file: OnnxFile, examples: Sequence[Example], text: Text) -> list[Case]:
    if not examples:
        return []
    folder = find_tokenizer([file.paths[0]], text.tokenizer)
    with step("Reading the text"):
        from sparsify.rewriting.calibration import text_cases  # imports torch, which nothing else here needs

        return text_cases(file.graph, examples, text, folder, file.max_sequence)
