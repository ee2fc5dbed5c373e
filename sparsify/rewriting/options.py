"""The options that `rewrite` and `export` share, checked and with their defaults settled."""

from dataclasses import dataclass
from pathlib import Path

from sparsify.core.errors import InputError, require_choice, require_positive
from sparsify.data.examples import Columns
from sparsify.engine.backends import local_tensorrt
from sparsify.graph.analysis.roles import KINDS
from sparsify.graph.plugins import RTX_LACKS_SPARSE_RELU
from sparsify.graph.target import Target

PRECISIONS = ("fp16", "bf16", "fp32", "int8")
LAYOUTS = ("auto", "matmul", "conv", "plugin")
# The largest error allowed, as a share of the output's largest magnitude.
TOLERANCES = {"fp32": 1e-3, "fp16": 2e-2, "bf16": 1e-1, "int8": 0.3}
ASSUMED_TENSORRT = "10.0"


@dataclass(frozen=True)
class Text:
    """Where the calibration text comes from."""

    data: str | Path | None = None
    columns: Columns = Columns()  # noqa: RUF009
    tokenizer: str | Path | None = None
    samples: int | None = None
    max_length: int | None = None


@dataclass(frozen=True)
class Plugins:
    argmax: bool = False
    sparse_relu: bool = False
    relu_capacity: int | None = None


@dataclass(frozen=True)
class Form:
    """What the graph is to become."""

    precision: str
    layout: str
    target: Target
    pack_qkv: bool
    split_mlp: bool
    tolerance: float | None
    plugins: Plugins
    reasons: list[str]  # for the choices that the user left open

    @property
    def floats(self) -> str:
        if self.precision != "int8":
            return self.precision
        return "fp32" if self.target.is_8 else "fp16"  # TensorRT 8 reads every scale as fp32

    def kinds_in(self, layout: str) -> list[str]:
        return [kind for kind, its in _by_kind(self.layout).items() if its == layout]

    @property
    def recorded(self) -> dict[str, object]:
        keys = ("precision", "layout", "pack_qkv", "split_mlp", "tolerance", "plugins")
        return {"tensorrt": self.target.key, **{key: getattr(self, key) for key in keys}}


def require_layout(text: str) -> str:
    """One of LAYOUTS, or a mix such as `qkv=plugin,up=plugin`. Returns its shortest spelling."""
    by_kind = _by_kind(text)
    if len(used := set(by_kind.values())) == 1:
        return used.pop()
    return ",".join(f"{kind}={layout}" for kind, layout in by_kind.items() if layout != "matmul")


def _by_kind(text: str) -> dict[str, str]:
    """A kind that a mix leaves out is `matmul`."""
    if "=" not in text:
        require_choice("layout", text, LAYOUTS)
        return dict.fromkeys(KINDS, text)
    given: dict[str, str] = {}
    for part in text.split(","):
        kind, sign, layout = (word.strip() for word in part.partition("="))
        if not sign or kind in given:
            problem = f"names {kind} twice" if sign else f"has the part {kind!r}, which is not KIND=LAYOUT"
            raise InputError(f"The layout {text!r} {problem}.", "Write a mix like qkv=plugin,up=plugin.")
        require_choice("kind of projection", kind, KINDS)
        require_choice(f"layout for {kind}", layout, LAYOUTS[1:])
        given[kind] = layout
    return dict.fromkeys(KINDS, "matmul") | given


def choose_form(
    precision: str,
    layout: str,
    tensorrt: str | None,
    pack_qkv: bool | None,
    split_mlp: bool,
    tolerance: float | None,
    text: Text,
    plugins: Plugins,
) -> Form:
    require_choice("precision", precision, PRECISIONS)
    layout = require_layout(layout)
    if tolerance is not None and not 0 < tolerance < 1:
        raise InputError(f"The tolerance {tolerance} is not a share of the output's range.", "Give one like 0.05.")
    if precision == "int8" and text.data is None:
        raise InputError("INT8 needs text to calibrate on.", "Pass --data FILE, or --data builtin for general English.")
    require_positive("--samples", text.samples)
    reasons = []
    if tensorrt is None:
        found = local_tensorrt("auto")
        target = Target.parse(found or ASSUMED_TENSORRT)
        why = "which `build` takes on this machine" if found else "since none is usable here"
        reasons.append(f"Written for {target}, {why}. For another, pass --tensorrt VERSION.")
    else:
        target = Target.parse(tensorrt)
    _require_possible(precision, layout, target)
    _require_plugins(plugins, target)
    if layout == "auto":
        layout = "conv" if precision == "fp16" and target.is_8 else "matmul"
        reasons.append(f"The layout is {layout}: {_why_layout(precision, target)}.")
    qkv = _by_kind(layout)["qkv"]
    if pack_qkv and qkv != "matmul":
        raise InputError(f"--pack-qkv is for the matmul layout; {qkv} merges Q, K and V itself.", "Leave it out.")
    packs = target.rtx and qkv == "matmul" if pack_qkv is None else pack_qkv
    return Form(precision, layout, target, packs, split_mlp, tolerance, plugins, reasons)


def _require_possible(precision: str, layout: str, target: Target) -> None:
    used = _by_kind(layout).values()
    if "plugin" in used and target.version < (10, 0):
        raise InputError(f"{target} cannot load sparsify's plugins.", "Use TensorRT 10 or later, or another layout.")
    if "plugin" in used and precision == "fp32":
        raise InputError("The plugin layout has no fp32.", "Use --precision fp16, bf16 or int8.")
    if precision == "bf16" and (target.is_8 or "conv" in used):
        raise InputError(f"{target if target.is_8 else 'The conv layout'} has no bf16.", "Use --precision fp16.")


def _require_plugins(plugins: Plugins, target: Target) -> None:
    if plugins.relu_capacity is not None and not (plugins.sparse_relu and 0 < plugins.relu_capacity < 2**31):
        fix = "Give a number of entries from 1 to 2^31 - 1, with --sparse-relu."
        raise InputError(f"--relu-capacity cannot be {plugins.relu_capacity}.", fix)
    if (plugins.argmax or plugins.sparse_relu) and target.version < (10, 0):
        raise InputError(f"{target} cannot load sparsify's plugins.", "They need TensorRT 10 or later.")
    if plugins.sparse_relu and target.rtx:
        raise InputError(RTX_LACKS_SPARSE_RELU, "Pass --tensorrt 10.7 or later, or leave out --sparse-relu.")


def _why_layout(precision: str, target: Target) -> str:
    if target.rtx:
        return "TensorRT-RTX turns convolutions back into GEMMs"
    if not target.is_8:
        return "from TensorRT 10 on, a plain MatMul is known to get sparse tactics"
    if precision == "fp16":
        return "TensorRT 8 hides fp16 MatMuls from sparse tactics, and demoBERT got them with 1x1 convolutions"
    return "on TensorRT 8, only fp16 MatMuls are known to be hidden from sparse tactics"
