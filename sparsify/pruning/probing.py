"""How the model's predictions depend on each layer's output, found by back-propagating noise. It needs no labels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from sparsify.data.batches import Batch
from sparsify.evaluation.signals import divergence_name, signal
from sparsify.models.task import Task
from sparsify.pruning.blocks import Encoder
from sparsify.pruning.statistics import Gram

# Softens confident predictions, whose gradients would otherwise vanish and leave a few texts to speak for all.
_TEMPERATURE = 2.0

Visitor = Callable[[str, torch.Tensor, Batch], None]


def visit_gradients(
    encoder: Encoder, task: Task, batches: Sequence[Batch], linears: Mapping[str, nn.Linear], visit: Visitor, seed: int
) -> None:
    """Call `visit` with each layer's output gradients, a row a token. Their outer products sum to the Fisher matrix."""
    generator = torch.Generator().manual_seed(seed)
    for batch in batches:

        def watch(name: str, _module: nn.Module, _inputs: Any, output: torch.Tensor, batch: Batch = batch) -> None:
            output.register_hook(lambda gradient: visit(name, gradient[batch.real], batch))

        with ExitStack() as stack, torch.enable_grad():
            stack.enter_context(_recomputing(encoder))
            for name, linear in linears.items():
                stack.enter_context(linear.register_forward_hook(partial(watch, name)))
            rows = signal(task, encoder(batch), batch)
            noise = torch.randn(rows.shape, generator=generator).to(rows.device)
            if divergence_name(task) == "kl":
                chances = (rows.detach() / _TEMPERATURE).softmax(-1)
                noise *= chances.sqrt()
                noise -= chances * noise.sum(-1, keepdim=True)
            rows.backward(noise)


def output_importance(
    encoder: Encoder, task: Task, batches: Sequence[Batch], linears: Mapping[str, nn.Linear], seed: int
) -> dict[str, Gram]:
    grams = {name: Gram(linear.out_features, linear.weight.device) for name, linear in linears.items()}
    visit_gradients(encoder, task, batches, linears, lambda name, rows, _batch: grams[name].add(rows), seed)
    return grams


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
