import shutil
from pathlib import Path

import pytest


@pytest.fixture
def released(tmp_path, monkeypatch, trtexec_double):
    """The working folder: a copy of the files that the release wrote, far from where it wrote them."""
    folder = shutil.copytree(Path(__file__).parent / "files", tmp_path / "copy")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("SPARSIFY_PLUGINS", str(tmp_path / "not-built.so"))
    return folder
