"""`eval`: a model's score on labelled data, and its drift from a baseline."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sparsify.core.errors import InputError
from sparsify.core.manifest import Result
from sparsify.core.options import takes
from sparsify.core.outputs import absolute
from sparsify.core.progress import log
from sparsify.data.examples import draw
from sparsify.evaluation.options import EvalOptions
from sparsify.models.checkpoint import Checkpoint, open_checkpoint
from sparsify.models.source import find_tokenizers, is_onnx, locate_onnx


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
    doubt: str | None = None  # why the baseline's score proves nothing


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
    tokenizer_folders = find_tokenizers(homes, options.tokenizer)

    from sparsify.evaluation.measurements import measure_models  # torch takes seconds to import

    found = measure_models(sources, examples, tokenizer_folders, options, trust_remote_code)
    scores, baseline_scores = found.scores[0], None if baseline is None else found.scores[1]
    metric, drop = next(iter(scores), None), None
    if metric and baseline_scores:
        drop = (baseline_scores[metric] - scores[metric]) * (-1 if found.task.lower_is_better else 1)
    result = EvalResult(
        ok=True,
        head=found.task.head,
        examples=len(examples),
        metric=metric,
        scores=scores,
        baseline_scores=baseline_scores,
        drop=drop,
        max_drop=None,
        drift=found.drift,
        doubt=found.doubt,
    )
    if result.doubt and options.max_drop is None:
        log.warning("%s", result.doubt)
    return judged(result, options.max_drop)


def judged(result: EvalResult, max_drop: float | None) -> EvalResult:
    if max_drop is None:
        return replace(result, ok=True, max_drop=None)
    if result.drop is None:
        raise InputError("The data has no labels, so a drop cannot be judged.", "Give labelled data.")
    if result.doubt:
        fix = "A drop from it proves nothing. Give labels that suit the model, as its own names for them."
        raise InputError(result.doubt, fix)
    # The slack is for rounding: 3 of 300 is a drop of 1.0000000000000142.
    return replace(result, ok=result.drop <= max_drop + 1e-9, max_drop=max_drop)


def _open(source: str | Path | Checkpoint, config: str | Path | None) -> Checkpoint | Path:
    if isinstance(source, Checkpoint):
        return source
    if not is_onnx(source):
        return open_checkpoint(source, config_file=config if absolute(source).is_file() else None)
    if not (path := locate_onnx(source)).is_file():
        raise InputError(f"{source} does not exist.", "Give an ONNX file; `sparsify export` makes one.")
    return path
