"""The commands. Each calls one public function and shows its result."""

import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer import Argument, Option

import sparsify
from sparsify.cli import views
from sparsify.cli.options import (
    DATA_HELP,
    Column,
    Data,
    Device,
    Exclude,
    Force,
    Include,
    Json,
    MaxLength,
    Model,
    ModelOrOnnx,
    OutputFolder,
    Revision,
    Samples,
    Shapes,
    Tokenizer,
    Trust,
)
from sparsify.core.errors import GateError
from sparsify.core.launch import is_first_process
from sparsify.core.manifest import Result, to_json

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _finish(result: Result, view: Callable[[Any], None], as_json: bool) -> None:
    if as_json:
        sys.stdout.write(to_json(result.to_dict()))
    else:
        view(result)
    if not getattr(result, "ok", True):
        raise typer.Exit(GateError.exit_code)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"sparsify {sparsify.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """From a Hugging Face BERT to a 2:4 sparse TensorRT engine, with a per-layer report."""


@app.command()
def run(
    recipe: Annotated[str, Argument(metavar="RECIPE", help="A YAML file, or a shipped name such as quickstart.")],
    output: Annotated[str | None, Option("--output", "-o", metavar="DIR", help="Default: runs/RECIPE.")] = None,
    model: Annotated[str | None, Option(help="In place of the recipe's model.")] = None,
    data: Annotated[str | None, Option(metavar="FILE", help="In place of the recipe's data.")] = None,
    eval_data: Annotated[str | None, Option(metavar="FILE", help="In place of the recipe's eval_data.")] = None,
    trust_remote_code: Trust = False,
    force: Annotated[bool, Option("--force", help="Redo the stages that are out of date.")] = False,
    as_json: Json = False,
) -> None:
    """Prune, export, evaluate, build and report, resuming after the last finished stage."""
    on_stage = None if as_json else views.show_stage
    result = sparsify.run(
        recipe,
        output,
        model=model,
        data=data,
        eval_data=eval_data,
        trust_remote_code=trust_remote_code,
        force=force,
        on_stage=on_stage,
    )
    _finish(result, views.show_run, as_json)


@app.command()
def prune(
    model: Model,
    output: OutputFolder,
    method: Annotated[
        str | None, Option(help="asp, wanda, sparsegpt or best. Default: best with --data, else asp.")
    ] = None,
    data: Data = None,
    text_column: Column = None,
    pair_column: Column = None,
    tokenizer: Tokenizer = None,
    samples: Samples = None,
    max_length: MaxLength = None,
    include: Include = None,
    exclude: Exclude = None,
    permute: Annotated[bool, Option("--permute", help="Reorder channels so that 2:4 keeps more.")] = False,
    sensitivity: Annotated[bool, Option("--sensitivity", help="List the layers, most sensitive first.")] = False,
    keep_dense: Annotated[int, Option(metavar="N", help="Leave the N most sensitive layers dense.")] = 0,
    recover: Annotated[bool, Option("--recover", help="Then train towards the dense model, without labels.")] = False,
    recover_steps: Annotated[int | None, Option(metavar="N", help="Default: 150, if no time is given.")] = None,
    recover_minutes: Annotated[float | None, Option(metavar="M", help="A time budget for recovery.")] = None,
    seed: int = 0,
    device: Device = "auto",
    revision: Revision = None,
    trust_remote_code: Trust = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Make the encoder's Linears 2:4."""
    result = sparsify.prune(
        model,
        output,
        method=method,
        data=data,
        text_column=text_column,
        pair_column=pair_column,
        tokenizer=tokenizer,
        samples=samples,
        max_length=max_length,
        include=include or (),
        exclude=exclude or (),
        permute=permute,
        sensitivity=sensitivity,
        keep_dense=keep_dense,
        recover=recover,
        recover_steps=recover_steps,
        recover_minutes=recover_minutes,
        seed=seed,
        device=device,
        revision=revision,
        trust_remote_code=trust_remote_code,
        force=force,
    )
    if is_first_process():
        _finish(result, views.show_prune, as_json)


@app.command("eval")
def evaluate(
    model: ModelOrOnnx,
    data: Annotated[str, Option(metavar="FILE", help=DATA_HELP)],
    baseline: Annotated[str | None, Option(metavar="MODEL|X.onnx", help="The model to compare with.")] = None,
    max_drop: Annotated[
        float | None, Option(metavar="POINTS", help="Exit 3 if the score is further below the baseline's.")
    ] = None,
    text_column: Column = None,
    pair_column: Column = None,
    label_column: Column = None,
    tokenizer: Tokenizer = None,
    samples: Samples = None,
    max_length: MaxLength = None,
    device: Device = "auto",
    trust_remote_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Measure the task's score, and the drift from a baseline."""
    result = sparsify.evaluate(
        model,
        data,
        baseline=baseline,
        max_drop=max_drop,
        text_column=text_column,
        pair_column=pair_column,
        label_column=label_column,
        tokenizer=tokenizer,
        samples=samples,
        max_length=max_length,
        device=device,
        trust_remote_code=trust_remote_code,
    )
    _finish(result, views.show_eval, as_json)


@app.command()
def check(
    model: ModelOrOnnx,
    include: Include = None,
    exclude: Exclude = None,
    revision: Revision = None,
    as_json: Json = False,
) -> None:
    """Is every prunable weight 2:4? Exits 3 if not."""
    result = sparsify.check(model, include=include or (), exclude=exclude or (), revision=revision)
    _finish(result, views.show_check, as_json)


@app.command()
def export(
    model: Model,
    output: Annotated[str, Option("--output", "-o", metavar="X.onnx", help="The file to write.")],
    precision: Annotated[str, Option(help="fp16, bf16 or fp32.")] = "fp16",
    pack_qkv: Annotated[
        bool | None, Option(help="Fewer kernels on TensorRT-RTX. Default: on where `build` would take RTX.")
    ] = None,
    tolerance: Annotated[
        float | None, Option(help="The largest error against torch, as a share of the output's range.")
    ] = None,
    revision: Revision = None,
    trust_remote_code: Trust = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write an ONNX file for TensorRT, checked against torch."""
    result = sparsify.export(
        model,
        output,
        precision=precision,
        pack_qkv=pack_qkv,
        tolerance=tolerance,
        revision=revision,
        trust_remote_code=trust_remote_code,
        force=force,
    )
    _finish(result, views.show_export, as_json)


@app.command()
def build(
    onnx: Annotated[str, Argument(metavar="X.onnx")],
    output: OutputFolder,
    extra_args: Annotated[list[str] | None, Argument(metavar="[-- ARGS]", help="For trtexec or Polygraphy.")] = None,
    backend: Annotated[str, Option(help="auto, trtexec, tensorrt or rtx.")] = "auto",
    batch: Annotated[str | None, Option(metavar="MIN,OPT,MAX", help="Default: 1,32,256.")] = None,
    seq: Annotated[str | None, Option(metavar="MIN,OPT,MAX", help="Default: 1,128,384.")] = None,
    min_shapes: Shapes = None,
    opt_shapes: Shapes = None,
    max_shapes: Shapes = None,
    arch: Annotated[list[str] | None, Option(help="GPUs that an RTX plan targets, such as sm86,sm89.")] = None,
    timing_cache: Annotated[str | None, Option(metavar="FILE", help="A cache shared between builds.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the command, and build nothing.")] = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Build a TensorRT engine with sparse weights on."""
    result = sparsify.build(
        onnx,
        output,
        backend=backend,
        batch=batch,
        seq=seq,
        min_shapes=min_shapes,
        opt_shapes=opt_shapes,
        max_shapes=max_shapes,
        arch=arch or (),
        timing_cache=timing_cache,
        extra_args=extra_args or (),
        dry_run=dry_run,
        force=force,
    )
    _finish(result, views.show_build, as_json)


@app.command()
def report(
    paths: Annotated[list[str], Argument(metavar="DIR|FILE...", help="A build folder, or TensorRT's saved files.")],
    onnx: Annotated[str | None, Option(metavar="X.onnx", help="The graph that the engine was built from.")] = None,
    require_sparse: Annotated[
        float | None, Option(metavar="FRACTION", help="Exit 3 unless this share of layers is sparse.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Say for each layer whether it runs sparse, and why not."""
    _finish(sparsify.report(*paths, onnx=onnx, require_sparse=require_sparse), views.show_report, as_json)


@app.command()
def doctor(as_json: Json = False) -> None:
    """Say what this machine can do."""
    _finish(sparsify.doctor(), views.show_doctor, as_json)
