"""The peer of `sparsify prune --data`: NVIDIA ModelOpt's `sparsegpt`. Usage: MODEL DATA OUTPUT.

It gets the very batches that sparsify calibrates on, and prunes the same layers.
"""

import sys
from pathlib import Path

import modelopt.torch.sparsity as sparsity
import torch

from sparsify.data.encoding import text_encoder
from sparsify.models.checkpoint import open_checkpoint
from sparsify.models.loading import input_limits, input_names, load_model, task_of
from sparsify.models.saving import save_copy
from sparsify.models.tokenizer import load_tokenizer
from sparsify.pruning.calibration.corpus import make_corpus
from sparsify.pruning.options import PruneOptions


def main(source: str, data: str, output: str) -> None:
    checkpoint = open_checkpoint(source)
    model = load_model(checkpoint)
    tokenizer = load_tokenizer(checkpoint.folder)
    task = task_of(checkpoint, model)
    encoder = text_encoder(tokenizer, task.layout, input_limits(checkpoint, model).positions, None)
    embeddings = model.get_input_embeddings().weight
    options = PruneOptions(method="sparsegpt", data=data)
    corpus = make_corpus(options.read_examples(), task, encoder, options, embeddings)
    names = input_names(checkpoint, model)

    def calibrate(network: torch.nn.Module) -> None:
        for batch in corpus.calibration:
            network(**batch.inputs_for(names))

    layers: dict[str, dict | None] = {"*": None, **{name: {} for name in checkpoint.encoder_linears}}
    mode = [("sparsegpt", {"nn.Linear": layers, "nn.Conv2d": {"*": None}})]
    pruned = sparsity.export(sparsity.sparsify(model, mode, config={"forward_loop": calibrate}))
    Path(output).mkdir()
    save_copy(checkpoint, pruned.state_dict(), Path(output))


if __name__ == "__main__":
    main(*sys.argv[1:])
