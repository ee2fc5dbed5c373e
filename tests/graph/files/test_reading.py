"""An ONNX file from a stranger reaches no file outside its folder."""

import pytest

import sparsify
from tests.support.faults import LFS_POINTER
from tests.support.graphs import external_tensor, make_model, node, sparse_weight

WEIGHT = sparse_weight().T.copy()
MATMUL = node("MatMul", ["x", "w"])


def save_external(folder, location, in_node=False):
    folder.mkdir(parents=True, exist_ok=True)
    tensor = external_tensor("w", location)
    model = make_model([node("Constant", [], "w", value=tensor), MATMUL] if in_node else [MATMUL], {})
    model.graph.initializer.extend([] if in_node else [tensor])
    (folder / "x.onnx").write_bytes(model.SerializeToString())
    return folder / "x.onnx"


@pytest.mark.parametrize("in_node", [False, True])
@pytest.mark.parametrize("location", ["../secret", "{}/secret", "link", "up/secret"])
def test_external_data_cannot_leave_the_folder(tmp_path, location, in_node):
    (tmp_path / "secret").write_bytes(WEIGHT.tobytes())
    path = save_external(tmp_path / "model", location.format(tmp_path), in_node)
    path.with_name("link").symlink_to(tmp_path / "secret")
    path.with_name("up").symlink_to(tmp_path)
    with pytest.raises(sparsify.InputError, match="outside the model's folder"):
        sparsify.check(path)


def test_the_links_of_the_hubs_cache_are_followed(tmp_path):
    (blobs := tmp_path / "models--a--b" / "blobs").mkdir(parents=True)
    (blobs / "1").write_bytes(WEIGHT.tobytes())
    path = save_external(blobs.with_name("snapshots") / "commit" / "onnx", "x.data")
    path.with_name("x.data").symlink_to("../../../blobs/1")
    path.rename(blobs / "2")
    path.symlink_to("../../../blobs/2")
    assert [layer.is_2_4 for layer in sparsify.check(path).layers] == [True]


@pytest.mark.parametrize("name", ["x.onnx", "x.data"])
def test_a_git_lfs_pointer_is_named(tmp_path, name):
    path = save_external(tmp_path, "x.data")
    (tmp_path / name).write_text(LFS_POINTER)
    with pytest.raises(sparsify.InputError, match=f"{name} is a Git LFS pointer"):
        sparsify.check(path)


@pytest.mark.parametrize(("old", "new"), [(b"MatMul", b"\x80atMul"), (b"\x12\x01y", b"\x0a\x01y")])
def test_a_damaged_name_or_a_node_without_outputs_is_refused(tmp_path, old, new):
    (tmp_path / "x.onnx").write_bytes(make_model([MATMUL], {"w": WEIGHT}).SerializeToString().replace(old, new, 1))
    with pytest.raises(sparsify.InputError, match="is damaged"):
        sparsify.check(tmp_path / "x.onnx")
