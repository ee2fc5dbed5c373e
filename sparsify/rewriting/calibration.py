"""From a data file to batches for a graph's inputs, whatever their names, types and shapes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx_graphsurgeon as gs
import torch

from sparsify.core.progress import log
from sparsify.data.batches import count_tokens, make_batches
from sparsify.data.encoding import text_encoder
from sparsify.data.examples import BUILTIN, Example, draw
from sparsify.data.options import TextOptions
from sparsify.graph.analysis.inputs import TextInputs
from sparsify.graph.probe import ProbeBatch
from sparsify.models.tasks import Task, guess_task
from sparsify.models.tokenizer import load_tokenizer

_TOKENS = 16_384
_FEW_TOKENS = 1024
_BATCH_TOKENS = 512


def text_batches(
    graph: gs.Graph,
    examples: Sequence[Example],
    options: TextOptions,
    tokenizer_folder: Path,
    positions: int | None,
    task: Task | None = None,
    trust_remote_code: bool = False,
) -> list[ProbeBatch]:
    inputs, task = TextInputs(graph), task or guess_task([output.name for output in graph.outputs])
    if options.data == BUILTIN:
        examples = task.adapt_builtin(examples)
    tokenizer = load_tokenizer(tokenizer_folder, trust_remote_code, words=isinstance(examples[0].text, tuple))
    limit = inputs.longest(positions)
    encoder = text_encoder(tokenizer, task.layout, limit, inputs.vocabulary, inputs.token_types, options.max_length)
    features = encoder.encode(draw(examples, options.samples), None if options.samples else _TOKENS)
    if count_tokens(features) < _FEW_TOKENS:
        log.warning("There are only %d tokens to calibrate on. Expect less accuracy.", count_tokens(features))
    pad_id, batches = tokenizer.pad_token_id or 0, []
    for batch in make_batches(features, _BATCH_TOKENS, pad_id, torch.device("cpu")):
        arrays = {name: tensor.numpy() for name, tensor in batch.inputs.items()}
        for feeds, mask in inputs.feeds(arrays, pad_id):
            batches.append(ProbeBatch(feeds, tokens=mask.astype(np.bool_), is_text=True))
    return batches
