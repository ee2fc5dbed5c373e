"""Calibration on blocks that are not BERT's."""

import copy
import gc
from collections import Counter

import pytest
import torch
import transformers

from sparsify.data.batches import Batch
from sparsify.models.families import FAMILIES
from sparsify.models.tasks import HEADS
from sparsify.models.tasks.picture_embedding import PictureEmbedding
from sparsify.pruning import refitting
from sparsify.pruning.calibration.calibration import Calibration
from sparsify.pruning.calibration.replay import Replay
from sparsify.pruning.calibration.rerun import Rerun
from sparsify.pruning.methods import best, load_method
from sparsify.pruning.network import Network
from tests.support.models import is_2_4, tiny_model

SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 3, "num_attention_heads": 2}
TEXT = {"vocab_size": 64, "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
# Each group's size, with + where its output joins the residual.
MODELS = {
    "bert": (TEXT, "3 1+ 1 1+"),
    # One Linear for Q, K and V, no biases, the norm first, and a sliding window in two blocks of three.
    "modernbert": (TEXT | {"local_attention": 8, "cls_token_id": 0, "sep_token_id": 2}, "1 1+ 1 1+"),
    "llama": (TEXT, "3 1+ 2 1+"),
    # Its query and key also run on a table of positions.
    "deberta-v2": (
        TEXT | {"relative_attention": True, "share_att_key": True, "pos_att_type": ["p2c", "c2p"]},
        "3 1+ 1 1+",
    ),
    "vit": ({"image_size": 16, "patch_size": 4}, "3 1+ 1 1+"),
    "dinov2": ({"image_size": 16, "patch_size": 4}, "3 1 1 1"),  # it scales each output before the sum
}


def batch_for(model):
    no_padding = torch.zeros(16, 0, dtype=torch.bool)
    if model.main_input_name == "pixel_values":
        return Batch([], {"pixel_values": torch.randn(16, 3, 16, 16)}, *[no_padding] * 3)
    return Batch([], {"input_ids": torch.randint(3, 64, (12, 24))}, *[torch.ones(12, 24, dtype=torch.bool)] * 3)


def calibration_of(model):
    family, batches = FAMILIES[model.config.model_type], [batch_for(model) for _ in range(4)]
    task = PictureEmbedding() if family.takes_pictures else HEADS["encoder"]()
    return Calibration(Network(model, family, [model.main_input_name]), task, batches, batches[:1], seed=0)


def random_model(model_type):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, initializer_range=0.2, **SIZES | MODELS[model_type][0])
    return transformers.AutoModel.from_config(config).eval().requires_grad_(False)


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize("model_type", MODELS)
def test_the_groups_and_residuals_are_found_from_the_forward_pass(model_type):
    blocks = calibration_of(random_model(model_type)).blocks
    found = [" ".join(f"{len(each.linears)}{'+' * each.has_residual}" for each in block.groups) for block in blocks]
    assert found == [MODELS[model_type][1]] * 3


@pytest.mark.parametrize("model_type", MODELS)
def test_a_replay_meets_each_linear_as_a_whole_pass_does_after_the_earlier_ones_changed(model_type):
    calibration = calibration_of(random_model(model_type))
    network, batch = calibration.network, calibration.batches[0]
    replay = Replay(network, batch)
    for block in calibration.blocks:
        for group in block.groups:
            seen = []
            with group.linears[group.first].register_forward_pre_hook(lambda _, args, seen=seen: seen.append(args[0])):
                network(batch)
            torch.testing.assert_close(replay.reach(block, group).input, seen[0])
            for linear in group.linears.values():
                linear.weight[:, ::2] = 0
        replay.advance(block)


@pytest.mark.parametrize("model_type", MODELS)
def test_on_new_inputs_best_beats_sparsegpt(model_type):
    dense = random_model(model_type)
    new, errors = batch_for(dense).inputs, {}
    for method in ("best", "sparsegpt"):
        calibration = calibration_of(pruned := copy.deepcopy(dense))
        load_method(method).prune_calibrated(calibration, calibration.network.linears)
        assert all(is_2_4(linear.weight) for linear in calibration.network.linears.values())
        errors[method] = (pruned(**new)[0] - dense(**new)[0]).square().mean()
    assert errors["best"] < 0.9 * errors["sparsegpt"]


def test_best_computes_each_of_berts_products_once_for_each_stream(monkeypatch):
    calibration = calibration_of(tiny_model().requires_grad_(False))
    assert calibration.is_replayable
    block, products = calibration.blocks[0], Counter()
    names, linear = {id(each.weight): name for name, each in block.linears.items()}, torch.nn.functional.linear

    def counted(x, weight, bias=None):
        products[names.get(id(weight))] += x.ndim == 3 and not torch.is_grad_enabled()
        return linear(x, weight, bias)

    monkeypatch.setattr(torch.nn.functional, "linear", counted)
    best.prune_best(calibration, calibration.network.linears)
    assert {products[name] for name in block.linears} == {2 * len(calibration.batches)}


def test_the_activations_that_best_holds_do_not_grow_with_depth(monkeypatch):
    calibration = calibration_of(tiny_model(num_hidden_layers=5).requires_grad_(False))
    held, refit = [], best.refit

    def count(*args):
        tensors = [each for each in gc.get_objects() if type(each) is torch.Tensor and each.shape[:2] == (12, 24)]
        held.append(sum(each.numel() for each in tensors))
        return refit(*args)

    monkeypatch.setattr(best, "refit", count)
    best.prune_best(calibration, calibration.network.linears)
    assert held[4:] == held[4:8] * 4
    one_stream = len(calibration.batches) * 12 * 24 * 64
    assert 2 * one_stream < max(held) < 7 * one_stream


def test_blocks_that_cannot_run_one_at_a_time_are_run_whole_and_it_says_so(monkeypatch, caplog):
    def with_a_long_skip(stack, hidden, attention_mask=None, *_args, **_kwargs):
        first = stack.layer[0](hidden, attention_mask)
        last = stack.layer[2](stack.layer[1](first, attention_mask) + first, attention_mask)
        return transformers.modeling_outputs.BaseModelOutputWithPastAndCrossAttentions(last)

    monkeypatch.setattr("transformers.models.bert.modeling_bert.BertEncoder.forward", with_a_long_skip)
    calibration = calibration_of(tiny_model(num_hidden_layers=4).requires_grad_(False))
    assert [block.index for block in calibration.blocks] == [0, 1, 2]
    assert all(isinstance(each, Rerun) for each in calibration.replays())
    assert "runs it from the start" in caplog.text


def test_running_the_model_whole_gives_the_weights_that_a_replay_gives():
    dense, weights = random_model("bert"), []
    for replayable in (True, False):
        torch.manual_seed(1)
        calibration = calibration_of(copy.deepcopy(dense))
        vars(calibration)["is_replayable"] = replayable
        best.prune_best(calibration, calibration.network.linears)
        weights.append(calibration.network.model.state_dict())
    torch.testing.assert_close(*weights)


def test_a_shared_linear_is_measured_at_all_of_its_calls():
    calibration = calibration_of(tiny_model("albert", num_hidden_layers=3).requires_grad_(False))
    (block,), seen = calibration.blocks, []
    group, replay = block.groups[-1], calibration.replays()[0]
    with group.linears[group.first].register_forward_pre_hook(lambda _, args: seen.append(args[0])):
        taken = replay.reach(block, group).input
    shares = [(taken == each).all(-1).float().mean().item() for each in seen]
    assert shares == pytest.approx([1 / 3] * 3, abs=0.1)
    assert sum(shares) == pytest.approx(1)


def test_debertas_table_of_positions_is_fitted_too(monkeypatch):
    dense, errors = random_model("deberta-v2"), []
    table = dense.encoder.get_rel_embedding()
    for share in (refitting._TABLE_SHARE, 0.0):
        monkeypatch.setattr(refitting, "_TABLE_SHARE", share)
        calibration = calibration_of(pruned := copy.deepcopy(dense))
        best.prune_best(calibration, calibration.network.linears)
        keys = [model.encoder.layer[1].attention.self.key_proj(table) for model in (pruned, dense)]
        errors.append((keys[0] - keys[1]).norm())
    assert errors[0] < 0.9 * errors[1]
