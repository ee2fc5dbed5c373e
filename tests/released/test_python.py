"""The released names, arguments, results and errors."""

import ast
import dataclasses
import inspect
import pkgutil
import typing

import pytest

import sparsify
from tests.released.shapes import differences, shape_of, stored

PYTHON = stored("python")
CALLS = {
    "prune": (
        ["model", "out"],
        {"data": "texts.jsonl", "permute": True, "sensitivity": True, "recover_steps": 2, "recover": True},
    ),
    "check": (["run/model.onnx"], {}),
    "evaluate": (["run/model.onnx", "dev.jsonl"], {"baseline": "model"}),
    "export": (["run/pruned", "out.onnx"], {"tensorrt": "10.16"}),
    "rewrite": (["run/model.onnx", "out.onnx"], {"layout": "conv", "tensorrt": "10.16"}),
    "build": (["rewritten.onnx", "out"], {"backend": "trtexec"}),
    "report": (["every-key-run"], {"baseline": ["run"]}),
    "tune": (["rewritten.onnx", "out"], {"rounds": 1}),
    "run": (["recipe.yaml", "run"], {}),
    "doctor": ([], {}),
}


def parameters(function):
    """As `name=default`: those that can be given by position, in order, and those that cannot."""
    found = {"positional": [], "keyword": []}
    for each in inspect.signature(function).parameters.values():
        if each.name != "self":
            is_keyword = each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD)
            assert each.kind is not each.POSITIONAL_ONLY
            found["keyword" if is_keyword else "positional"].append(str(each.replace(annotation=each.empty)))
    return found


def result_fields(function):
    returned = typing.get_type_hints(function)["return"]
    classes = typing.get_args(returned) or [returned]
    assert all(each.__dataclass_params__.frozen and callable(each.to_dict) for each in classes)
    return [[field.name for field in dataclasses.fields(each)] for each in classes]


def call(name):
    """With every released keyword given, because a signature can list one that the function refuses."""
    keywords = [each.split("=", 1) for each in PYTHON["parameters"][f"sparsify:{name}"]["keyword"]]
    operands, given = CALLS[name]
    return getattr(sparsify, name)(*operands, **{key: ast.literal_eval(default) for key, default in keywords} | given)


@pytest.mark.parametrize("module", PYTHON["names"])
def test_the_names_stay(module):
    found = pkgutil.resolve_name(module)
    assert set(PYTHON["names"][module]) <= set(found.__all__)
    assert all(hasattr(found, name) for name in PYTHON["names"][module])


@pytest.mark.parametrize("name", PYTHON["parameters"])
def test_the_arguments_stay(name):
    was, now = PYTHON["parameters"][name], parameters(pkgutil.resolve_name(name))
    assert now["positional"][: len(was["positional"])] == was["positional"]
    before, after = ({*each["positional"], *each["keyword"]} for each in (was, now))
    assert not before - after
    assert all("=" in new or new.startswith("*") for new in after - before), "A new argument needs a default."


@pytest.mark.parametrize("name", PYTHON["fields"])
def test_the_results_are_frozen_dataclasses_with_their_fields(name):
    now = result_fields(getattr(sparsify, name))
    for fields in PYTHON["fields"][name]:
        assert any(set(fields) <= set(each) for each in now), fields


def test_a_swap_keeps_its_fields():
    swap = typing.get_type_hints(sparsify.ops.swap_linears)["return"]
    assert {"swapped", "skipped"} <= {field.name for field in dataclasses.fields(swap)}


@pytest.mark.parametrize("name", CALLS)
def test_what_a_result_holds_stays(name, released):
    result = call(name)
    assert not differences(stored("results")[name], shape_of(result))
    assert result.to_dict()["schema"] == 1


@pytest.mark.parametrize(
    ("name", "exit_code"), [("SparsifyError", 1), ("InputError", 2), ("GateError", 3), ("UnavailableError", 4)]
)
def test_the_errors_stay(name, exit_code):
    error = getattr(sparsify, name)("A cause.", "A fix.")
    assert isinstance(error, sparsify.SparsifyError) and isinstance(error, Exception)
    assert (error.cause, error.fix, error.exit_code, str(error)) == ("A cause.", "A fix.", exit_code, "A cause. A fix.")
