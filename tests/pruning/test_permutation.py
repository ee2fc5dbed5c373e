import copy

import pytest
import torch

import sparsify
from sparsify.models.families import FAMILIES
from sparsify.models.tasks import HEADS
from sparsify.pruning.network import Network
from sparsify.pruning.permutation import permute
from tests.support.models import SIDE, has_head, read_weights, save_tiny, tiny_model, write_weights

CASES = [(model_type, head, {}) for model_type in FAMILIES for head in HEADS if has_head(model_type, head)]
CASES += [("electra", "masked-lm", {"embedding_size": 64}), ("bert", "masked-lm", {"tie_word_embeddings": False})]


@pytest.mark.parametrize(("model_type", "head", "options"), CASES)
def test_the_dense_function_is_unchanged(model_type, head, options):
    original = tiny_model(model_type, head, **options).double()
    network = Network(copy.deepcopy(original), FAMILIES[model_type], [])
    result = permute(network, network.linears, {}, seed=0)
    assert result.kept_after > result.kept_before
    stream_moves = head != "encoder" and "residual" in network.family.permutable
    assert (result.residual_order is not None) == stream_moves
    stays = [name for name, x in network.linears.items() if torch.equal(x.weight, original.get_submodule(name).weight)]
    queries_and_keys = tuple(network.family.linears_in("query", "key"))
    assert stays == [name for name in network.linears if name.endswith(queries_and_keys) and not stream_moves]
    inputs = [torch.randint(2, 64, (3, 20)), torch.arange(20) < torch.tensor([[20], [9], [1]])]
    if network.family.takes_pictures:
        inputs = [torch.randn(3, 3, SIDE, SIDE).double()]
    ours, theirs = ([x for x in model(*inputs).values() if torch.is_tensor(x)] for model in (network.model, original))
    torch.testing.assert_close(ours, theirs, atol=1e-6, rtol=0)


def test_the_saved_model_keeps_more_and_a_spare_pooler_follows(cli, tmp_path, other_texts):
    dense = save_tiny(tmp_path / "dense", head="token-classification")
    pooler = torch.randn(64, 64)
    write_weights(dense, read_weights(dense) | {"bert.pooler.dense.weight": pooler})
    plain = sparsify.prune(dense, tmp_path / "plain")
    result = cli("prune", dense, "-o", tmp_path / "out", "--permute", "--json").json
    before, after = read_weights(plain.output), read_weights(tmp_path / "out")
    kept = [sum(each[f"{x.name}.weight"].abs().sum() for x in plain.layers) for each in (before, after)]
    assert kept[1] / kept[0] == pytest.approx(
        result["permutation"]["kept_after"] / result["permutation"]["kept_before"]
    )
    assert kept[1] > 1.01 * kept[0]
    assert torch.equal(after["bert.pooler.dense.weight"], pooler[:, result["permutation"]["residual_order"]])
    assert result["drift"]["cosine"] > 0.9 * plain.drift.cosine
    drifts = [sparsify.evaluate(x, other_texts, baseline=dense).drift["kl"] for x in (plain.output, tmp_path / "out")]
    assert drifts[1] < 1.5 * drifts[0]
