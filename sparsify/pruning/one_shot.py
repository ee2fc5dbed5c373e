"""Everything before recovery: rank the layers, permute the channels, and prune by the chosen method."""

from dataclasses import dataclass, field
from typing import Any

import torch

from sparsify.core.errors import GateError, InputError
from sparsify.core.progress import step
from sparsify.models.samples import Samples
from sparsify.models.task import Task
from sparsify.pruning.best import prune_best
from sparsify.pruning.blocks import Encoder
from sparsify.pruning.corpus import Corpus
from sparsify.pruning.layerwise import prune_layerwise
from sparsify.pruning.magnitude import prune_by_magnitude
from sparsify.pruning.options import Options
from sparsify.pruning.permutation import Permutation, permute
from sparsify.pruning.probing import output_importance
from sparsify.pruning.sensitivity import Sensitivity, input_norms, rank_layers


@dataclass
class OneShot:
    sensitivity: list[Sensitivity] = field(default_factory=list)
    kept_dense: list[str] = field(default_factory=list)
    permutation: Permutation | None = None
    singular: list[str] = field(default_factory=list)
    uncalibrated: list[str] = field(default_factory=list)  # included layers outside the blocks

    @property
    def residual_order(self) -> list[int] | None:
        return self.permutation.residual_order if self.permutation else None

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "OneShot":
        ranking = [Sensitivity(**row) for row in saved["sensitivity"]]
        permutation = saved["permutation"] and Permutation(**saved["permutation"])
        return cls(ranking, saved["kept_dense"], permutation, saved["singular"], saved["uncalibrated"])


def prune_one_shot(
    encoder: Encoder,
    weights: dict[str, torch.Tensor],
    options: Options,
    samples: Samples,
    task: Task | None,
    corpus: Corpus | None,
) -> OneShot:
    """`task` and `corpus` are None unless the options read data."""
    facts = OneShot()
    linears = {name: linear for name, linear in encoder.linears.items() if name in weights}
    calibrated = options.method != "asp"
    norms = {}
    if corpus and calibrated and (options.permute or options.ranks_layers):
        norms = input_norms(encoder, corpus.probe)
    if corpus and task and options.ranks_layers:
        if options.keep_dense >= len(linears):
            raise InputError(
                f"--keep-dense {options.keep_dense} leaves nothing to prune.", f"Give under {len(linears)}."
            )
        with step("Ranking the layers by sensitivity"):
            facts.sensitivity = rank_layers(encoder, task, corpus.probe, linears, norms, options.seed)
        facts.kept_dense = [layer.name for layer in facts.sensitivity[: options.keep_dense]]
        linears = {name: linear for name, linear in linears.items() if name not in facts.kept_dense}
    if options.permute:
        with step("Permuting the channels"):
            before = _first_output(encoder, samples)
            facts.permutation = permute(encoder, linears, norms, options.seed)
            if not (_first_output(encoder, samples) - before).norm() <= 1e-3 * before.norm():
                raise GateError("The permutation changed what this model computes.", "Prune it without --permute.")

    outside = [name for name in weights if name not in encoder.linears]
    if not (corpus and task and calibrated):
        prune_by_magnitude(linear.weight for linear in linears.values())
    elif options.method == "best":
        with output_importance(encoder, task, corpus.probe, linears, options.seed) as importance:
            facts.singular = prune_best(encoder, corpus.calibration, linears, importance)
    else:
        facts.singular = prune_layerwise(encoder, corpus.calibration, linears, options.method)
    prune_by_magnitude(weights[name] for name in outside)
    facts.uncalibrated = outside if calibrated else []
    return facts


def _first_output(encoder: Encoder, samples: Samples) -> torch.Tensor:
    batch = samples.batch(samples.rows[:2], two_segments=True)
    return encoder.model(**{name: tensor.to(encoder.model.device) for name, tensor in batch.items()})[0]
