import pytest

import sparsify


def test_full_tensorrt_gets_the_command_that_rtx_builds_with(matmul, tmp_path):
    full, rtx = (sparsify.build(matmul, tmp_path, backend=name, dry_run=True).command for name in ("tensorrt", "rtx"))
    assert full == rtx.replace("POLYGRAPHY_USE_TENSORRT_RTX=1", "POLYGRAPHY_USE_TENSORRT_RTX=0")
    assert full != rtx


@pytest.mark.parametrize(("version", "typing"), [("8.6", "--fp16"), ("9.3", "--fp16"), ("10.0", "--strongly-typed")])
def test_strong_typing_starts_at_10(matmul, tmp_path, version, typing):
    words = sparsify.build(matmul, tmp_path, backend="tensorrt", tensorrt=version, dry_run=True).command.split()
    assert {"--fp16", "--strongly-typed"} & set(words) == {typing}
