"""The tokens that were masked. It is scored on any text, and needs no labels."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from sparsify.data.examples import Example
from sparsify.data.layout import TextLayout
from sparsify.models.families import Family
from sparsify.models.tasks.task import Batch, GraphShapes, Outputs, Predictions, Task, Tensor, holds, logits_width


class MaskedLM(Task):
    head = "masked-lm"
    class_suffix = "ForMaskedLM"
    precedence = 3
    is_fine_tuned = False
    by_token = True
    wanted_labels = None
    lower_is_better = True

    @classmethod
    def has_weights(cls, family: Family, keys: Collection[str]) -> bool:
        return holds(keys, f"{family.lm_head}.")

    @classmethod
    def find_outputs(cls, shapes: GraphShapes, vocabulary: int) -> dict[str, str] | None:
        width = logits_width(shapes, rank=3)
        return {"logits": "logits"} if width is not None and width >= vocabulary else None

    @property
    def layout(self) -> TextLayout:
        return TextLayout(masked_share=0.15)

    def signal(self, outputs: Outputs, batch: Batch) -> Tensor:
        return outputs["logits"][batch.masked]

    def predict(self, outputs: Outputs, batch: Batch) -> Iterable[Any]:
        """The loss at each masked token."""
        for feature, logits in zip(batch.features, outputs["logits"], strict=True):
            places, truth = list(feature.hidden_ids), list(feature.hidden_ids.values())
            yield (-logits[places].log_softmax(-1)[list(range(len(places))), truth]).tolist()

    def read_labels(self, examples: Sequence[Example]) -> dict[int, Any]:
        return {}

    def score(self, predictions: Predictions, truth: Mapping[int, Any]) -> dict[str, float]:
        losses = [loss for row in predictions.values() for loss in row[0]]
        return {"masked_lm_loss": fmean(losses) if losses else math.nan}
