"""What the release wrote still opens, and its finished work is not done again."""

import json
from pathlib import Path

import pytest
import yaml

import sparsify
from tests.released.shapes import differences

WRITTEN_IN = "/tmp/released"
RUNS = {"recipe.yaml": "run", "every-key.yaml": "every-key-run"}
STAGES = ["prune", "export", "eval", "build"]


def read_json(path):
    return json.loads(Path(path).read_text())


def stage_outputs(run):
    return [Path(run, name).read_bytes() for name in ("pruned/model.safetensors", "model.onnx", "eval.json")]


def verdicts(report):
    return {row["name"]: (row["verdict"], row["tactic"], row["time_ms"]) for row in report["layers"]}


@pytest.mark.parametrize(("recipe", "run"), RUNS.items())
def test_a_run_reuses_each_stage(recipe, run, cli, released):
    before, report = stage_outputs(run), read_json(f"{run}/report.json")
    for _ in range(2):  # the second time, from the ledger as it is written now
        outcome = cli("run", recipe, "-o", run, "--json")
        assert outcome.code == 0, outcome.err
        assert (outcome.json["reused"], outcome.json["stages"]) == (STAGES, {})
    assert stage_outputs(run) == before
    assert verdicts(outcome.json["report"]) == verdicts(report)
    assert outcome.json["evaluation"]["scores"] == read_json(f"{run}/eval.json")["scores"]


@pytest.mark.parametrize(("recipe", "run"), RUNS.items())
def test_a_resolved_recipe_keeps_its_keys_and_values_and_resumes_its_run(recipe, run, cli, released):
    resolved = Path(run, "recipe.yaml").read_text().replace(WRITTEN_IN, str(released))
    Path("resolved.yaml").write_text(resolved)
    for each in (recipe, "resolved.yaml"):
        assert cli("run", each, "-o", run, "--json").json["reused"] == STAGES
        assert not differences(yaml.safe_load(resolved), yaml.safe_load(Path(run, "recipe.yaml").read_text()))


@pytest.mark.parametrize(
    ("line", "stage"), [("seed: 1", "prune"), ("split_mlp: true", "export"), ("batch: [1, 2, 4]", "build")]
)
def test_a_changed_option_still_makes_its_stage_stale(line, stage, cli, released):
    with Path("recipe.yaml").open("a") as recipe:
        print(line, file=recipe)
    outcome = cli("run", "recipe.yaml", "-o", "run")
    assert outcome.code == 2 and f"{stage} stage" in outcome.err.partition("error:")[2]


def test_an_interrupted_recovery_goes_on(cli, released):
    outcome = cli(
        *[
            "prune",
            "model",
            "-o",
            "recovered",
            "--data",
            "texts.jsonl",
            "--exclude",
            "key",
            "--recover",
            "--recover-steps",
            "4",
            "--json",
        ]
    )
    assert (outcome.json["recovery"]["resumed_at"], outcome.json["recovery"]["steps"]) == (2, 4)
    assert not list(released.glob("recovered.resume-*"))


def test_force_redoes_only_the_stale_stage(cli, released):
    with Path("recipe.yaml").open("a") as recipe:
        print("batch: [1, 2, 4]", file=recipe)
    result = cli("run", "recipe.yaml", "-o", "run", "--force", "--json").json
    assert (result["reused"], list(result["stages"])) == (STAGES[:3], ["build"])


@pytest.mark.parametrize(
    "name", ["quickstart", "classification", "question-answering", "ner", "embeddings", "bert-large-squad"]
)
def test_a_shipped_recipe_is_found_and_loads(name, released):
    # The data is read after the recipe, and before any stage.
    with pytest.raises(sparsify.InputError, match=r"absent\.jsonl"):
        sparsify.run(name, "out", model="model", eval_data="absent.jsonl")


@pytest.mark.parametrize(
    ("folder", "saved"), [("run", "run"), ("run/engine", "run"), ("tuned", "tuned"), ("tuned/engine", "tuned")]
)
def test_a_report_gives_the_verdicts_that_it_gave(folder, saved, cli, released):
    assert verdicts(cli("report", folder, "--json").json) == verdicts(read_json(f"{saved}/report.json"))


@pytest.mark.parametrize(
    ("output", "manifest"),
    [
        ("run/pruned", "run/pruned/sparsify.json"),
        ("run/model.onnx", "run/model.sparsify.json"),
        ("rewritten.onnx", "rewritten.sparsify.json"),
    ],
)
def test_check_finds_the_layers_of_the_manifest(output, manifest, cli, released):
    result = cli("check", output, "--json").json
    assert result["ok"]
    encoder = [layer["name"] for layer in read_json(manifest)["layers"] if layer["role"] == "encoder"]
    assert encoder and sorted(row["name"] for row in result["layers"]) == sorted(encoder)


@pytest.mark.parametrize("output", ["run/pruned", "run/model.onnx"])
def test_eval_gives_the_scores_that_it_gave(output, cli, released):
    result, saved = (
        cli("eval", output, "--data", "dev.jsonl", "--baseline", "model", "--json").json,
        read_json("run/eval.json"),
    )
    for key in ("scores", "baseline_scores"):
        assert {name: result[key][name] for name in saved[key]} == pytest.approx(saved[key])


def test_an_export_is_rewritten_and_built_under_its_layer_names(cli, released):
    assert cli("rewrite", "run/model.onnx", "-o", "again/model.onnx", "--tensorrt", "10.16").code == 0
    assert cli("build", "again/model.onnx", "-o", "engine", "--backend", "trtexec").code == 0
    assert verdicts(cli("report", "engine", "--json").json) == verdicts(read_json("run/report.json"))


@pytest.mark.parametrize(
    "line",
    [
        "prune model -o run/pruned",
        "rewrite matmul.onnx -o rewritten.onnx",
        "build rewritten.onnx -o run/engine --backend trtexec",
    ],
)
def test_an_old_output_is_known_as_ours_and_replaced_only_by_force(line, cli, released):
    assert cli(*line.split()).code == 2
    assert cli(*line.split(), "--force").code == 0
