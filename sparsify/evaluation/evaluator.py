"""`eval`: a model's score on labelled data, and its drift from a baseline."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sparsify.core.errors import InputError
from sparsify.core.manifest import Result
from sparsify.core.options import takes
from sparsify.core.outputs import absolute
from sparsify.data.examples import draw
from sparsify.evaluation.options import EvalOptions
from sparsify.models.checkpoint import Checkpoint, open_checkpoint
from sparsify.models.source import find_tokenizer, is_onnx


@dataclass(frozen=True)
class EvalResult(Result):
    ok: bool  # false only when `max_drop` is exceeded
    head: str
    examples: int
    metric: str | None  # the headline's name in `scores`; None without labels
    scores: dict[str, float]
    baseline_scores: dict[str, float] | None
    drop: float | None  # how much worse than the baseline the headline is
    max_drop: float | None
    drift: dict[str, float] | None


@takes(EvalOptions)
def evaluate(
    model: str | Path,
    data: str | Path,
    *,
    baseline: str | Path | Checkpoint | None = None,
    trust_remote_code: bool = False,
    **given: Any,
) -> EvalResult:
    """Score a model on its task, and measure its drift from a baseline.

    Args:
        model: A Hub id, a folder, a checkpoint file or an ONNX file.
        data: A data file, or `builtin`. Without labels, it needs a baseline.
        baseline: The model or ONNX file to compare with.
        trust_remote_code: Run the Python code that a model ships.

    Returns:
        The scores and the drift. `ok` is false if the score fell by more than `max_drop`.

    Example:
        >>> result = sparsify.evaluate("pruned", "builtin", baseline="sentence-transformers/all-MiniLM-L6-v2")
        >>> drift = result.drift
    """
    options = EvalOptions(data=str(data), **given)
    if options.max_drop is not None and baseline is None:
        raise InputError(f"--max-drop {options.max_drop} cannot be judged.", "Give a --baseline.")
    examples = options.read_examples()
    if options.samples is not None and options.samples < len(examples):
        examples = draw(examples, options.samples)
    sources = [_open(source, options.config) for source in (model, baseline) if source is not None]
    homes = [each if isinstance(each, Path) else each.tokenizer_folder for each in sources]
    tokenizer_folder = find_tokenizer(homes, options.tokenizer)

    from sparsify.evaluation.measurements import measure_models  # torch takes seconds to import

    found = measure_models(sources, examples, tokenizer_folder, options, trust_remote_code)
    scores, baseline_scores = found.scores[0], None if baseline is None else found.scores[1]
    metric, drop = next(iter(scores), None), None
    if metric and baseline_scores:
        drop = (baseline_scores[metric] - scores[metric]) * (-1 if found.task.lower_is_better else 1)
    return EvalResult(
        ok=within(drop, options.max_drop),
        head=found.task.head,
        examples=len(examples),
        metric=metric,
        scores=scores,
        baseline_scores=baseline_scores,
        drop=drop,
        max_drop=options.max_drop,
        drift=found.drift,
    )


def within(drop: float | None, max_drop: float | None) -> bool:
    # The slack is for rounding: 3 of 300 is a drop of 1.0000000000000142.
    return max_drop is None or (drop is not None and drop <= max_drop + 1e-9)


def _open(source: str | Path | Checkpoint, config: str | Path | None) -> Checkpoint | Path:
    if isinstance(source, Checkpoint):
        return source
    if not is_onnx(source):
        return open_checkpoint(source, config_file=config if absolute(source).is_file() else None)
    if not absolute(source).is_file():
        raise InputError(f"{source} does not exist.", "Give an ONNX file; `sparsify export` makes one.")
    return absolute(source)
