"""apex's calls and arguments."""

import weakref
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import nn

from sparsify.asp.patterns import MaskCalculator, calculator_for
from sparsify.asp.state import Masked, ModelState
from sparsify.core.errors import InputError
from sparsify.core.selection import shape_problem

_WEIGHTS: dict[type, Sequence[str]] = {
    **dict.fromkeys((nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d), ("weight",)),
    nn.MultiheadAttention: ("q_proj_weight", "k_proj_weight", "v_proj_weight", "in_proj_weight"),
}


class ASP:
    """Prunes a model to 2:4 and keeps it so while it trains, with the calls and arguments of apex's ASP.

    Where apex allows one model in a process, this allows any number. A call that names no `model` acts on the one
    initialised last.

    Example:
        >>> import torch, transformers
        >>> from sparsify.asp import ASP
        >>> model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
        >>> optimizer = torch.optim.AdamW(model.parameters())
        >>> ASP.prune_trained_model(model, optimizer)
        >>> model(torch.tensor([[5, 6, 7]])).last_hidden_state.square().mean().backward()
        >>> optimizer.step()  # the weights are still 2:4
    """

    _models: ClassVar["weakref.WeakKeyDictionary[nn.Module, ModelState]"] = weakref.WeakKeyDictionary()
    _latest: ClassVar[nn.Module | None] = None
    _next_may_permute: ClassVar[bool] = True

    @classmethod
    def init_model_for_pruning(
        cls,
        model: nn.Module,
        mask_calculator: str | MaskCalculator = "m4n2_1d",
        verbosity: int = 3,
        whitelist: Sequence[type] = tuple(_WEIGHTS),
        allowed_layer_names: Collection[str] | None = None,
        disallowed_layer_names: Collection[str] = (),
        allow_recompute_mask: bool = False,
        custom_layer_dict: Mapping[type, Sequence[str]] | None = None,
        allow_permutation: bool = True,
        *,
        save_masks: bool = True,
    ) -> None:
        """Give the model its masks, all ones.

        Args:
            model: The model to prune. A frozen weight, or one whose shape does not fit, is skipped.
            mask_calculator: m4n2_1d, m4n2_2d_best, m4n2_2d_greedy, or a function from a weight to its mask.
            verbosity: How much is printed, from 0 to 3.
            whitelist: The types of layer to prune.
            allowed_layer_names: If given, only these modules are pruned.
            disallowed_layer_names: Modules to leave dense.
            allow_recompute_mask: Keep the removed weights, to restore them or to compute the masks again.
            custom_layer_dict: More types of layer, each with the names of its weights to prune.
            allow_permutation: Reorder the channels of a supported encoder first, so that 2:4 keeps more.
            save_masks: Keep the masks in the model's state dict, as apex does.
        """
        if model in cls._models:
            raise InputError("This model is already initialised for ASP.", "Call init_model_for_pruning once for it.")
        if adapted := next((name for name, module in model.named_modules() if hasattr(module, "base_layer")), None):
            raise InputError(
                f"{adapted} has an adapter. Merging that would fill in the zeros, so the model would not stay 2:4.",
                "Merge it first, with peft's merge_and_unload(), and prune the result.",
            )
        known = _WEIGHTS | dict(custom_layer_dict or {})
        if unknown := [kind for kind in whitelist if not issubclass(kind, tuple(known))]:
            raise InputError(f"ASP does not know the weights of {unknown[0]}.", "Name them in custom_layer_dict.")
        calculate = calculator_for(mask_calculator) if isinstance(mask_calculator, str) else mask_calculator
        state = ModelState([], calculate, verbosity, allow_permutation and cls._next_may_permute)
        kinds = (*whitelist, *(custom_layer_dict or {}))
        for name, module in model.named_modules():
            allowed = allowed_layer_names is None or name in allowed_layer_names
            if issubclass(type(module), kinds) and allowed and name not in disallowed_layer_names:
                state.masked += _prunable(name, module, known, state)
        state.masked = list(dict.fromkeys(state.masked))  # a custom layer can name a Linear's weight again
        for each in state.masked:
            each.attach(allow_recompute_mask, save_masks)
        if not state.masked:
            state.say(1, "No layer of this model can be pruned.")
        cls._models[model], cls._latest, cls._next_may_permute = state, model, True

    @classmethod
    def already_init_asp_model(cls, model: nn.Module | None = None) -> bool:
        """Whether `init_model_for_pruning` has been called.

        Args:
            model: The one to ask about. Default: any.
        """
        return cls._latest is not None if model is None else model in cls._models

    @classmethod
    def init_optimizer_for_pruning(cls, optimizer: Any) -> None:
        """Make each step keep the masks, for every initialised model whose weights the optimizer has.

        Args:
            optimizer: A torch optimizer, or a wrapper with a `step`, which serves the model initialised last.
        """
        if isinstance(optimizer, torch.optim.Optimizer):
            optimizer = getattr(optimizer, "optimizer", optimizer)  # accelerate's wrapper has no hooks of its own
            trained = {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}
            states = [state for state in cls._models.values() if any(id(x.weight) in trained for x in state.masked)]
            if not states and cls._find(None)[1].masked:
                raise InputError(
                    "The optimizer has no weight with a mask.", "Call init_model_for_pruning on its model."
                )
        else:  # such a wrapper may train fp32 copies of the weights, so only the order of calls tells its model
            states = [cls._find(None)[1]]
        for state in states:
            if optimizer not in state.optimizers:
                state.guard(optimizer)

    @classmethod
    @torch.no_grad()
    def compute_sparse_masks(cls, model: nn.Module | None = None) -> None:
        """Turn sparsity on, or recompute it from the dense weights.

        Args:
            model: Default: the one initialised last.
        """
        model, state = cls._find(model)
        for each in state.masked:
            each.restore()
        if state.allow_permutation:
            from sparsify.asp.permuting import permute_known_encoders

            permute_known_encoders(model, state)
        for each in state.masked:
            each.prune(state.calculate)
            state.say(2, f"{each.label} is {1 - each.mask.float().mean():.0%} sparse.")

    @classmethod
    @torch.no_grad()
    def restore_pruned_weights(cls, model: nn.Module | None = None) -> None:
        """Turn sparsity off. Needs `allow_recompute_mask`.

        Args:
            model: Default: the one initialised last.
        """
        for each in cls._find(model)[1].masked:
            each.restore()

    @classmethod
    def is_sparsity_enabled(cls, model: nn.Module | None = None) -> bool:
        """Whether the masks have been computed.

        Args:
            model: Default: the one initialised last.
        """
        if not cls.already_init_asp_model(model):
            return False
        sparse = {not each.mask.all() for each in cls._find(model)[1].masked}
        if len(sparse) > 1:
            raise InputError("Only some of the model's masks are computed.", "Load a checkpoint that has them all.")
        return True in sparse

    @classmethod
    def prune_trained_model(cls, model: nn.Module, optimizer: Any) -> None:
        """Initialise the model and the optimizer, and prune.

        Args:
            model: Its Linears, 2-D convolutions and MultiheadAttentions are pruned.
            optimizer: The one that goes on to train it.
        """
        cls.init_model_for_pruning(model, verbosity=2, whitelist=(nn.Linear, nn.Conv2d, nn.MultiheadAttention))
        cls.init_optimizer_for_pruning(optimizer)
        cls.compute_sparse_masks(model)

    @classmethod
    def set_permutation_saving_params(
        cls, allow_permutation: bool = True, save_permutation_graph: bool = False, permutation_output_dir: str = "."
    ) -> None:
        """Turn permutation on or off for the model initialised last and, unless that awaits its masks, the next.

        Args:
            allow_permutation: Whether `compute_sparse_masks` reorders channels.
            save_permutation_graph, permutation_output_dir: Accepted for apex's sake. No graph is traced or saved.
        """
        if cls._latest is not None:
            cls._models[cls._latest].allow_permutation = allow_permutation
        if cls._latest is None or not all(each.mask.all() for each in cls._models[cls._latest].masked):
            cls._next_may_permute = allow_permutation
        if save_permutation_graph:
            print(f"[ASP] Permutation traces no graph, so none is saved in {permutation_output_dir}.")

    @classmethod
    def _find(cls, model: nn.Module | None) -> tuple[nn.Module, ModelState]:
        model = cls._latest if model is None else model
        if model is None or model not in cls._models:
            raise InputError("The model is not initialised for ASP.", "Call init_model_for_pruning first.")
        return model, cls._models[model]


def _prunable(name: str, module: nn.Module, known: Mapping[type, Sequence[str]], state: ModelState) -> Iterator[Masked]:
    wanted = known[next(kind for kind in type(module).__mro__ if kind in known)]
    for path, parameter in module.named_parameters():
        if path not in wanted:
            continue
        owner, _, parameter_name = path.rpartition(".")
        each = Masked(f"{name}.{owner}".strip("."), module.get_submodule(owner), parameter_name)
        problem = shape_problem(*parameter.shape[:2]) if parameter.ndim > 1 else "it is not a matrix"
        if problem := problem or (None if parameter.requires_grad else "it is frozen"):
            state.say(1, f"Skipping {each.label}: {problem}.")
        else:
            state.say(3, f"Sparsifying {each.label}, of shape {tuple(parameter.shape)}.")
            yield each
