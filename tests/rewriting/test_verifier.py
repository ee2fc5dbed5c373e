import numpy as np
import pytest

import sparsify
from sparsify.rewriting import pass_list
from tests.support.encoders import single


def weights(edit):
    return [each.inputs[1] for each in edit.graph.nodes if each.op == "MatMul" and hasattr(each.inputs[1], "values")]


FAULTS = {
    "differs by": lambda weight: weight * 2,
    "spoiled a 2:4 weight": lambda weight: weight + np.float32(1e-9),
    "cannot run the graph": lambda weight: weight.astype("d"),
    "is not finite": lambda weight: np.where(weight, np.nan, 0).astype("f"),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_pass_that_miscompiles_is_caught_by_name(encoder, tmp_path, monkeypatch, cause):
    def faulty_double(edit):
        weight = weights(edit)[-1]
        weight.values = FAULTS[cause](weight.values)
        edit.changed.append(weight.name)

    monkeypatch.setattr(pass_list, "tame_masks", faulty_double)
    with pytest.raises(sparsify.GateError, match=f"pass 'tame masks'.*{cause}"):
        sparsify.rewrite(sparsify.prune(encoder, tmp_path / "p.onnx").output, tmp_path / "y.onnx")
    assert not (tmp_path / "y.onnx").exists()


def save_quantised(tmp_path):
    def make(b, x):
        def rounded(tensor, step):
            grid = b.constant(step), b.constant(0, "i1")
            return b("DequantizeLinear", b("QuantizeLinear", tensor, *grid), *grid)

        for _ in range(6):
            product = b("MatMul", rounded(x, 0.15), rounded(b.random(32, 32), 0.01))
            x = b("LayerNormalization", b("Add", x, product), b.constant(np.ones(32)))
        return x

    return single(tmp_path, make)[0]


def test_a_graph_that_came_quantised_is_int8_and_is_held_to_its_limit(tmp_path):
    result = sparsify.rewrite(save_quantised(tmp_path), tmp_path / "y.onnx")
    assert (result.precision, result.parity.tolerance) == ("int8", 0.3)
    assert result.parity.error > 0.02, "fp16's limit would refuse it"


def test_without_text_a_quantised_graph_is_still_compared(tmp_path, monkeypatch):
    def faulty_double(edit):
        edit.change(last := edit.graph.nodes[-1])
        last.inputs[1].values = last.inputs[1].values * 2

    monkeypatch.setattr(pass_list, "tame_masks", faulty_double)
    with pytest.raises(sparsify.GateError, match=r"the limit is 0\.3"):
        sparsify.rewrite(save_quantised(tmp_path), tmp_path / "y.onnx")
