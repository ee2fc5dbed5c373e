"""A vector for each picture and for each of its patches, from a bare encoder."""

from collections.abc import Iterable
from typing import Any

from sparsify.models.tasks.embedding import Embedding
from sparsify.models.tasks.task import Batch, Outputs, Tensor


class PictureEmbedding(Embedding):
    needs_pictures = True
    by_token = False
    wanted_labels = "labels that a model without a head could be scored by"

    def signal(self, outputs: Outputs, batch: Batch) -> Tensor:
        """Half the cosine is the first token's, which stands for the picture, and half is the others'."""
        import torch
        from torch.nn.functional import normalize

        hidden = outputs["last_hidden_state"]
        parts = (hidden[:, :1], hidden[:, 1:]) if hidden.ndim == 3 else (hidden,)
        return normalize(torch.cat([normalize(part.flatten(1)) for part in parts], 1))

    def predict(self, outputs: Outputs, batch: Batch) -> Iterable[Any]:
        return [None] * len(batch.features)
