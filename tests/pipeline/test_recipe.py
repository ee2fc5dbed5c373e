import pytest

from sparsify.pipeline.flat_yaml import to_yaml
from sparsify.pipeline.recipe import find_recipe, load_recipe, shipped_recipes
from tests.support.faults import LFS_POINTER


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model: a\nprecison: fp16", "unknown key 'precison'. Did you mean 'precision'?"),
        ("modle: a", "Did you mean 'model'?"),
        ("precision: fp16", "has no 'model'"),
        ("model: a\nprecision: fp61", "Did you mean 'fp16'?"),
        ("model: a\nmodel: b", "line 2: the key 'model' is repeated"),
        ("model: a\nbatch: 32,1", "Cannot read batch"),
        ("model: a\nexclude: *.query", "needs quotes"),
        ("model: a\nexclude: {a: b}", "exclude cannot be"),
        ("model: a\nrequire_sparse: 90", "require_sparse cannot be 90"),
        ("model: a\narch: ampere", "'ampere'"),
        ("model: a\nschema: 2", "schema cannot be 2"),
        ("model: a\ntrust_remote_code: true", "unknown key 'trust_remote_code'"),
        ("model: a\nextra_args: --dynamicPlugins=x.so", "unknown key 'extra_args'"),
        ("model: a\nengine_tolerance: 0", "engine_tolerance cannot be 0"),
        ("model: a\ndata: ''", "data cannot be ''"),
        ("model: !!python/object/apply:os.getcwd []", "starts with ! needs quotes"),
        ("model: [a", "Cannot read the recipe"),
        ("model: a\nmax_drop: 1", "max_drop but no eval_data"),
        ("model: a\neval_data: gone.csv", "gone.csv does not exist"),
        ("", "holds no keys"),
        ("model: a\nModel: b", "the key 'Model' is repeated"),
        ("model: a\neval_data: b\nmax_drop: 1,5", "with a decimal point"),
        ("model: a\nsamples: 2,000", "no quotes or marks"),
        ("model: a\nseed: 1:30", "seed cannot be '1:30'"),
        ("model: a\ntensorrt: 10.10", "10.1 is not 10.10"),
        ('model: "C:\\new"', "single quotes"),
        pytest.param("model: " + "a" * 300, "model cannot be", id="long name"),
        ("a: &a [1, 1]\nb: &b [*a, *a]", "starts with * needs quotes"),
        pytest.param("model: " + "[" * 60_000, "nested more than 8", id="deep"),
        pytest.param("#" * 70_000, "64 KiB", id="large"),
        (LFS_POINTER, "Git LFS pointer"),
    ],
)
def test_a_mistake_gets_its_cause_and_leaves_nothing(cli, tmp_path, monkeypatch, text, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "recipe.yaml").write_text(text)
    outcome = cli("run", "recipe.yaml", "--json")
    error = outcome.json["error"]
    assert outcome.code == error["exit_code"] == 2
    assert cause in f"{error['cause']} {error['fix']}"
    assert [path.name for path in tmp_path.iterdir()] == ["recipe.yaml"]


def test_a_misspelt_shipped_name(cli):
    outcome = cli("run", "quikstart")
    assert (outcome.code, "Did you mean 'quickstart'?" in outcome.err) == (2, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_short_forms_windows_files_and_relative_paths(tmp_path, encoding):
    (tmp_path / "modèle").mkdir()
    text = "model: modèle\r\noutput: out\r\nbatch: 8\r\nseq: 1,2,3\r\nexclude: query\r\narch: 8.6\r\ntolerance: 5e-2"
    (tmp_path / "r.yaml").write_bytes(text.encode(encoding))
    recipe = load_recipe(tmp_path / "r.yaml")
    assert (recipe.model, recipe.output) == (str(tmp_path / "modèle"), str(tmp_path / "out"))
    assert recipe.tolerance == 0.05
    assert (recipe.batch, recipe.seq, recipe.exclude, recipe.arch) == ((8, 8, 8), (1, 2, 3), ["query"], ["sm86"])


CLEAN = "model: a\ndata: mes  données.csv\nkeep_dense: 64\nexclude:\n  - query\n"


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace(": ", ":\t").replace("  - ", "\t-\t").replace("\n", "\t# a note\n"),
        CLEAN.replace(": ", ":\xa0").replace("\n", "\xa0\n"),
        CLEAN.replace("model:", "Model :").replace("keep_dense", "keep-dense"),
        CLEAN.replace("64", "064"),
        f"```yaml\n{CLEAN}```",
    ],
)
def test_a_recipe_as_people_type_it(tmp_path, typed):
    (tmp_path / "clean.yaml").write_text(CLEAN, encoding="utf-8")
    (tmp_path / "typed.yaml").write_text(typed, encoding="utf-8")
    recipe = load_recipe(tmp_path / "typed.yaml")
    assert recipe == load_recipe(tmp_path / "clean.yaml")
    assert (recipe.data, recipe.keep_dense) == (str(tmp_path / "mes  données.csv"), 64)


@pytest.mark.parametrize("name", shipped_recipes())
def test_a_shipped_recipe_calibrates_and_reads_back_the_same_when_saved(tmp_path, name):
    recipe = load_recipe(find_recipe(name))
    (tmp_path / "saved.yaml").write_text(to_yaml(recipe.model_dump(mode="json")))
    assert load_recipe(tmp_path / "saved.yaml") == recipe
    assert (recipe.method, recipe.data) == ("best", None if name == "vit" else "builtin")  # no pictures are built in


def test_a_recipe_takes_a_mix_of_layouts(tmp_path):
    (tmp_path / "mix.yaml").write_text("model: m\nlayout: up=plugin, qkv=plugin\n")
    assert load_recipe(tmp_path / "mix.yaml").layout == "qkv=plugin,up=plugin"
