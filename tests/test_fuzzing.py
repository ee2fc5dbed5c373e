"""Whatever a file holds, our parsers give a result or an InputError."""

import io
import json
from contextlib import suppress
from itertools import product

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sparsify
from sparsify import InputError
from sparsify.data.examples import Columns, read_examples
from sparsify.models.checkpoint import open_checkpoint
from sparsify.models.tasks import TASKS, read_task
from sparsify.pipeline.flat_yaml import to_yaml
from sparsify.pipeline.ledger import Ledger
from sparsify.pipeline.recipe import OPTIONS, Recipe, load_recipe
from tests.support.graphs import make_model, node

COLUMNS = ["text", "label", "question", "context", "answers", "tokens", "tags", "sentence1", "sentence2", "score"]
AWKWARD = [*"\n\n\r\t ,;|\"'[]{}:\\#-.\0\ufeff\xa0\x85é²٣", "a", "0", "1", "-1", "1e999", "nan", "9" * 5000, "```"]


def spliced(*words, most=25):
    return st.lists(st.sampled_from([*words, *AWKWARD]), max_size=most).map("".join)


def json_values(*keys):
    leaves = st.none() | st.booleans() | st.integers(-2, 2) | st.floats() | st.just(10**400) | spliced("\ud800", most=4)
    return st.recursive(
        leaves, lambda each: st.lists(each, max_size=3) | st.dictionaries(st.sampled_from(keys), each, max_size=3)
    )


def _parquet():
    stream = io.BytesIO()
    rows = [{"text": "a b", "tokens": ["a", "b"], "answers": {"text": ["a"]}, "label": 1}] * 3
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), stream, compression="none")
    return stream.getvalue()


@st.composite
def damaged(draw, content):
    changed = bytearray(content)
    for place, byte in draw(st.lists(st.tuples(st.integers(4, len(content) - 1), st.integers(0, 255)), max_size=4)):
        changed[place] = byte
    return bytes(changed)


VALUES = json_values(*COLUMNS, "data", "columns", "qas", "rows", "0")
HEADERS = ["", "text,label\n", "tokens\ttags\n", "question;context;answers\n", "text\n", "a,b\n"]
ROWS = st.one_of(
    st.fixed_dictionaries({"text": st.just("a"), "text_pair": st.just("b"), "label": VALUES}),
    st.fixed_dictionaries({"tokens": VALUES, "tags": VALUES}),
)
DATA = st.one_of(
    st.tuples(st.sampled_from(HEADERS), spliced(*COLUMNS, "Total", "---", "array(")).map("".join).map(str.encode),
    (VALUES | st.lists(ROWS, max_size=3)).map(json.dumps).map(str.encode),
    damaged(_parquet()),
    st.binary(),
)
YAML_WORDS = ["&a", "*a", "!!", "<<", "? ", ": ", "- ", "=", "~", "%", "---", "null", "yes", "0x_", "2024-13-01", "rtx"]
RECIPE_LINES = st.tuples(
    st.sampled_from([*Recipe.model_fields, *OPTIONS, "schema"]).map("{}: ".format) | spliced(*YAML_WORDS, most=3),
    spliced(*YAML_WORDS, most=4) | json_values("a").map(json.dumps),
).map("".join)
RECIPES = st.lists(RECIPE_LINES, max_size=2).map(lambda lines: "\n".join(["model: a", *lines]).encode())
LEDGER_VALUES = json_values("inputs", "digest", "started", "replacing", "stopped", "prune", "schema", "kind")
STARTED = st.fixed_dictionaries(
    {"inputs": st.just({"a": 1}) | LEDGER_VALUES, "replacing": LEDGER_VALUES, "stopped": LEDGER_VALUES}
)
STAGE = st.fixed_dictionaries(
    {"inputs": st.just({}) | LEDGER_VALUES}, optional={"digest": LEDGER_VALUES, "started": STARTED | LEDGER_VALUES}
)
LEDGER = st.fixed_dictionaries(
    {
        "schema": st.just(1) | LEDGER_VALUES,
        "kind": st.just("run") | LEDGER_VALUES,
        "stages": st.fixed_dictionaries({"prune": STAGE}) | LEDGER_VALUES,
    }
)
LEDGERS = (LEDGER | LEDGER_VALUES).map(json.dumps).map(str.encode) | st.binary()


def use_data(path):
    examples = read_examples(path, Columns())
    assert examples
    for example in examples:
        assert all(isinstance(word, str) for word in example.text)
    for task, labels in product(TASKS, (["O", "a"], ["a", "1"])):
        with suppress(InputError):
            assert task(labels).read_labels(examples).keys() <= {example.row for example in examples}


def use_recipe(path):
    recipe = load_recipe(path)
    path.write_text(to_yaml(recipe.model_dump(mode="json")), encoding="utf-8")
    try:
        assert load_recipe(path) == recipe
    except InputError as error:
        raise AssertionError("a saved recipe must load") from error


def use_ledger(path):
    output = path.with_name("output")
    output.write_text("old")
    Ledger(path.parent, "model", {}, force=False).ensure("prune", {"a": 1}, lambda: [output], output.unlink, {})
    assert not output.exists(), "no made-up ledger vouches for the old output"


PARSERS = {"data": (DATA, use_data), "recipe": (RECIPES, use_recipe), "ledger": (LEDGERS, use_ledger)}


COUNTS = pytest.mark.parametrize("count", [100, pytest.param(5000, marks=pytest.mark.exhaustive)])


@COUNTS
@pytest.mark.parametrize("parser", PARSERS)
def test_a_parser_fails_only_with_a_cause_and_a_fix(tmp_path, parser, count):
    contents, use = PARSERS[parser]

    @settings(max_examples=count)
    @given(contents)
    def check(content):
        (tmp_path / "sparsify.json").write_bytes(content)
        try:
            use(tmp_path / "sparsify.json")
        except InputError as error:
            assert error.fix

    check()


CONFIG_KEYS = [
    *("model_type", "architectures", "num_hidden_layers", "id2label", "num_labels"),
    *("auto_map", "problem_type", "is_decoder", "hidden_act", "vocab_size"),
]


@COUNTS
def test_a_models_settings_fail_only_with_a_cause_and_a_fix(bert, count):
    config = json.loads((bert / "config.json").read_text())
    values = json_values("path", "0", "AutoModel", "pooling_mode", "pooling_mode_cls_token")

    @settings(max_examples=count)
    @given(st.dictionaries(st.sampled_from(CONFIG_KEYS), values, max_size=2), st.just([]) | values)
    def check(changes, modules):
        (bert / "config.json").write_text(json.dumps(config | changes))
        (bert / "modules.json").write_text(json.dumps(modules))
        try:
            checkpoint = open_checkpoint(bert)
            assert checkpoint.matrices
            read_task(checkpoint.head, bert, checkpoint.config)
        except InputError as error:
            assert error.fix

    check()


def test_a_module_path_that_no_file_system_takes(bert):
    (bert / "modules.json").write_text(json.dumps([{"path": "9" * 300}]))
    with pytest.raises(InputError, match="over 255 bytes"):
        open_checkpoint(bert)


@COUNTS
def test_a_damaged_onnx_file_fails_only_with_a_cause_and_a_fix(tmp_path, count):
    nodes = [node("Cast", ["a"], "b", to=1), node("Transpose", ["b"], "w", perm=[1, 0]), node("MatMul", ["x", "w"])]
    model = make_model(nodes, {"a": np.eye(4, dtype=np.int8)}, shape=["batch", 4])

    @settings(max_examples=count)
    @given(damaged(model.SerializeToString()))
    def check(content):
        (tmp_path / "x.onnx").write_bytes(content)
        try:
            sparsify.check(tmp_path / "x.onnx")
        except InputError as error:
            assert error.fix

    check()
