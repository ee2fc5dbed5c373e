from sparsify.reporting.evidence import Timing
from sparsify.tuning.ranking import pick_winner
from sparsify.tuning.variants import Variant


def test_a_variant_within_its_own_spread_does_not_win():
    variants = [Variant("dense", sparse=False, timing=Timing(10, 0)), Variant("matmul", timing=Timing(9, 1.5))]
    assert pick_winner(variants).name == "dense"
    assert variants[1].outcome == "within noise"
