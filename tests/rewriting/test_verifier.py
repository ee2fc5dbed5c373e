import numpy as np
import pytest

import sparsify
from sparsify.rewriting import pass_list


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
