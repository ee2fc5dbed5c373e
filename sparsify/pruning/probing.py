"""How the model's predictions depend on each layer's output, found by back-propagating noise. It needs no labels."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from sparsify.core.progress import step
from sparsify.data.batches import Batch
from sparsify.evaluation.signals import divergence_name, signal
from sparsify.models.task import Task
from sparsify.pruning.blocks import Encoder
from sparsify.pruning.statistics import Gram, mirrored

# Softens confident predictions, whose gradients would otherwise vanish and leave a few texts to speak for all.
_TEMPERATURE = 2.0

# Gets a layer's name, input and output, and the batch. It may return another output.
Watcher = Callable[[str, torch.Tensor, torch.Tensor, Batch], torch.Tensor | None]


def propagate_noise(
    encoder: Encoder, task: Task, batches: Sequence[Batch], linears: Mapping[str, nn.Linear], watch: Watcher, seed: int
) -> None:
    """Send back gradients whose outer products sum to the Fisher matrix of the predictions."""
    generator = torch.Generator().manual_seed(seed)

    def hook(name: str, batch: Batch, _module: nn.Module, args: Any, output: torch.Tensor) -> torch.Tensor | None:
        return watch(name, args[0], output, batch)

    for batch in batches:
        with ExitStack() as stack, torch.enable_grad():
            stack.enter_context(_recomputing(encoder))
            for name, linear in linears.items():
                stack.enter_context(linear.register_forward_hook(partial(hook, name, batch)))
            rows = signal(task, encoder(batch), batch)
            noise = torch.randn(rows.shape, generator=generator).to(rows.device)
            if divergence_name(task) == "kl":
                chances = (rows.detach() / _TEMPERATURE).softmax(-1)
                noise *= chances.sqrt()
                noise -= chances * noise.sum(-1, keepdim=True)
            rows.backward(noise)


@contextmanager
def output_importance(
    encoder: Encoder, task: Task, batches: Sequence[Batch], linears: Mapping[str, nn.Linear], seed: int
) -> Iterator[Callable[[str], torch.Tensor]]:
    """Yields a function from a layer's name to the Fisher matrix of its outputs.

    The matrices wait in temporary files: in memory they would grow with depth.
    """
    with tempfile.TemporaryDirectory(prefix="sparsify-") as scratch:
        files = {name: Path(scratch, f"{index}.npy") for index, name in enumerate(linears)}

        def read(name: str) -> torch.Tensor:
            return torch.from_numpy(np.load(files[name])).to(linears[name].weight.device)

        def add(name: str, batch: Batch, gradient: torch.Tensor) -> None:
            gram = Gram(gradient.shape[-1], gradient.device)
            if files[name].exists():
                gram.upper = read(name)
            gram.add(gradient[batch.real])
            np.save(files[name], gram.upper.cpu().numpy())

        def watch(name: str, _input: torch.Tensor, output: torch.Tensor, batch: Batch) -> None:
            output.register_hook(partial(add, name, batch))

        with step("Finding what the predictions depend on"):
            propagate_noise(encoder, task, batches, linears, watch, seed)
        yield lambda name: mirrored(read(name))


@contextmanager
def _recomputing(encoder: Encoder) -> Iterator[None]:
    """Keep only each block's input for the backward pass, so that activations do not pile up with depth."""

    def tracked(_module: nn.Module, _inputs: Any, output: torch.Tensor) -> torch.Tensor:
        return output.detach().requires_grad_()

    for block in encoder.blocks:
        block.forward = partial(checkpoint, block.forward, use_reentrant=False)
    try:
        with encoder.model.get_input_embeddings().register_forward_hook(tracked):
            yield
    finally:
        for block in encoder.blocks:
            del block.forward
