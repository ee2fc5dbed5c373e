"""`prune`: from a checkpoint to a 2:4 checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sparsify.core.errors import GateError, require_choice
from sparsify.core.layers import Linear, Skipped
from sparsify.core.manifest import MANIFEST_NAME, Result, write_manifest
from sparsify.core.outputs import absolute, require_free_folder, staged_folder
from sparsify.core.pattern import judge
from sparsify.core.progress import step
from sparsify.core.selection import Selection
from sparsify.models.checkpoint import Checkpoint, open_checkpoint, role_of

if TYPE_CHECKING:
    import torch

    from sparsify.evaluation.drift import Drift

METHODS = ("asp",)

_MAGNITUDE_WARNING = (
    "Magnitude pruning alone loses accuracy, often much of it. "
    "This model needs retraining or calibration before you rely on it."
)


@dataclass(frozen=True)
class PruneResult(Result):
    output: Path
    method: str
    model_type: str
    head: str
    layers: list[Linear]
    skipped: list[Skipped]
    drift: "Drift"
    notes: list[str]


def prune(
    model: str | Path | Checkpoint,
    output: str | Path,
    *,
    method: str | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    revision: str | None = None,
    trust_remote_code: bool = False,
    force: bool = False,
) -> PruneResult:
    """Write a copy of `model` to the folder `output`, with the encoder's Linears pruned to 2:4."""
    method = method or "asp"
    require_choice("method", method, METHODS)
    selection = Selection(include, exclude)
    output = absolute(output)
    checkpoint = model if isinstance(model, Checkpoint) else open_checkpoint(model, revision)
    require_free_folder(output, checkpoint.paths, force)

    with staged_folder(output) as folder:
        with step(f"Loading {checkpoint.source}"):
            # torch takes seconds to import, so mistakes in the arguments are reported first.
            from sparsify.evaluation.drift import drift_between, observe
            from sparsify.models.loading import load_model
            from sparsify.models.samples import load_samples
            from sparsify.models.saving import save_copy
            from sparsify.pruning.magnitude import prune_by_magnitude
            from sparsify.pruning.planning import plan

            network = load_model(checkpoint, trust_remote_code)
            weights, skipped = plan(checkpoint, network, selection)
            samples = load_samples(checkpoint, network, trust_remote_code)
        with step(f"Pruning {len(weights)} layers and measuring the drift"):
            dense = observe(network, samples)
            prune_by_magnitude(weights)
            drift = drift_between(dense, observe(network, samples), samples)
            layers = [_verified(checkpoint, name, weight) for name, weight in weights.items()]
        with step("Saving"):
            save_copy(checkpoint, {f"{name}.weight": weight for name, weight in weights.items()}, folder)
        model_type = checkpoint.config["model_type"]
        write_manifest(
            folder / MANIFEST_NAME,
            "prune",
            source=checkpoint.source,
            options={
                "method": method,
                "include": selection.include,
                "exclude": selection.exclude,
                "revision": revision,
            },
            libraries=["torch", "transformers", "safetensors"],
            model_type=model_type,
            head=checkpoint.head,
            layers=layers,
            skipped=skipped,
            drift=drift,
        )
    return PruneResult(output, method, model_type, checkpoint.head, layers, skipped, drift, [_MAGNITUDE_WARNING])


def _verified(checkpoint: Checkpoint, name: str, weight: "torch.Tensor") -> Linear:
    is_2_4, reason = judge(weight.numpy(), reduction_axis=1, output_axis=0)
    if not is_2_4:
        raise GateError(f"{name} is not 2:4 after pruning: {reason}.", "This is a bug in sparsify; please report it.")
    key = checkpoint.keys.get(f"{name}.weight")  # a tied weight is stored under its twin's key
    dtype = checkpoint.files[key].tensors[key].dtype if key else weight.dtype
    shape = weight.shape[0], weight.shape[1]
    return Linear(name, role_of(name), shape, str(dtype).removeprefix("torch."), is_2_4, reason)
