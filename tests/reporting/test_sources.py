import json
import shutil

import pytest

import sparsify
from tests.support.graphs import dense_weight, save_matmul, sparse_mask
from tests.support.reports import SPARSE, gemm, layer_file


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "holds none"), (b"a shopping list", "holds none"), (b'{"Layers": [{"Name": "a', "cut short")],
)
def test_other_files_are_bad_input(tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(sparsify.InputError, match=cause):
        sparsify.report(tmp_path / "file")


def test_files_of_two_engines_are_refused(bert_engine, tmp_path):
    with pytest.raises(sparsify.InputError, match="different engines"):
        sparsify.report(bert_engine, layer_file(tmp_path, gemm(SPARSE)))


@pytest.mark.parametrize(("change", "cause"), [({"schema": 2}, "Upgrade sparsify"), ({"layers": [{}]}, "is damaged")])
def test_a_manifest_that_cannot_be_read_says_why(bert_engine, tmp_path, change, cause):
    manifest = shutil.copytree(bert_engine, tmp_path / "engine") / "sparsify.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(sparsify.InputError, match=cause):
        sparsify.report(manifest.parent)


@pytest.mark.parametrize("code", ["wrong_axis", "not_2_4"])
def test_a_manifest_gives_the_cause_by_its_code_and_an_older_one_by_its_sentence(tmp_path, code):
    weight = dense_weight()
    if code == "wrong_axis":
        weight *= sparse_mask(weight.T.shape).T
    folder = sparsify.build(save_matmul(tmp_path / "x.onnx", weight), tmp_path / "engine", backend="rtx").output
    manifest, expected = json.loads((folder / "sparsify.json").read_text()), sparsify.report(folder)
    (layer,) = manifest["layers"]
    assert code in expected.layers[0].causes

    def report_with(entry):
        (folder / "sparsify.json").write_text(json.dumps(manifest | {"layers": [entry]}))
        return sparsify.report(folder)

    assert report_with(layer | {"reason": "in other words"}).layers[0].causes == expected.layers[0].causes
    del layer["reason_code"]
    assert report_with(layer) == expected
