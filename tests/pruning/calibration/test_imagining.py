import torch

from sparsify.data.batches import Batch
from sparsify.models.families import FAMILIES
from sparsify.models.tasks import HEADS
from sparsify.pruning.calibration.calibration import Calibration
from sparsify.pruning.calibration.imagining import with_imagined
from sparsify.pruning.network import Network
from tests.support.models import SIDE, tiny_model


def calibration_of(head, labels):
    network = Network(tiny_model("vit", head).requires_grad_(False), FAMILIES["vit"], ["pixel_values"])
    batches = [Batch([], {"pixel_values": torch.randn(1, 3, SIDE, SIDE)}, *[torch.zeros(1, 0)] * 3)]
    return Calibration(network, HEADS[head](labels), batches, batches, seed=0)


@torch.no_grad()
def test_one_picture_gives_samples_of_every_class():
    calibration = calibration_of("classification", ["a", "b", "c"])
    real, made = with_imagined(calibration).batches
    assert real is calibration.batches[0]
    assert made.entry.hidden.shape == (15, 12, 64)
    assert set(calibration.network(made).logits.argmax(-1).tolist()) == {0, 1, 2}


def test_a_model_without_classes_gets_none():
    assert len(with_imagined(calibration_of("encoder", [])).batches) == 1
