"""ASP's channel permutation, from the family's row. The dense model computes the same function after it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from sparsify.core.errors import InputError
from sparsify.models.families import LinearRole
from sparsify.pruning.channel_search import kept_magnitude, search_order
from sparsify.pruning.network import Network

# The Linears of a head that read the last hidden states, from the first of these that the model has.
_HEAD_READERS = ("pooler.dense", "pre_classifier", "classifier.dense", "classifier", "qa_outputs")

Axis = tuple[torch.Tensor, int]


@dataclass(frozen=True)
class Channels:
    """Channels that can change places: the Linears that take them in, and every axis that they index."""

    readers: dict[str, nn.Linear]
    axes: list[Axis]
    span: int  # a channel stays within its run of this many
    sharing: int = 1  # how many runs in a row of a reader's inputs are copies of the same channels


@dataclass(frozen=True)
class Permutation:
    residual_order: list[int] | None  # the old channel at each new place, if the residual stream moved
    kept_before: float  # the share of the weights' scores that 2:4 keeps
    kept_after: float


@torch.no_grad()
def permute(
    network: Network,
    chosen: Collection[str],
    input_norms: Mapping[str, torch.Tensor],
    seed: int,
    residual: bool = True,
) -> Permutation:
    """A weight's score is its magnitude, times its input's norm where `input_norms` has one."""
    generator = torch.Generator().manual_seed(seed)
    if not (permutable := network.family.permutable):
        cause = f"sparsify has no row for {type(network.model).__name__}, so it cannot tell which channels may move."
        raise InputError(cause, "Leave out --permute.")
    try:
        sets = list(_inner_channels(network))
        stream = _residual_channels(network) if residual and "residual" in permutable else None
    except (AttributeError, ValueError) as error:
        raise network.unfit(f"lacks a part that its family has ({error})") from error
    total = before = after = 0.0
    residual_order = None
    for channels in sets if stream is None else [*sets, stream]:
        parts = [
            linear.weight.abs().float() * input_norms.get(name, 1.0)
            for name, linear in channels.readers.items()
            if name in chosen
        ]
        if not parts:
            continue
        scores = torch.cat(parts).cpu()  # where processes with different GPUs find the same order
        scores = scores.unflatten(1, (-1, channels.sharing, channels.span)).movedim(2, 0).flatten(2).flatten(0, 1)
        order = search_order(scores, channels.span, generator)
        if channels is stream:
            residual_order = order.tolist()
        total += scores.double().sum().item()
        before += kept_magnitude(scores)
        after += kept_magnitude(scores[:, order])
        _reorder(channels, order)
    return Permutation(residual_order, before / (total or 1), after / (total or 1))


def _reorder(channels: Channels, order: torch.Tensor) -> None:
    within = (order % channels.span).view(-1, channels.span).repeat_interleave(channels.sharing, 0)
    for_copies = (within + channels.span * torch.arange(len(within))[:, None]).flatten()
    # Tied weights appear twice, and must move once.
    for tensor, axis in {(x.data_ptr(), axis % x.ndim): (x, axis) for x, axis in channels.axes}.values():
        places = order if tensor.shape[axis] == len(order) else for_copies
        tensor.copy_(tensor.index_select(axis, places.to(tensor.device)))


def _inner_channels(network: Network) -> Iterator[Channels]:
    """In each block, the values' channels within each head, and the MLP's."""
    config = network.model.config
    for block in _named_blocks(network):
        if "values" in network.family.permutable:
            values = _linears(network, [block], "value", "query_key_value")
            yield _values(values, _linears(network, [block], "attention_output"), config)
        if "mlp" in network.family.permutable:
            (reader,) = (readers := _linears(network, [block], "mlp_down")).values()
            writers = _linears(network, [block], "mlp_gate", "mlp_up").values()
            # One Linear can give the gate and what it gates, as two halves.
            axes = [(part, 0) for each in writers for x in each.parameters() for part in x.split(reader.in_features)]
            yield Channels(readers, [(reader.weight, 1), *axes], reader.in_features)


def _named_blocks(network: Network) -> list[str]:
    """The modules that the row's names are relative to. In ALBERT they lie inside the blocks."""
    ends = tuple(f".{name}" for name in network.family.linears_in("attention_output"))
    return [name.removesuffix(end) for name in network.linears for end in ends if name.endswith(end)]


def _values(writers: dict[str, nn.Linear], readers: dict[str, nn.Linear], config: Any) -> Channels:
    """A value's channels are the last of its Linear. Where heads share them, they move alike in each."""
    (writer,), (reader,) = writers.values(), readers.values()
    heads = config.num_attention_heads
    size, sharing = reader.in_features // heads, heads // (getattr(config, "num_key_value_heads", None) or heads)
    axes = [(each[-reader.in_features // sharing :], 0) for each in writer.parameters()]
    return Channels(readers, [(reader.weight, 1), *axes], size, sharing)


def _linears(network: Network, blocks: list[str], *roles: LinearRole) -> dict[str, nn.Linear]:
    names = [f"{block}.{name}" for block in blocks for name in network.family.linears_in(*roles)]
    return {name: network.linears[name] for name in names if name in network.linears}


def _residual_channels(network: Network) -> Channels | None:
    """None for a bare encoder: its output is the stream itself, and nothing could put that back in order."""
    model, base = network.model, network.model.base_model
    if model is base:
        return None
    readers = _linears(network, network.block_names, "query", "key", "value", "query_key_value", "mlp_gate", "mlp_up")
    writers = _linears(network, network.block_names, "attention_output", "mlp_down")
    in_embeddings = set(base.embeddings.modules())
    norms = [module for module in base.modules() if isinstance(module, nn.LayerNorm) and module not in in_embeddings]
    axes = [(linear.weight, 1) for linear in readers.values()]
    axes += [axis for module in (*writers.values(), *norms) for axis in _outputs(module)]
    projection = getattr(base, "embeddings_project", None)
    axes += _outputs(projection) if projection else [(table, -1) for table in base.embeddings.parameters()]
    return Channels(readers, axes + _head_axes(model, projection is None), model.config.hidden_size)


def _head_axes(model: Any, embeddings_move: bool) -> list[Axis]:
    inside = {id(module) for module in model.base_model.modules()}
    head = [module for module in model.modules() if id(module) not in inside and module is not model]
    if (decoder := model.get_output_embeddings()) is None:
        modules = dict(model.base_model.named_modules()) | dict(model.named_modules())
        return [(next(modules[name] for name in _HEAD_READERS if name in modules).weight, 1)]
    (transform,) = (module for module in head if isinstance(module, nn.Linear) and module is not decoder)
    if not embeddings_move:
        return [(transform.weight, 1)]
    # A masked LM's decoder shares the embeddings' weight, so the channels that feed it move too.
    (norm,) = (module for module in head if isinstance(module, nn.LayerNorm))
    return [(transform.weight, 1), *_outputs(transform), *_outputs(norm), (decoder.weight, 1)]


def _outputs(module: nn.Module) -> list[Axis]:
    return [(parameter, 0) for parameter in module.parameters()]
