import pytest
import torch
from torch.ao.pruning import FakeSparsity
from torch.nn.utils import parametrize, prune

import sparsify
from tests.support.models import read_weights, save_tiny, tiny_model, write_weights


def modelopt(linear, mask):
    linear.register_buffer("_weight_mask", mask)


def torch_prune(linear, mask):
    prune.custom_from_mask(linear, "weight", mask)


def parametrized(linear, mask):
    class Masking(torch.nn.Module):
        def forward(self, weight):
            return weight * self.mask

    masking = Masking()
    masking.register_buffer("mask", mask)
    parametrize.register_parametrization(linear, "weight", masking)


def masked_checkpoint(folder, attach):
    """Returns each Linear's weight as the model computes with it."""
    model, products = tiny_model(), {}
    for name, linear in list(model.encoder.named_modules(prefix="encoder")):
        if isinstance(linear, torch.nn.Linear):
            mask = (torch.arange(linear.in_features) % 4 < 2).expand_as(linear.weight).contiguous()
            products[f"{name}.weight"] = linear.weight.detach() * mask
            attach(linear, mask)
    write_weights(save_tiny(folder), model.state_dict())
    return products


@pytest.mark.parametrize("pickled", [False, True])
@pytest.mark.parametrize("attach", [modelopt, torch_prune, parametrized])
def test_masks_beside_the_weights_are_folded_in(tmp_path, attach, pickled):
    products = masked_checkpoint(source := tmp_path / "masked", attach)
    if pickled:
        torch.save(read_weights(source), source := source / "model.pt")
    result = sparsify.check(source)
    assert result.ok and len(result.layers) == len(products)
    saved = read_weights(sparsify.prune(source, tmp_path / "pruned").output)
    assert saved.keys() == tiny_model().state_dict().keys()
    assert all(torch.equal(saved[key], product) for key, product in products.items())


def test_a_parametrization_that_lost_its_mask_is_refused(tmp_path):
    def attach(linear, mask):
        parametrize.register_parametrization(linear, "weight", FakeSparsity(mask))

    masked_checkpoint(tmp_path, attach)
    with pytest.raises(sparsify.InputError, match=r"without the mask.*squash_mask"):
        sparsify.check(tmp_path)


@pytest.mark.parametrize("spoil", [lambda mask: mask * 0.5, lambda mask: mask[:1].contiguous()])
def test_what_is_no_mask_is_refused(tmp_path, spoil):
    masked_checkpoint(tmp_path, lambda linear, mask: modelopt(linear, spoil(mask)))
    with pytest.raises(sparsify.InputError, match="not a mask of ones and zeros"):
        sparsify.check(tmp_path)
