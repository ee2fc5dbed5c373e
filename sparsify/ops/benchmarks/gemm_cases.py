"""The products that `bench gemm` times: squares, or a model's own weights at several numbers of tokens."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from sparsify.core.errors import InputError
from sparsify.core.outputs import absolute
from sparsify.models.families import FAMILIES
from sparsify.native.cusparselt import shape_refusal

SQUARE = "square"
_SIDES = range(1024, 10_241, 1024)
_TOKENS = (128, 512, 2048, 8192, 32_768)
_ATTENTION_INPUTS = tuple(
    {f".{name}" for each in FAMILIES.values() for name in each.linears_in("query", "key", "value")}
)


class GemmCase(NamedTuple):
    series: str
    tokens: int
    outputs: int
    inputs: int


def parse_sizes(sizes: str | Sequence[int] | None) -> list[int]:
    if sizes is None:
        return []
    words = [str(word).strip() for word in (sizes.split(",") if isinstance(sizes, str) else sizes)]
    if not words or not all(
        word.isdecimal() and len(word) < 10 and int(word) and int(word) % 16 == 0 for word in words
    ):
        raise InputError(f"--sizes cannot be {sizes!r}.", "Give multiples of 16, like 1024,2048.")
    return sorted(set(map(int, words)))


def square_cases(sides: Sequence[int], int8: bool) -> list[GemmCase]:
    return _checked([GemmCase(SQUARE, side, side, side) for side in sides or _SIDES], int8)


def weight_cases(shapes: Iterable[tuple[int, int]], tokens: Sequence[int], int8: bool) -> list[GemmCase]:
    return _checked([GemmCase(f"{n}x{k}", count, n, k) for n, k in shapes for count in tokens or _TOKENS], int8)


def _checked(cases: list[GemmCase], int8: bool) -> list[GemmCase]:
    for case in cases:
        if reason := shape_refusal(case.outputs, case.inputs, int8):
            raise InputError(f"Cannot time this product: {reason}.", "Give other --sizes, or another model.")
        if case.tokens * max(case.outputs, case.inputs) >= 2**31:
            raise InputError(f"{case.tokens} tokens make a matrix of 2^31 elements or more.", "Give smaller --sizes.")
    return cases


def model_shapes(model: str | Path) -> list[tuple[int, int]]:
    """Each shape of the encoder's weights, with Q, K and V merged as an engine runs them."""
    # Imported here, so that squares need only torch.
    from sparsify.models.source import is_onnx

    if is_onnx(model):
        from sparsify.graph.analysis.linears import find_linears
        from sparsify.graph.files.onnx_file import OnnxFile

        shapes = {x.name: x.shape for x in find_linears(OnnxFile(absolute(model)).graph)[0] if x.role == "encoder"}
    else:
        from sparsify.models.checkpoint import open_checkpoint

        checkpoint = open_checkpoint(model)
        matrices = {name: checkpoint.shape(f"{name}.weight") for name in checkpoint.matrices}
        shapes = {name: (n, k) for name, (n, k) in matrices.items() if checkpoint.role_of(name) == "encoder"}
    if not shapes:
        raise InputError(f"{model} has no encoder weights to time.", "Leave out --model, to time squares.")
    return list(
        dict.fromkeys((n * (3 if name.endswith(_ATTENTION_INPUTS) else 1), k) for name, (n, k) in shapes.items())
    )
