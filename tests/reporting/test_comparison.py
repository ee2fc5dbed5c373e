import pytest

import sparsify
from tests.support.reports import DENSE, SPARSE, gemm, layer_file, profile_file, times_file


def build_folder(folder, tactic, ms, times):
    name = f"proj_myl0_{len(tactic)}"
    layer_file(folder, gemm(tactic, name))
    profile_file(folder, {name: ms})
    times_file(folder, times)
    return folder


@pytest.mark.parametrize(
    ("times", "outcome", "words"),
    [
        ([8.0] * 10, "faster", "1.25x as fast"),
        ([9.9] * 10, "within noise", "No measurable difference"),
        ([9.0] * 6 + [11.0] * 4, "within noise", "noise of 20.0%"),
        ([11.0] * 10, "slower", "Slower by 10.0%"),
    ],
)
def test_a_difference_within_the_noise_is_called_that(cli, tmp_path, times, outcome, words):
    dense = build_folder(tmp_path / "dense", DENSE, 1.0, [10.0] * 10)
    sparse = build_folder(tmp_path / "sparse", SPARSE, 0.5, times)
    comparison = sparsify.report(sparse, baseline=dense).comparison
    assert comparison.outcome == outcome
    (change,) = comparison.layers
    assert (change.baseline_verdict, change.verdict, change.speedup, change.outcome) == ("dense", "sparse", 2, "faster")
    shown = cli("report", dense, sparse).out
    assert words in shown
    assert ("as fast:" in shown) == (outcome == "faster")
