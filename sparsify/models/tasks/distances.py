"""How far one model's predictions are from another's, row by row."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


class Distance:
    """The squared error, unless a subclass says otherwise."""

    name = "squared_error"

    def between(self, reference: "Tensor", other: "Tensor", temperature: float = 1.0) -> "Tensor":
        return (reference - other).square().sum(-1)

    def fisher_noise(self, rows: "Tensor", white_noise: "Tensor", temperature: float) -> "Tensor":
        """Noise whose covariance is this distance's curvature at `rows`."""
        return white_noise

    def drift(self, mean: float, agreement: float) -> dict[str, float]:
        """What `eval` reports, from the mean distance and the share of rows whose largest entry stayed."""
        return {self.name: mean}


class CosineDistance(Distance):
    """Between unit vectors."""

    name = "cosine_distance"

    def between(self, reference: "Tensor", other: "Tensor", temperature: float = 1.0) -> "Tensor":
        return super().between(reference, other) / 2

    def drift(self, mean: float, agreement: float) -> dict[str, float]:
        return {"cosine": 1 - mean}


class KullbackLeibler(Distance):
    """Between logits."""

    name = "kl"

    def between(self, reference: "Tensor", other: "Tensor", temperature: float = 1.0) -> "Tensor":
        expected, actual = (reference / temperature).log_softmax(-1), (other / temperature).log_softmax(-1)
        return (expected.exp() * (expected - actual)).sum(-1)

    def fisher_noise(self, rows: "Tensor", white_noise: "Tensor", temperature: float) -> "Tensor":
        chances = (rows / temperature).softmax(-1)
        noise = white_noise * chances.sqrt()
        return noise - chances * noise.sum(-1, keepdim=True)

    def drift(self, mean: float, agreement: float) -> dict[str, float]:
        return {self.name: mean, "agreement": agreement}
