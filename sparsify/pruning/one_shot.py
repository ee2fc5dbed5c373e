"""Everything before recovery: rank the layers, permute the channels, and prune by the chosen method."""

from dataclasses import dataclass, field
from typing import Any

import torch

from sparsify.core.errors import GateError, InputError
from sparsify.core.progress import step
from sparsify.models.samples import Samples
from sparsify.pruning.calibration.calibration import Calibration
from sparsify.pruning.methods.asp import prune_by_magnitude
from sparsify.pruning.network import Network
from sparsify.pruning.options import PruneOptions
from sparsify.pruning.permutation import Permutation, permute
from sparsify.pruning.sensitivity import Sensitivity, input_norms, rank_layers


@dataclass
class OneShot:
    sensitivity: list[Sensitivity] = field(default_factory=list)
    kept_dense: list[str] = field(default_factory=list)
    permutation: Permutation | None = None
    singular: list[str] = field(default_factory=list)
    uncalibrated: list[str] = field(default_factory=list)  # chosen layers that do not run in a block

    @property
    def residual_order(self) -> list[int] | None:
        return self.permutation.residual_order if self.permutation else None

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "OneShot":
        ranking = [Sensitivity(**row) for row in saved["sensitivity"]]
        permutation = saved["permutation"] and Permutation(**saved["permutation"])
        return cls(ranking, saved["kept_dense"], permutation, saved["singular"], saved["uncalibrated"])


def prune_one_shot(
    network: Network,
    weights: dict[str, torch.Tensor],
    options: PruneOptions,
    samples: Samples,
    calibration: Calibration | None,
) -> OneShot:
    """`calibration` is None unless the options read data."""
    facts, method = OneShot(), options.solver
    linears = {name: linear for name, linear in network.linears.items() if name in weights}
    norms = {}
    if calibration:
        traced = {name for block in calibration.blocks for name in block.linears}
        linears = {name: linear for name, linear in linears.items() if name in traced}
        if method.needs_data and (options.permute or options.ranks_layers):
            norms = input_norms(calibration)
    if calibration and options.ranks_layers:
        if options.keep_dense >= len(linears):
            raise InputError(
                f"--keep-dense {options.keep_dense} leaves nothing to prune.", f"Give under {len(linears)}."
            )
        with step("Ranking the layers by sensitivity"):
            facts.sensitivity = rank_layers(calibration, linears, norms)
        facts.kept_dense = [layer.name for layer in facts.sensitivity[: options.keep_dense]]
        linears = {name: linear for name, linear in linears.items() if name not in facts.kept_dense}
    if options.permute:
        with step("Permuting the channels"):
            before = _sample_output(network, samples)
            facts.permutation = permute(network, linears, norms, options.seed)
            if not (_sample_output(network, samples) - before).norm() <= 1e-3 * before.norm():
                raise GateError("The permutation changed what this model computes.", "Prune it without --permute.")

    rest = [name for name in weights if name not in facts.kept_dense]
    if calibration and method.prune_calibrated:
        facts.singular = method.prune_calibrated(calibration, linears)
        rest = facts.uncalibrated = [name for name in rest if name not in linears]
    for name in rest:
        (method.prune_weight or prune_by_magnitude)(weights[name])
    return facts


def _sample_output(network: Network, samples: Samples) -> torch.Tensor:
    return network.model(**{name: x.to(network.model.device) for name, x in samples.batches[0].items()})[0]
