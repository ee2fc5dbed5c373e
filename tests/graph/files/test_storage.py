import onnx
import pytest

import sparsify
from sparsify.graph.files import storage
from sparsify.graph.files.reading import read_onnx
from tests.support.encoders import EncoderSpec, assert_close, encoder_feeds, run, save_encoder


def test_a_model_past_the_limit_goes_through_as_external_data(tmp_path, monkeypatch):
    encoder = save_encoder(tmp_path / "x.onnx", EncoderSpec(blocks=1))
    monkeypatch.setattr(storage, "INLINE_LIMIT", 1000)
    pruned = sparsify.prune(encoder, tmp_path / "p.onnx").output
    result, feeds = sparsify.rewrite(pruned, tmp_path / "r.onnx"), encoder_feeds(EncoderSpec())
    assert result.external_data.stat().st_size > result.output.stat().st_size
    assert sparsify.check(result.output).ok
    assert_close(run(result.output, feeds), run(pruned, feeds), 2e-2)


def test_saving_gives_back_the_model_that_was_read(tmp_path):
    encoder = save_encoder(tmp_path / "x.onnx", EncoderSpec())
    read_onnx(encoder)[0].save(tmp_path / "y.onnx")
    assert onnx.load(tmp_path / "y.onnx") == onnx.load(encoder)


def test_a_saved_file_that_is_cut_short_anywhere_is_refused(matmul, tmp_path):
    read_onnx(matmul)[0].save(path := tmp_path / "y.onnx")
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(sparsify.InputError, match="truncated"):
            read_onnx(path)
