"""The samples are synthetic."""

import json

import sparsify
from tests.support.reports import DENSE, SPARSE, gemm, layer_file


def test_tensorrt_11s_layer_json(tmp_path):
    tensor = [{"Name": "x", "Dimensions": [-1, 64], "Format": "Linear", "Datatype": "Float"}]
    layers = {"I/O Tensors": [{"Name": "x"}], "Layers": [gemm(DENSE, Inputs=tensor, Outputs=tensor)]}
    (tmp_path / "file").write_text(json.dumps(layers))
    assert sparsify.report(tmp_path / "file").layers[0].causes == ["fp32", "narrow"]


def test_a_layer_with_a_bare_quote_costs_only_itself_and_says_so(tmp_path):
    path = layer_file(tmp_path, gemm(SPARSE, "a"), gemm(SPARSE, "b"), gemm(DENSE, "c"))
    path.write_text(path.read_text().replace('"b"', '"b"b"'))
    report = sparsify.report(path)
    assert [row.name for row in report.layers] == ["a", "c"]
    assert "damaged" in report.notes[0]
