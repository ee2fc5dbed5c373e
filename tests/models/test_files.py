import json

import sparsify
from sparsify.models.files import model_files
from tests.support.models import edit_config


def test_a_pruned_copy_holds_only_the_models_own_files(cli, bert, tmp_path):
    for name in ("customers.txt", "labels.json", "train.py", "word2vec.model", "LICENSE", "pool/dump.csv"):
        (bert / name).parent.mkdir(exist_ok=True)
        (bert / name).write_text("a b c\n")
    (bert / "pool/config.json").write_text("{}")
    (bert / "modules.json").write_text(json.dumps([{"path": "pool"}]))
    outcome = cli("prune", bert, "-o", tmp_path / "out", "--data", bert / "customers.txt")
    assert "not copied: customers.txt" in outcome.err
    assert json.loads((tmp_path / "out/sparsify.json").read_text())["files"] == [
        *("LICENSE", "config.json", "model.safetensors", "modules.json", "pool/config.json"),
        *("tokenizer.json", "tokenizer_config.json"),
    ]
    assert not list((tmp_path / "out").rglob("*.txt")) and sparsify.check(tmp_path / "out").ok


def test_a_models_own_code_goes_with_it_and_so_does_what_that_needs(bert):
    edit_config(bert, auto_map={"AutoModel": "modeling_mine.Mine"})
    files = {"modeling_mine.py": "from .parts import Block", "parts.py": 'WORDS = "words.txt"', "words.txt": ""}
    for name, text in (files | {"train.py": 'DATA = "private.txt"', "private.txt": ""}).items():
        (bert / name).write_text(text)
    assert {path.name for path in model_files(bert) if path.suffix != ".json"} == set(files)
