"""The order of a diagnosis, on synthetic files."""

import pytest

import sparsify
from tests.support.reports import DENSE, SPARSE, causes, gemm, layer_file, lists, log_file, profile_file

NODE = ["proj/MatMul"]


def test_a_failed_build_comes_first_and_the_last_build_of_a_log_counts(tmp_path):
    first = log_file(tmp_path, "[I] Sparsity: Enabled", *lists(NODE, NODE)).read_text()
    log = log_file(tmp_path, "[I] Sparsity: Disabled", "[E] Error[4]: no profile\n&&&& FAILED TensorRT.trtexec")
    log.write_text(first + log.read_text())
    report = sparsify.report(log)
    assert (report.layers, causes(report)) == ([], ["failed_build", "flag_off"])
    assert "no profile" in report.diagnosis[0].summary
    assert "2 builds" in report.notes[0]


def test_causes_are_ordered_by_the_time_at_stake(tmp_path):
    layers = [gemm(DENSE, "a", "a", 1024, ("Float", "Float")), gemm(DENSE, "b", "b", 1024), gemm(SPARSE, "c", "c")]
    layer_file(tmp_path, *layers, {"Name": "norm", "LayerType": "kgen"})
    log_file(tmp_path, *lists(["b", "c"], ["c"]))
    for a, b, order in ((1, 3, ["dense_faster", "fp32"]), (3, 1, ["fp32", "dense_faster"])):
        profile_file(tmp_path, {"a": a, "b": b, "c": 2, "norm": 4})
        report = sparsify.report(tmp_path)
        assert causes(report) == order
        assert (report.diagnosis[0].time_ms, report.diagnosis[0].share) == (3, 0.3)
        assert (report.profile.gemm_share, report.profile.sparse_share) == (0.6, 0.2)
        assert report.profile.best_speedup == pytest.approx(10 / 8)
