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
    Config,
    Data,
    Device,
    Exclude,
    Force,
    Include,
    Json,
    Layout,
    MaxLength,
    Model,
    ModelOrOnnx,
    OutputFolder,
    OutputOnnx,
    PackQKV,
    Plugins,
    Precision,
    ReluCapacity,
    Revision,
    Samples,
    Shapes,
    SparseRelu,
    SplitMLP,
    TensorRT,
    Tokenizer,
    Tolerance,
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


def _forward(function: Callable[..., Result], options: dict[str, Any]) -> Result:
    """A command's options are its function's arguments, by name. None stands for the function's default."""
    return function(**{name: value for name, value in options.items() if name != "as_json" and value is not None})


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
    model: ModelOrOnnx,
    output: Annotated[str, Option("--output", "-o", metavar="DIR|Y.onnx", help="A folder; for an ONNX file, a file.")],
    method: Annotated[
        str | None, Option(help="asp, wanda, sparsegpt or best. Default: best with --data, else asp.")
    ] = None,
    data: Data = None,
    text_column: Column = None,
    pair_column: Column = None,
    tokenizer: Tokenizer = None,
    config: Config = None,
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
    result = _forward(sparsify.prune, locals())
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
    config: Config = None,
    samples: Samples = None,
    max_length: MaxLength = None,
    device: Device = "auto",
    trust_remote_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Measure the task's score, and the drift from a baseline."""
    result = _forward(sparsify.evaluate, locals())
    _finish(result, views.show_eval, as_json)


@app.command()
def check(
    model: ModelOrOnnx,
    include: Include = None,
    exclude: Exclude = None,
    revision: Revision = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Is every prunable weight 2:4? Exits 3 if not."""
    result = sparsify.check(model, include=include or (), exclude=exclude or (), revision=revision, config=config)
    _finish(result, views.show_check, as_json)


@app.command()
def export(
    model: Model,
    output: OutputOnnx,
    argmax: Annotated[bool, Option("--argmax", help="Add the output `predictions`.")] = False,
    precision: Precision = "fp16",
    layout: Layout = "auto",
    tensorrt: TensorRT = None,
    pack_qkv: PackQKV = None,
    split_mlp: SplitMLP = False,
    plugins: Plugins = False,
    sparse_relu: SparseRelu = False,
    relu_capacity: ReluCapacity = None,
    tolerance: Tolerance = None,
    data: Data = None,
    text_column: Column = None,
    pair_column: Column = None,
    tokenizer: Tokenizer = None,
    samples: Samples = None,
    max_length: MaxLength = None,
    config: Config = None,
    revision: Revision = None,
    trust_remote_code: Trust = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write an ONNX file for TensorRT, checked against torch."""
    _finish(_forward(sparsify.export, locals()), views.show_export, as_json)


@app.command()
def rewrite(
    onnx: Annotated[str, Argument(metavar="X.onnx")],
    output: OutputOnnx,
    precision: Precision = "fp16",
    layout: Layout = "auto",
    tensorrt: TensorRT = None,
    pack_qkv: PackQKV = None,
    split_mlp: SplitMLP = False,
    plugins: Plugins = False,
    sparse_relu: SparseRelu = False,
    relu_capacity: ReluCapacity = None,
    tolerance: Tolerance = None,
    data: Data = None,
    text_column: Column = None,
    pair_column: Column = None,
    tokenizer: Tokenizer = None,
    samples: Samples = None,
    max_length: MaxLength = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Unfuse and rewrite an ONNX file, so that TensorRT can select sparse tactics."""
    _finish(_forward(sparsify.rewrite, locals()), views.show_rewrite, as_json)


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
    result = _forward(sparsify.build, locals())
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
def bench(
    kernel: Annotated[str, Argument(metavar="argmax|sparse-relu|spmm")],
    device: Annotated[str, Option(help="auto, cpu or cuda.")] = "auto",
    threads: Annotated[int | None, Option(metavar="N", help="For ours and torch alike. Default: torch's.")] = None,
    as_json: Json = False,
) -> None:
    """Time a kernel beside torch."""
    _finish(_forward(sparsify.bench, locals()), views.show_bench, as_json)


plugins_app = typer.Typer(help="The TensorRT plugins.")
app.add_typer(plugins_app, name="plugins")


@plugins_app.command("build")
def build_plugins(
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="Default: where `build` looks.")
    ] = None,
    include: Annotated[str | None, Option(metavar="DIR", help="TensorRT's headers.")] = None,
    arch: Annotated[list[str] | None, Option(help="Such as sm86,sm89. Default: sm80 to sm120.")] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Compile libsparsify_plugins.so against TensorRT's headers."""
    _finish(_forward(sparsify.build_plugins, locals()), views.show_plugins, as_json)


@app.command()
def doctor(as_json: Json = False) -> None:
    """Say what this machine can do."""
    _finish(sparsify.doctor(), views.show_doctor, as_json)
