import pytest

from tests.support.encoders import EncoderSpec, save_encoder


@pytest.fixture
def encoder(tmp_path):
    return save_encoder(tmp_path / "x.onnx", EncoderSpec(blocks=1))
