"""`--require-sparse`, on synthetic files. Each broken input differs from a passing one in one way."""

import json
from pathlib import Path

import pytest

import sparsify
from tests.support.graphs import OUTPUTS, dense_weight, node, save_chain, save_model, sparse_weight
from tests.support.reports import DENSE, SPARSE, gemm, layer_file, lists, run_text, text_file

MODULES = [f"/blocks.{index}/up" for index in range(3)]
NODES = [f"{module}/MatMul" for module in MODULES]
ALL_CHOSEN = lists(NODES, NODES)
LAYER_LINES = [f"Name: {node}, LayerType: gemm, TacticName: {SPARSE}, Metadata: [ONNX Layer: {node}]" for node in NODES]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def layers(*others, count=3, **fields):
    return layer_file(Path(), *(gemm(SPARSE, name, name, **fields) for name in NODES[:count]), *others)


def graph(count=3, weight=sparse_weight):
    return save_chain(Path("x.onnx"), dict.fromkeys(MODULES[:count], weight()[:, :OUTPUTS]))


def log(*lines, name="build.log", **options):
    return text_file(Path(), run_text(*lines, **options), name)


def text(content):
    return text_file(Path(), content, "saved.txt")


def profile(percent):
    return text(json.dumps([{"name": node, "averageMs": 1, "percentage": percent} for node in NODES]))


WHOLE = {
    "layers": lambda: [layers()],
    "everything": lambda: [layers(width=OUTPUTS), graph(), log(*ALL_CHOSEN), profile(33.3)],
    "a log and the graph": lambda: [log(*ALL_CHOSEN), graph()],
    "layers in a log": lambda: [log(*LAYER_LINES)],
    "layers as text": lambda: [text("\n".join(["Layers:", *LAYER_LINES, "Bindings:", "x\n"]))],
    "an error that was survived": lambda: [layers(), log("[E] Error[1]: one tactic failed", *ALL_CHOSEN)],
    "a failure, then a good build": lambda: [layers(), text(run_text(ending="FAILED") + run_text(*ALL_CHOSEN))],
}
BROKEN = {
    "forced": (lambda: [layers(), log(flags="--sparsity=force")], "corrupts"),
    "forced, and shown as enabled": (
        lambda: [layers(), log("[I] Sparsity: Enabled", flags="--sparsity=force")],
        "corrupts",
    ),
    "failed": (lambda: [layers(), log(*ALL_CHOSEN, "[E] no memory", ending="FAILED")], "failed: no memory"),
    "crashed": (lambda: [layers(), text(run_text(*ALL_CHOSEN, ending=None) + "Killed\n")], "failed: Killed"),
    "a log that stops": (lambda: [layers(), log(*ALL_CHOSEN, ending=None)], "ends before"),
    "a list that stops": (lambda: [layers(), log(ALL_CHOSEN[0])], "cut short"),
    "cut JSON": (lambda: [text(layers().read_text()[:-60])], "cut short"),
    "two JSON files in one": (lambda: [text(layers().read_text() * 2)], "several lists"),
    "text cut at a line": (lambda: [text("\n".join(["Layers:", *LAYER_LINES, ""]))], "may lack some"),
    "text without its start": (lambda: [text("\n".join([*LAYER_LINES, "Bindings:\n"]))], "may lack some"),
    "a log cut in its layers": (lambda: [log("[I] Engine built in 1 sec.", *LAYER_LINES, ending=None)], "may lack"),
    "only the eligible layers": (lambda: [log(*ALL_CHOSEN)], "only the eligible"),
    "lists with no build": (lambda: [text("\n".join([*ALL_CHOSEN, ""])), graph()], "that it was built"),
    "an excerpt": (lambda: [layers(), profile(5)], "more layers"),
    "a ForeignNode": (lambda: [layers({"Name": "{ForeignNode[a...b]}", "LayerType": "Myelin"})], "hides"),
    "a smaller graph": (lambda: [layers(), graph(count=2)], "ONNX file lacks: /blocks.2/up/MatMul"),
    "a larger graph": (lambda: [layers(count=2), graph()], "engine lacks: blocks.2.up"),
    "a narrower graph": (lambda: [layers(width=1024), graph()], "different shapes"),
    "a dense graph": (lambda: [layers(), graph(weight=dense_weight)], "not 2:4"),
    "sparsity off": (lambda: [layers(), log(flags="--sparsity=disable")], "cannot"),
    "an old GPU": (lambda: [layers(), log("[I] Compute Capability: 7.5")], "cannot"),
    "a log that chose none": (lambda: [layers(), log(*lists(NODES, []))], "disagree"),
    "a log that lists none": (lambda: [layers(), log(*lists([], []))], "disagree"),
    "a log that chose more": (lambda: [layers(count=2), log(*ALL_CHOSEN)], "engine lacks"),
    "logs of two versions": (lambda: [layers(), log(), log(name="old.log", version=8601)], "versions"),
}


@pytest.mark.parametrize("case", WHOLE)
def test_whole_evidence_passes(cli, case):
    outcome = cli("report", *WHOLE[case](), "--require-sparse", "1")
    assert (outcome.code, "FAILED" in outcome.out) == (0, False), outcome.out


@pytest.mark.parametrize("case", BROKEN)
def test_broken_evidence_fails_whatever_the_share_and_says_why(cli, case):
    make, why = BROKEN[case]
    files = make()
    outcome = cli("report", *files, "--require-sparse", "0.5")
    assert outcome.code == 3
    assert why in " ".join(outcome.out.partition("FAILED: ")[2].split())
    assert "too few" not in outcome.out
    assert sparsify.report(*files).ok


def test_every_view_says_why(cli):
    files = layers(gemm(DENSE)), log(flags="--sparsity=force")
    result = cli("report", *files, "--require-sparse", "1", "--html", "r.html", "--markdown", "r.md", "--json").json
    assert (result["ok"], len(result["gate_failures"])) == (False, 2)
    for page in ("r.html", "r.md"):
        assert all(failure in Path(page).read_text() for failure in result["gate_failures"])


def test_a_gemm_plugin_counts_against_the_share():
    plugin = {"Name": "mlp", "LayerType": "PluginV2", "PluginType": "Gemm"}
    for files in ([layers(plugin)], [layers(plugin), graph()]):
        assert sparsify.report(*files, require_sparse=1).gate_failures[0].startswith("3 of 4 layers")


def test_a_linear_that_is_called_twice_is_sparse_only_if_both_calls_are():
    nodes = [node("MatMul", ["x", "a.weight"], "h", name="first"), node("MatMul", ["h", "a.weight"], name="second")]
    shared = save_model(Path("x.onnx"), nodes, {"a.weight": sparse_weight()[:, :OUTPUTS].T}, shape=(1, OUTPUTS))
    engine = layer_file(Path(), gemm(SPARSE, "first", "first"), gemm(DENSE, "second", "second"))
    assert [row.verdict for row in sparsify.report(shared, engine).layers] == ["dense"]


def test_a_real_engines_log_agrees_with_its_graph(bert_engine, bert_onnx):
    assert sparsify.report(bert_engine / "build.log", bert_onnx, require_sparse=0).gate_failures == []


def test_a_runs_gate_is_the_same(cli, dense_bert, trtexec_double):
    Path("recipe.yaml").write_text(json.dumps({"model": str(dense_bert), "backend": "trtexec", "require_sparse": 1}))
    assert cli("run", "recipe.yaml", "-o", "whole").code == 0
    # This trtexec leaves every layer sparse, and names a GPU that cannot run them so.
    trtexec_double.write_text(trtexec_double.read_text().replace("exec ", "") + 'echo "[I] Compute Capability: 7.5"\n')
    outcome = cli("run", "recipe.yaml", "-o", "odd")
    assert (outcome.code, "FAILED: Layers run sparse, though" in outcome.out) == (3, True)


def test_a_share_of_zero_asks_only_for_an_engine_that_is_not_broken():
    assert sparsify.report(layers(), graph(weight=dense_weight), require_sparse=0).ok
    assert not sparsify.report(log(ending="FAILED"), require_sparse=0).ok
