"""`prune`: from a checkpoint or an ONNX file to a 2:4 one."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sparsify.core.errors import InputError, name_some
from sparsify.core.launch import is_first_process, launched_processes
from sparsify.core.layers import Linear, Skipped
from sparsify.core.manifest import MANIFEST_NAME, Result, write_manifest
from sparsify.core.outputs import absolute, require_free_folder, staged_files, staged_folder
from sparsify.core.progress import step
from sparsify.core.selection import Selection
from sparsify.data.examples import Columns, data_path, read_examples
from sparsify.models.checkpoint import Checkpoint, open_checkpoint
from sparsify.models.source import is_onnx
from sparsify.pruning.options import Options, default_method
from sparsify.reporting.sparse_layers import read_verdicts

if TYPE_CHECKING:
    from sparsify.evaluation.drift import Drift
    from sparsify.pruning.corpus import DataUsed
    from sparsify.pruning.permutation import Permutation
    from sparsify.pruning.procedure import Outcome
    from sparsify.pruning.recovery import Recovery
    from sparsify.pruning.sensitivity import Sensitivity

_MAGNITUDE_LOSES = (
    "Magnitude pruning alone loses accuracy, often much of it. This model needs retraining or calibration "
    "before you rely on it:"
)


@dataclass(frozen=True)
class PruneResult(Result):
    output: Path
    method: str
    model_type: str | None  # None for an ONNX file, as are `head` and `drift`
    head: str | None
    layers: list[Linear]
    skipped: list[Skipped]
    drift: "Drift | None"
    data: "DataUsed | None"
    sensitivity: "list[Sensitivity]"
    permutation: "Permutation | None"
    singular: list[str]
    recovery: "Recovery | None"
    notes: list[str]


def prune(
    model: str | Path | Checkpoint,
    output: str | Path,
    *,
    method: str | None = None,
    data: str | Path | None = None,
    text_column: str | None = None,
    pair_column: str | None = None,
    tokenizer: str | Path | None = None,
    config: str | Path | None = None,
    samples: int | None = None,
    max_length: int | None = None,
    include: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    only_sparse_in: str | Path | None = None,
    permute: bool = False,
    sensitivity: bool = False,
    keep_dense: int = 0,
    recover: bool = False,
    recover_steps: int | None = None,
    recover_minutes: float | None = None,
    seed: int = 0,
    device: str = "auto",
    revision: str | None = None,
    trust_remote_code: bool = False,
    force: bool = False,
) -> PruneResult:
    """Write a copy of `model` to the folder `output`, with the encoder's Linears pruned to 2:4.

    `method` is `best` if there is `data`, and `asp` if not. An ONNX file takes only `asp`, and gives an ONNX file.
    `only_sparse_in` is a saved report: the layers that it did not find sparse stay dense.
    """
    selection = Selection(include, exclude)
    options = Options(
        method=method or default_method(data),
        data=None if data is None else str(data),
        columns=Columns(text_column, pair_column),
        tokenizer=None if tokenizer is None else str(tokenizer),
        samples=samples,
        max_length=max_length,
        include=selection.include,
        exclude=selection.exclude,
        verdicts=read_verdicts(absolute(only_sparse_in)) if only_sparse_in else None,
        permute=permute,
        sensitivity=sensitivity,
        keep_dense=keep_dense,
        recover=recover,
        recover_steps=recover_steps,
        recover_minutes=recover_minutes,
        seed=seed,
        revision=revision,
        config=None if config is None else str(config),
    )
    if launched_processes() > 1 and not recover:
        raise InputError("Only --recover can use several processes.", "Add it, or start one process.")
    output = absolute(output)
    if not isinstance(model, Checkpoint) and is_onnx(model):
        return _prune_onnx(absolute(model), output, options, force)
    examples = [] if options.data is None else read_examples(options.data, options.columns)
    checkpoint = model if isinstance(model, Checkpoint) else open_checkpoint(model, revision, config, tokenizer)

    with ExitStack() as stack:
        folder = None
        if is_first_process():
            require_free_folder(
                output, [*checkpoint.paths, *([data_path(options.data)] if options.data else [])], force
            )
            folder = stack.enter_context(staged_folder(output))
        # torch takes seconds to import, so mistakes in the arguments are reported first.
        from sparsify.pruning.procedure import Procedure
        from sparsify.pruning.team import join_team

        with join_team(device) as team:
            procedure = Procedure(checkpoint, options, output, team, trust_remote_code)
            result = _result(procedure.run(examples, folder), checkpoint, options, output)
        if folder is not None:
            facts = {key: value for key, value in vars(result).items() if key not in ("output", "method", "notes")}
            libraries = ["torch", "transformers", "safetensors"]
            manifest = folder / MANIFEST_NAME
            write_manifest(
                manifest, "prune", source=checkpoint.source, options=vars(options), libraries=libraries, **facts
            )
    procedure.finish()
    return result


def _prune_onnx(source: Path, output: Path, options: Options, force: bool) -> PruneResult:
    if options != Options("asp", **{key: getattr(options, key) for key in ("include", "exclude", "verdicts", "seed")}):
        raise InputError(
            f"{source.name} is an ONNX file, which takes only the method asp, and the options that select layers.",
            "For the rest, prune the checkpoint that it was exported from.",
        )
    from sparsify.graph.files.onnx_file import OnnxFile, onnx_files, require_free_onnx
    from sparsify.graph.files.storage import write_model
    from sparsify.pruning.graph_pruning import GraphPruning

    with step(f"Reading {source.name}"):
        file = OnnxFile(source)
    require_free_onnx(output, file.paths, force)
    _, weights, manifest = onnx_files(output)
    pruning = GraphPruning(file, options.selection)
    with staged_files(output, [weights, manifest]) as folder, step("Pruning"):
        write_model(pruning.run(), folder / output.name)
        layers, skipped = pruning.layers, pruning.skipped
        write_manifest(
            folder / manifest.name,
            "prune",
            source=str(source),
            options=vars(options),
            libraries=["onnx", "onnx-graphsurgeon"],
            layers=layers,
            skipped=skipped,
        )
    notes = [f"{_MAGNITUDE_LOSES} prune its checkpoint with --data FILE.", *pruning.notes]
    return PruneResult(output, "asp", None, None, layers, skipped, None, None, [], None, [], None, notes)


def _result(outcome: "Outcome", checkpoint: Checkpoint, options: Options, output: Path) -> PruneResult:
    return PruneResult(
        output=output,
        method=options.method,
        model_type=checkpoint.config["model_type"],
        head=checkpoint.head,
        layers=outcome.layers,
        skipped=outcome.skipped,
        drift=outcome.drift,
        data=outcome.data,
        sensitivity=outcome.one_shot.sensitivity,
        permutation=outcome.one_shot.permutation,
        singular=outcome.one_shot.singular,
        recovery=outcome.recovery,
        notes=_notes(outcome, options),
    )


def _notes(outcome: "Outcome", options: Options) -> list[str]:
    facts, notes = outcome.one_shot, []
    if options.method == "asp" and not options.recover:
        notes.append(f"{_MAGNITUDE_LOSES} try --data FILE with --method best.")
    if options.data is not None and not options.reads_data:
        notes.append("The method asp does not use the data.")
    if facts.singular:
        notes.append(
            f"The Hessian of {name_some(facts.singular)} is singular, or nearly: on this data some inputs are constant "
            "or follow from others. It was damped, which keeps the weights near the dense ones there."
        )
    if facts.uncalibrated:
        notes.append(f"Outside the blocks, so pruned by magnitude: {name_some(facts.uncalibrated)}.")
    if options.verdicts:
        notes.append("Give `check` the same --only-sparse-in.")
    if facts.kept_dense:
        notes.append("Give `check` an --exclude for each layer that was kept dense.")
    if facts.residual_order:
        notes.append("The hidden states' channels are permuted. The head's outputs are not.")
    elif facts.permutation:
        notes.append("The residual stream is this model's output, so only MLP and value channels were permuted.")
    if outcome.recovery and not outcome.recovery.kept:
        notes.append("Recovery did not help on the held-out texts, so it was undone. Try more data or more steps.")
    return notes
