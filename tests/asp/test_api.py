import copy
import gc
import subprocess
import sys
import weakref
from itertools import combinations, product
from pathlib import Path

import pytest
import torch
import transformers
from torch import nn

import sparsify
from sparsify.asp import ASP
from sparsify.asp.patterns import calculator_for
from tests.support.models import is_2_4, read_weights, tiny_model


def mlp(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 8), nn.Linear(8, 2))


def train(model, optimizer):
    for _ in range(3):
        optimizer.zero_grad()
        model(torch.randn(4, 32)).square().sum().backward()
        optimizer.step()


def test_apexs_two_line_recipe_keeps_the_masks_through_training(capsys):
    model = mlp()
    optimizer = torch.optim.AdamW(model.parameters(), 0.1)
    train(model, optimizer)  # momentum from before the pruning would move the zeros
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    ASP.prune_trained_model(model, optimizer)
    pruned = model[0].weight.clone()
    train(model, optimizer)
    schedule.step()
    assert ASP.is_sparsity_enabled()
    assert is_2_4(pruned)
    assert torch.equal(model[0].weight == 0, pruned == 0)
    assert not torch.equal(model[0].weight, pruned)
    assert not model[0].weight.grad[pruned == 0].any()
    assert model[3].weight.all()
    printed = capsys.readouterr().out
    assert "Skipping 3::weight: input width 8 is not a multiple of 16" in printed
    assert "No permutation" in printed


def test_masks_can_be_restored_and_recomputed():
    model = mlp()
    dense = model[0].weight.clone()
    ASP.init_model_for_pruning(model, "m4n2_1d", 0, [nn.Linear], None, ["2"], True, {}, False)
    assert not ASP.is_sparsity_enabled()
    ASP.compute_sparse_masks()
    ASP.compute_sparse_masks()
    assert (is_2_4(model[0].weight), is_2_4(model[2].weight)) == (True, False)
    ASP.restore_pruned_weights()
    assert torch.equal(model[0].weight, dense)
    assert not ASP.is_sparsity_enabled()


def test_a_wrapper_that_trains_master_copies():
    class MasterCopies:
        def step(self):
            model[0].weight.detach().fill_(1)

    model, optimizer = mlp(), MasterCopies()
    assert not ASP.is_sparsity_enabled(model)
    ASP.prune_trained_model(model, optimizer)
    optimizer.step()
    assert model[0].weight.mean() == 0.5


def test_a_custom_layer_can_name_a_weight_inside_it():
    model = mlp()
    ASP.init_model_for_pruning(model, whitelist=[], custom_layer_dict={nn.Sequential: ["2.weight"]})
    ASP.compute_sparse_masks()
    assert (is_2_4(model[0].weight), is_2_4(model[2].weight)) == (False, True)


def test_misuse_gets_its_cause():
    model = mlp()
    with pytest.raises(sparsify.InputError, match="not initialised"):
        ASP.compute_sparse_masks(model)
    with pytest.raises(sparsify.InputError, match="Did you mean 'm4n2_1d'"):
        ASP.init_model_for_pruning(model, "m4n2_1")
    with pytest.raises(sparsify.InputError, match="custom_layer_dict"):
        ASP.init_model_for_pruning(model, whitelist=[nn.Embedding])
    ASP.init_model_for_pruning(model)
    with pytest.raises(sparsify.InputError, match="already initialised"):
        ASP.init_model_for_pruning(model)
    with pytest.raises(sparsify.InputError, match="no weight with a mask"):
        ASP.init_optimizer_for_pruning(torch.optim.SGD(mlp().parameters()))
    ASP.compute_sparse_masks()
    with pytest.raises(sparsify.InputError, match="allow_recompute_mask"):
        ASP.restore_pruned_weights()


def test_models_in_one_process_are_independent_and_can_be_freed():
    first, second = mlp(1), mlp(2)
    optimizers = [torch.optim.SGD(model.parameters(), 0.01) for model in (first, second)]
    ASP.prune_trained_model(first, optimizers[0])
    ASP.init_model_for_pruning(second)
    assert (ASP.is_sparsity_enabled(first), ASP.is_sparsity_enabled()) == (True, False)
    ASP.init_optimizer_for_pruning(optimizers[1])
    ASP.compute_sparse_masks()
    train(first, optimizers[0])
    train(second, optimizers[1])
    assert is_2_4(first[0].weight) and is_2_4(second[0].weight)
    reference = weakref.ref(first[0])
    del first, optimizers
    gc.collect()
    gc.collect()
    assert reference() is None


def test_convolutions_attention_and_custom_layers():
    model = nn.ModuleList([nn.Conv2d(16, 8, 3), nn.MultiheadAttention(16, 2), nn.Embedding(8, 16)])
    ASP.init_model_for_pruning(model, custom_layer_dict={nn.Embedding: ["weight"]})
    ASP.compute_sparse_masks()
    weights = model[0].weight.permute(0, 2, 3, 1), model[1].in_proj_weight, model[1].out_proj.weight, model[2].weight
    assert [is_2_4(weight) and (weight != 0).float().mean() == 0.5 for weight in weights] == [True] * 4


def test_the_2d_patterns_hold_for_the_transpose_and_best_is_the_best():
    torch.manual_seed(0)
    weight = torch.randn(8, 16)
    best, greedy = (calculator_for(name)(weight) for name in ("m4n2_2d_best", "m4n2_2d_greedy"))
    assert all(is_2_4(mask) and is_2_4(mask.T) for mask in (best, greedy))
    tile = weight[4:, 8:12].abs()
    choices = [
        rows
        for rows in product(combinations(range(4), 2), repeat=4)
        if sorted(sum(rows, ())) == [0, 0, 1, 1, 2, 2, 3, 3]
    ]
    most = max(sum(tile[row, list(pair)].sum() for row, pair in enumerate(rows)) for rows in choices)
    assert tile[best[4:, 8:12]].sum() == pytest.approx(most)
    assert greedy[4:, 8:12].flatten()[tile.flatten().topk(2).indices].all()
    assert 0.9 * weight.abs()[best].sum() < weight.abs()[greedy].sum() < weight.abs()[best].sum()


@pytest.mark.parametrize("fused", [False, True])
def test_amp(fused):
    model = mlp()
    optimizer = torch.optim.Adam(model.parameters(), 0.01, fused=fused)
    ASP.prune_trained_model(model, optimizer)
    before, scaler = model[0].weight.clone(), torch.amp.GradScaler("cpu", init_scale=2.0**20)
    for _ in range(12):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = model(torch.randn(4, 32)).float().square().sum()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    assert scaler.get_scale() < 2.0**20  # some steps overflowed
    assert model[0].weight.isfinite().all()
    assert torch.equal(model[0].weight == 0, before == 0)
    assert not torch.equal(model[0].weight, before)


def test_ddp(tmp_path):
    launcher = ["torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
    command = [sys.executable, "-m", *launcher, "-m", "tests.support.train_with_asp", tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Permuted" in done.stdout
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert is_2_4(first["bert.encoder.layer.1.output.dense.weight"])


@pytest.mark.parametrize("model_type", ["bert", "roberta"])
def test_permutation_works_on_a_bert_and_leaves_the_dense_function(model_type):
    original = tiny_model(model_type)
    model = copy.deepcopy(original)
    ASP.init_model_for_pruning(model, allow_recompute_mask=True)
    ASP.compute_sparse_masks()
    ASP.restore_pruned_weights()
    assert not torch.equal(model.encoder.layer[0].output.dense.weight, original.encoder.layer[0].output.dense.weight)
    ids = torch.randint(2, 64, (2, 9))
    torch.testing.assert_close(model(ids)[0], original(ids)[0])


@pytest.mark.parametrize(("saved_removed", "wants_removed"), list(product([False, True], repeat=2)))
def test_a_state_dict_with_apexs_buffers_loads_strictly(saved_removed, wants_removed):
    source, target = mlp(1), mlp(2)
    ASP.init_model_for_pruning(source, allow_recompute_mask=saved_removed)
    ASP.compute_sparse_masks()
    state = source.state_dict()
    assert "0.__weight_mma_mask" in state
    assert ("0.__weight_mma_pruned_p" in state) == saved_removed
    ASP.init_model_for_pruning(target, allow_recompute_mask=wants_removed)
    target.load_state_dict(state)
    assert ASP.is_sparsity_enabled()
    optimizer = torch.optim.SGD(target.parameters(), 0.01)
    ASP.init_optimizer_for_pruning(optimizer)
    train(target, optimizer)
    assert torch.equal(target[0].weight == 0, source[0].weight == 0)


def test_the_commands_take_a_checkpoint_with_apexs_buffers(cli, bert, tmp_path):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(bert)
    ASP.init_model_for_pruning(model, allow_recompute_mask=True)
    ASP.compute_sparse_masks()
    torch.save(model.state_dict(), bert / "apex.pt")
    assert sparsify.check(bert / "apex.pt").ok
    outcome = cli("prune", bert / "apex.pt", "-o", tmp_path / "out")
    assert (outcome.code, "warning" in outcome.err) == (0, False)
    assert read_weights(tmp_path / "out").keys() == read_weights(bert).keys()


def test_permutation_can_be_turned_off_before_the_model_is_initialised(capsys, monkeypatch):
    monkeypatch.setattr(ASP, "_latest", None)
    for turned_off in (True, False, True):
        if turned_off:
            ASP.set_permutation_saving_params(False)
        ASP.init_model_for_pruning(tiny_model())
        ASP.compute_sparse_masks()
        assert ("Permuted" not in capsys.readouterr().out) == turned_off
