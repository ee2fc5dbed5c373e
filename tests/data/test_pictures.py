"""Folders of pictures, through each command that reads them."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import sparsify
from sparsify.data.examples import Columns, data_digest, read_examples
from sparsify.data.picture_encoding import View
from tests.support.models import edit_config, save_pictures, save_tiny

NAMES = ["tabby, tabby cat", "sea lion", "Dog"]


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    folder = save_tiny(tmp_path_factory.mktemp("vit"), "vit", "classification")
    edit_config(folder, id2label=dict(enumerate(NAMES)), label2id={name: at for at, name in enumerate(NAMES)})
    return folder


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return save_pictures(tmp_path_factory.mktemp("pictures"), labels=("tabby_cat", "Sea Lion", "dog"))


def test_a_subfolder_is_the_label_and_what_is_no_picture_is_named(tmp_path, caplog):
    save_pictures(tmp_path, 3, labels=("", "cat", "train/dog"))
    (tmp_path / "cat" / "1.png").rename(tmp_path / "cat" / "no suffix")
    for name in ("cat/notes.jpg", ".DS_Store", "cat/Thumbs.db"):
        (tmp_path / name).write_text("not a picture")
    assert [each.label for each in read_examples(tmp_path, Columns())] == [None, "cat", "dog"]
    assert "are left out: cat/notes.jpg." in caplog.text


def test_a_picture_is_read_upright_and_in_eight_bits(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.new("CMYK", (20, 10)).save(tmp_path / "a.jpg", exif=turned)
    Image.fromarray(np.full((4, 4), 0x8000, np.uint16)).save(tmp_path / "b.png")
    first, second = (View(each, 0).open("RGB") for each in read_examples(tmp_path, Columns()))
    assert (first.size, second.getpixel((0, 0))) == ((10, 20), (128, 128, 128))


def test_a_cut_picture_is_named(vit, tmp_path):
    path = save_pictures(tmp_path, 5, labels=("dog",)) / "dog" / "3.png"
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(sparsify.InputError, match=r"3\.png is damaged"):
        sparsify.evaluate(vit, tmp_path)


def test_a_new_label_changes_the_digest(tmp_path):
    before = data_digest(save_pictures(tmp_path, 2, labels=("cat",)))
    (tmp_path / "cat").rename(tmp_path / "dog")
    assert data_digest(tmp_path) != before


def test_top_1_is_that_of_transformers_own_processor_and_model(vit, pictures):
    model = transformers.AutoModelForImageClassification.from_pretrained(vit)
    processor, paths = transformers.AutoImageProcessor.from_pretrained(vit), sorted(pictures.rglob("*.png"))
    with torch.no_grad():
        top = model(**processor([Image.open(path) for path in paths], return_tensors="pt")).logits.argmax(-1)
    expected = 100 * np.mean(top.numpy() == [int(path.stem) % 3 for path in paths])
    assert sparsify.evaluate(vit, pictures).scores == {"accuracy": pytest.approx(expected)}


def test_data_of_the_wrong_kind_and_an_unknown_label_are_refused(vit, bert, pictures, texts, tmp_path):
    with pytest.raises(sparsify.InputError, match="takes pictures, and the data is text"):
        sparsify.prune(vit, tmp_path / "out", data=texts)
    with pytest.raises(sparsify.InputError, match="takes text, and the data is a folder of pictures"):
        sparsify.evaluate(bert, pictures, baseline=bert)
    with pytest.raises(sparsify.InputError, match=r"The picture emu/0\.png has the label 'emu'"):
        sparsify.evaluate(vit, save_pictures(tmp_path / "birds", 2, labels=("emu",)))


@pytest.mark.parametrize(("model_type", "head"), [("vit", "classification"), ("dinov2", "encoder")])
def test_on_new_pictures_each_calibrated_method_beats_magnitude(model_type, head, pictures, tmp_path):
    dense, new = save_tiny(tmp_path / "dense", model_type, head), save_pictures(tmp_path / "new", seed=1)

    def distance(name, **options):
        pruned = sparsify.prune(dense, tmp_path / name, data=pictures, **options).output
        drift = sparsify.evaluate(pruned, new, baseline=dense).drift
        return drift.get("kl", 1 - drift.get("cosine", 1))

    magnitude = distance("asp", method="asp")
    assert distance("best", permute=True, keep_dense=1) < distance("sparsegpt", method="sparsegpt") < magnitude
    assert distance("recovered", method="asp", recover=True, recover_steps=20) < magnitude


def test_the_recipe_goes_to_an_int8_engine_and_its_file_is_pruned_and_rewritten(vit, pictures, tmp_path):
    (tmp_path / "recipe.yaml").write_text("model: unused\nprecision: int8\nbatch: [1, 2, 4]\n")
    result = sparsify.run(tmp_path / "recipe.yaml", tmp_path / "run", model=vit, data=pictures, eval_data=pictures)
    assert result.stages["build"].profile.max == {"pixel_values": (4, 3, 32, 32)}
    assert result.evaluation.drift["agreement"] > 0.7
    assert [row.is_2_4 for row in result.report.layers] == [True] * 12
    dense = sparsify.export(vit, tmp_path / "dense.onnx", precision="fp32").output
    pruned = sparsify.prune(dense, tmp_path / "pruned.onnx", data=pictures, tokenizer=vit)
    assert pruned.data.kind == "pictures"
    assert sparsify.check(sparsify.rewrite(pruned.output, tmp_path / "ready.onnx").output).ok
