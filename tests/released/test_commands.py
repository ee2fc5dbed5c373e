"""The released commands: their flags, their JSON, the files that they write, and those files' manifests."""

import json
from pathlib import Path

import onnx
import pytest
import typer

from sparsify.cli.commands import app
from tests.released.shapes import differences, shape_of, stored

FLAGS, OUTPUTS = stored("flags"), stored("outputs")


def interface(name):
    command = typer.main.get_command(app)
    for word in name.split()[1:]:
        command = command.commands[word]
    found = {"arguments": [], "flags": {}}
    for each in command.params:
        repeats = each.multiple or each.nargs == -1
        kind = "switch" if getattr(each, "is_flag", False) else "values" if repeats else "value"
        kind = f"required {kind}" if each.required else kind
        if each.param_type_name == "argument":
            found["arguments"].append(kind)
        else:
            found["flags"] |= dict.fromkeys(each.opts, kind) | dict.fromkeys(each.secondary_opts, "off switch")
    return found


def outputs(cli, line):
    """Each command writes under `out`."""
    Path("out").mkdir()
    command, *args = line.split()
    outcome = cli(command, "--json", *args)
    assert outcome.json["schema"] == 1
    found = {"exit code": outcome.code, "json": shape_of(outcome.json), "files": {}}
    for file in sorted(Path("out").rglob("*")):
        if file.is_file() and "variants" not in file.parts:
            found["files"][file.relative_to("out").as_posix()] = contents(file)
    return found


def contents(file):
    if file.name.endswith("sparsify.json"):
        manifest = json.loads(file.read_text())
        return shape_of(manifest) | {"schema": manifest["schema"], "kind": manifest["kind"]}
    if file.suffix == ".onnx":
        model = onnx.load(file)
        return {
            "inputs": [describe(tensor, named_axes=True) for tensor in model.graph.input],
            "outputs": [describe(tensor, named_axes=False) for tensor in model.graph.output],
            "metadata": {each.key: each.value for each in model.metadata_props},
        }
    return "written"


def describe(tensor, named_axes):
    kind = tensor.type.tensor_type
    axes = [str(axis.dim_value or (axis.dim_param if named_axes else "") or "?") for axis in kind.shape.dim]
    return " ".join([tensor.name, onnx.TensorProto.DataType.Name(kind.elem_type), *axes])


@pytest.mark.parametrize("name", FLAGS)
def test_the_arguments_and_flags_stay(name):
    was, now = FLAGS[name], interface(name)
    assert not differences(was["flags"], now["flags"])
    assert now["arguments"][: len(was["arguments"])] == was["arguments"]
    new = now["arguments"][len(was["arguments"]) :]
    new += [kind for flag, kind in now["flags"].items() if flag not in was["flags"]]
    assert not any(kind.startswith("required") for kind in new)


@pytest.mark.parametrize("flag", ["-h", "--help", "--version"])
def test_help_and_version_stay(cli, flag):
    outcome = cli(flag)
    assert outcome.code == 0 and "sparsify" in outcome.out


@pytest.mark.parametrize("line", OUTPUTS)
def test_the_json_the_files_and_the_manifests_stay(line, cli, released):
    assert not differences(OUTPUTS[line], outputs(cli, line))
