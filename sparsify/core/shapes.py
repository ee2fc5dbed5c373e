"""Optimisation profiles: the smallest, usual and largest shape of each input."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sparsify.core.errors import InputError, suggestion

Range = tuple[int, int, int]
Shapes = dict[str, tuple[int, ...]]
InputDims = Mapping[str, Sequence[int | None]]  # None marks a dynamic axis

DEFAULT_BATCH: Range = (1, 32, 256)
DEFAULT_SEQ: Range = (1, 128, 384)


@dataclass(frozen=True)
class Profile:
    min: Shapes
    opt: Shapes
    max: Shapes


def parse_range(what: str, sizes: str | int | Sequence[int]) -> Range:
    """`MIN,OPT,MAX`, or one size for all three."""
    parts = [str(size) for size in sizes] if isinstance(sizes, list | tuple) else str(sizes).split(",")
    if len(parts) in (1, 3) and all(re.fullmatch(r"\s*[1-9][0-9]{0,8}\s*", part) for part in parts):
        low, usual, high = (int(part) for part in parts * (3 // len(parts)))
        if low <= usual <= high:
            return low, usual, high
    raise InputError(
        f"Cannot read {what} {sizes!r}.",
        "Give one positive size, or three in rising order as MIN,OPT,MAX, such as 1,32,256.",
    )


def parse_shapes(what: str, text: str | None, inputs: InputDims) -> Shapes:
    """trtexec's syntax: `input_ids:256x128,attention_mask:256x128`."""
    shapes = {}
    for item in text.split(",") if text else ():
        name, _, dims = item.strip().rpartition(":")
        name = name.strip("'")
        if not name or not re.fullmatch(r"[1-9][0-9]{0,8}(x[1-9][0-9]{0,8})*", dims):
            raise InputError(f"Cannot read {item!r} in {what}.", "Write NAME:DxD, such as input_ids:256x128.")
        if name not in inputs:
            raise InputError(
                f"{what} names {name!r}, which is not an input.",
                f"{suggestion(name, inputs)}The inputs are: {', '.join(inputs)}.",
            )
        shape, declared = tuple(int(dim) for dim in dims.split("x")), inputs[name]
        if len(shape) != len(declared) or any(d not in (None, s) for d, s in zip(declared, shape, strict=True)):
            expected = "x".join(str(dim or "N") for dim in declared)
            raise InputError(f"{what} gives {name} the shape {dims}.", f"The graph needs {expected}.")
        shapes[name] = shape
    return shapes


def format_shapes(shapes: Shapes) -> str:
    """As `parse_shapes` reads them."""
    return ",".join(
        (f"'{name}':" if ":" in name else f"{name}:") + "x".join(map(str, dims)) for name, dims in shapes.items()
    )


def make_profile(
    inputs: InputDims,
    *,
    batch: Range | None = None,
    seq: Range | None = None,
    min_shapes: str | None = None,
    opt_shapes: str | None = None,
    max_shapes: str | None = None,
    max_sequence: int | None = None,
) -> Profile:
    """A profile for the dynamic inputs. Axis 0 is the batch and axis 1 the sequence."""
    named = [
        parse_shapes(f"--{bound}-shapes", text, inputs)
        for bound, text in (("min", min_shapes), ("opt", opt_shapes), ("max", max_shapes))
    ]
    bounds = {name: _named_bounds(name, *named) for name in inputs if any(name in shapes for shapes in named)}
    # An input that was not named follows one that was: all of a BERT's inputs must agree.
    leader = next(iter(bounds.values()), ((), (), ()))
    inherited = list(zip(*leader, strict=True))
    default_seq = tuple(min(size, max_sequence or size) for size in DEFAULT_SEQ)
    axes = [
        _axis_range("--batch", 0, batch, inputs, inherited, DEFAULT_BATCH),
        _axis_range("--seq", 1, seq, inputs, inherited, default_seq),
    ]
    for name, dims in inputs.items():
        if name in bounds:
            continue
        if None in dims[2:]:
            raise InputError(
                f"The input {name} has a dynamic axis that is neither batch nor sequence.",
                "Give its shape with --opt-shapes, and its range with --min-shapes and --max-shapes.",
            )
        bounds[name] = tuple(tuple(d or axes[axis][at] for axis, d in enumerate(dims)) for at in range(3))
    longest = max((high[1] for _, _, high in bounds.values() if len(high) > 1), default=0)
    if max_sequence and longest > max_sequence:
        raise InputError(
            f"The profile reaches {longest} tokens, but the model has positions for {max_sequence}.",
            f"Keep the sequence length at or below {max_sequence}.",
        )
    return Profile(*({name: bounds[name][at] for name in inputs if None in inputs[name]} for at in range(3)))


def _named_bounds(name: str, low: Shapes, usual: Shapes, high: Shapes) -> tuple[tuple[int, ...], ...]:
    opt = usual.get(name) or high.get(name) or low[name]
    bounds = low.get(name, opt), opt, high.get(name, opt)
    if any(not a <= b <= c for a, b, c in zip(*bounds, strict=True)):
        raise InputError(f"The shapes of {name} are out of order: {bounds}.", "Each axis needs min <= opt <= max.")
    return bounds


def _axis_range(
    option: str,
    axis: int,
    sizes: Range | None,
    inputs: InputDims,
    inherited: Sequence[tuple[int, ...]],
    default: tuple[int, ...],
) -> tuple[int, ...]:
    if sizes is None:
        return inherited[axis] if axis < len(inherited) else default
    declared = {dims[axis] for dims in inputs.values() if len(dims) > axis}
    if None not in declared and declared != set(sizes):
        raise InputError(f"{option} cannot apply: no input is dynamic on axis {axis}.", f"Leave out {option}.")
    if axis < len(inherited) and inherited[axis] != sizes:
        raise InputError(f"{option} contradicts the shapes given by name.", "Use one or the other.")
    return sizes
