"""Channel permutation for a model in training. It needs no tracing, so it knows only the table of families."""

from torch import distributed, nn

from sparsify.asp.state import ModelState
from sparsify.core.errors import InputError
from sparsify.models.families import FAMILIES
from sparsify.pruning.network import Network
from sparsify.pruning.permutation import permute


def permute_known_encoders(model: nn.Module, state: ModelState) -> None:
    """Only MLP and value channels move: the script's own code may read the hidden states."""
    if any(getattr(optimizer, "state", None) for optimizer in state.optimizers):
        state.say(1, "No permutation: the optimizer already has state for the present order.")
        return
    weights = {id(each.weight) for each in state.masked}
    for module in model.modules():
        family = FAMILIES.get(getattr(getattr(module, "config", None), "model_type", ""))
        if family is None or not _is_plain_encoder(module):
            continue
        try:
            network = Network(module, family, [])
            chosen = [name for name, linear in network.linears.items() if id(linear.weight) in weights]
            result = permute(network, chosen, {}, seed=0, residual=False)
        except InputError:
            continue
        state.say(2, f"Permuted: 2:4 keeps {result.kept_after:.2%} of the magnitude, up from {result.kept_before:.2%}.")
        state.permuted = True
    if not state.permuted:
        known = [name for name, family in FAMILIES.items() if family.permutable]
        state.say(1, f"No permutation: it knows only transformers' {', '.join(known)}.")
    elif isinstance(model, nn.parallel.DistributedDataParallel):
        # Different machines can round differently, and so find different orders.
        for parameter in model.parameters():
            distributed.broadcast(parameter.detach(), group=model.process_group, group_src=0)


def _is_plain_encoder(module: nn.Module) -> bool:
    """A subclass or a wrapped Linear, such as an adapter, could use the channels in ways that would not follow."""
    own = type(module).__module__.startswith("transformers.") and getattr(module, "base_model", None) is module
    return own and all(type(part).__module__.startswith(("transformers.", "torch.nn.")) for part in module.modules())
