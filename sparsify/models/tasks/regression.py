"""A score for each text, or pair of texts, from a classification head."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sparsify.data.examples import Example
from sparsify.models.tasks.classification import Classification
from sparsify.models.tasks.distances import Distance
from sparsify.models.tasks.labels import label_names, labelled, read_scores, spearman
from sparsify.models.tasks.task import Batch, Outputs, Predictions


class Regression(Classification):
    chooses_by_argmax = False
    distance = Distance()

    @classmethod
    def suits(cls, config: dict[str, Any], label_count: int) -> bool:
        problem = config.get("problem_type")
        has_one_label = len(label_names(config, label_count)) == 1
        return problem == "regression" or (has_one_label and problem != "multi_label_classification")

    def predict(self, outputs: Outputs, batch: Batch) -> Iterable[Any]:
        return outputs["logits"][:, 0].tolist()

    def read_labels(self, examples: Sequence[Example]) -> dict[int, Any]:
        return read_scores(labelled(examples))

    def score(self, predictions: Predictions, truth: Mapping[int, Any]) -> dict[str, float]:
        return {"spearman": spearman([predictions[row][0] for row in truth], list(truth.values()))}
