"""A vector for each text or token, from a bare encoder. It is pooled as sentence-transformers' files say."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from sparsify.core.errors import InputError
from sparsify.core.progress import log
from sparsify.data.examples import Example
from sparsify.data.layout import TextLayout
from sparsify.models.families import Family
from sparsify.models.files import read_json, task_files
from sparsify.models.tasks.distances import CosineDistance
from sparsify.models.tasks.labels import labelled, read_scores, spearman
from sparsify.models.tasks.task import Batch, GraphShapes, Outputs, Predictions, Task, Tensor

_POOLING_FLAGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max", "mean_sqrt_len_tokens": "mean"}
_POOLINGS = ("cls", "mean", "max", "lasttoken")
_HIDDEN = "last_hidden_state"


@dataclass(frozen=True)
class Embedding(Task):
    head = "encoder"
    class_suffix = "Model"
    precedence = 100
    is_fine_tuned = False
    output_hint = "hidden"
    takes_pictures = True
    by_token = True
    chooses_by_argmax = False
    distance = CosineDistance()
    wanted_labels = "pairs of texts with a score"

    pooling: str | None = None  # one of _POOLINGS
    max_length: int | None = None

    @classmethod
    def is_likely(cls, family: Family, keys: Collection[str]) -> bool:
        return True

    @classmethod
    def find_outputs(cls, shapes: GraphShapes, vocabulary: int) -> dict[str, str] | None:
        return next(({_HIDDEN: name} for name in (_HIDDEN, "token_embeddings") if name in shapes), None)

    @classmethod
    def read(cls, folder: Path, config: dict[str, Any], label_count: int) -> Self:
        settings, *modules = task_files(folder)
        limit = read_json(settings).get("max_seq_length") if settings.is_file() else None
        return cls(pooling=_pooling(modules), max_length=limit if isinstance(limit, int) else None)

    @property
    def layout(self) -> TextLayout:
        return TextLayout(pairs="apart", usual_length=self.max_length)

    @property
    def pools_one_token(self) -> bool:
        return self.pooling in ("cls", "lasttoken")

    def pooled_places(self, real: Tensor) -> Tensor:
        return real.sum(1) - 1 if self.pooling == "lasttoken" else super().pooled_places(real)

    def signal(self, outputs: Outputs, batch: Batch) -> Tensor:
        from torch.nn.functional import normalize

        return normalize(self._pooled(outputs, batch.real) if self.pooling else outputs[_HIDDEN][batch.real], dim=-1)

    @classmethod
    def top_choices(cls, outputs: Outputs, real: Tensor) -> None:
        return None

    def predict(self, outputs: Outputs, batch: Batch) -> Iterable[Any]:
        return self._pooled(outputs, batch.real).cpu()

    def read_labels(self, examples: Sequence[Example]) -> dict[int, Any]:
        return {} if examples[0].pair is None else read_scores(labelled(examples))

    def score(self, predictions: Predictions, truth: Mapping[int, Any]) -> dict[str, float]:
        from torch import cosine_similarity

        cosines = [cosine_similarity(predictions[row][0], predictions[row][1], dim=0).item() for row in truth]
        return {"spearman": spearman(cosines, list(truth.values()))}

    def _pooled(self, outputs: Outputs, real: Tensor) -> Tensor:
        hidden = outputs[_HIDDEN]
        if self.pools_one_token:
            return hidden[list(range(len(hidden))), self.pooled_places(real)]
        if self.pooling == "max":
            return hidden.masked_fill(~real[..., None], -math.inf).amax(1)
        return (hidden * real[..., None]).sum(1) / real.sum(1, keepdim=True)


def _pooling(configs: list[Path]) -> str | None:
    pooling = None
    for path in configs:
        config = read_json(path) if path.is_file() else {}
        flags = [key.removeprefix("pooling_mode_") for key, on in config.items() if "pooling_mode_" in key and on]
        modes = [_POOLING_FLAGS.get(flag, flag) for flag in flags] or [config.get("pooling_mode")]
        if "out_features" in config:
            log.warning("Embeddings are compared before the projection in %s, which is not pruned.", path.parent.name)
        elif len(modes) == 1 and modes[0] in _POOLINGS:
            pooling = modes[0]
        elif modes != [None]:
            raise InputError(f"{path} pools by {modes}, which is unsupported.", f"Use one of: {', '.join(_POOLINGS)}.")
    return pooling
