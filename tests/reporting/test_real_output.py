"""Files that TensorRT wrote on real GPUs."""

import pytest

import sparsify

LC0 = "trt10.12_lc0_transformer_int8_sparse"


@pytest.mark.parametrize(
    ("name", "engine_layers", "verdicts"),
    [
        (f"{LC0}.layers.excerpt.json", 21, {"sparse": 7, "dense": 3}),
        ("trt8.x_resnet18_fp16.layers.json", 36, {"dense": 21}),
        ("trt8.x_resnet18_qat.layers.json", 37, {"dense": 21}),
        ("trt8.6_mnist_names_only.layers.json", 15, {"unknown": 15}),
    ],
)
def test_layer_files(real_output, name, engine_layers, verdicts):
    report = sparsify.report(real_output / name)
    assert report.engine_layers == engine_layers
    assert {verdict: count for verdict, count in report.summary.items() if count} == verdicts


def test_a_profile_gives_each_row_its_time(real_output):
    report = sparsify.report(real_output / f"{LC0}.profile.excerpt.json", real_output / f"{LC0}.layers.excerpt.json")
    assert [row.time_ms > 0 for row in report.layers] == [True] * 10


def test_a_log_without_layers_is_never_read_as_dense(cli, real_output):
    outcome = cli("report", real_output / f"{LC0}.nonverbose.excerpt.log")
    assert "unknown" in outcome.out
    assert "--verbose --profilingVerbosity=detailed" in outcome.out
    assert "0 sparse" not in outcome.out


def test_the_text_of_the_layers_gives_the_same_rows_as_their_json(real_output):
    from_json = sparsify.report(real_output / "trt10.16_mnist_dense.layers.json")
    from_text = sparsify.report(real_output / "trt10.16_mnist_dumpLayerInfo.log")
    assert from_text.engine_layers == from_json.engine_layers == 9
    assert from_text.summary == from_json.summary
