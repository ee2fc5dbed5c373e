"""`rewrite`: from an ONNX file made anywhere to one that is ready for sparse tactics."""

from pathlib import Path
from typing import Any

from sparsify.core.errors import InputError
from sparsify.core.options import takes
from sparsify.core.progress import step
from sparsify.graph.files.onnx_file import OnnxFile, traced_modules
from sparsify.models.source import find_tokenizers, is_onnx, locate_onnx
from sparsify.rewriting.options import GraphOptions
from sparsify.rewriting.pass_runner import Change
from sparsify.rewriting.writer import GraphWriter, RewriteResult


@takes(GraphOptions)
def rewrite(onnx: str | Path, output: str | Path, *, force: bool = False, **given: Any) -> RewriteResult:
    """Unfuse and rewrite an ONNX file, so that TensorRT can select sparse tactics. Its inputs and outputs stay.

    Args:
        onnx: An ONNX file from any exporter, at opset 11 or later.
        output: The ONNX file to write.
        force: Replace an old output.

    Returns:
        What each pass changed or declined, the layers, and the largest error against the original.

    Example:
        >>> result = sparsify.rewrite("model.onnx", "ready.onnx", tensorrt="10.16")
        >>> passes = [change.name for change in result.changes]
    """
    options = GraphOptions(**given)
    if not is_onnx(onnx):
        raise InputError(f"{onnx} is not an ONNX file.", "For a checkpoint, `sparsify export` takes the same options.")
    writer, source = GraphWriter(options, output), locate_onnx(onnx)
    with step(f"Reading {source.name}"):
        file = OnnxFile(source)
    writer.keep_plugin_nodes(file)
    file.detached.arrays.clear()  # so that each weight is freed when a pass replaces it

    with writer.staging(file.paths, force):
        text = []
        if writer.examples:
            (tokenizer,) = find_tokenizers([source], options.tokenizer)
            with step("Reading the data"):
                from sparsify.rewriting.calibration import graph_data  # imports torch, which nothing else here needs

                text = graph_data(file.graph, writer.examples, options, tokenizer, file.max_sequence).batches
        result = writer.write(file.graph, text, file.metadata, traced_modules(file.inlined))
        if functions := len(file.detached.model.functions) - len(file.inlined.functions):
            result.changes.insert(0, Change("inline local functions", functions, []))
        writer.record(result, "rewrite", str(source))
    return result
