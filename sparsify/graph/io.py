"""Loads and saves ONNX files, with their weights inside or beside them."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import onnx
import onnx_graphsurgeon as gs
from google.protobuf.message import DecodeError
from onnx.external_data_helper import load_external_data_for_model, uses_external_data

from sparsify.core.errors import InputError, first_line

MAX_SEQUENCE_KEY = "sparsify.max_sequence"
# Protobuf's limit is 2 GiB; the rest is room for the nodes.
INLINE_LIMIT = 2_000_000_000

# Its warning on reading bf16 weights says that they change type, which they do not.
gs.logger.G_LOGGER.severity = gs.logger.G_LOGGER.ERROR


class OnnxFile:
    """A graph in topological order, with local functions inlined so that their weights are seen."""

    def __init__(self, path: Path) -> None:
        model = _parse(path)
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}
        external = [tensor for tensor in model.graph.initializer if uses_external_data(tensor)]
        locations = {entry.value for t in external for entry in t.external_data if entry.key == "location"}
        self.paths = [path, *(path.parent / location for location in sorted(locations))]
        try:
            if model.functions:
                from onnx.inliner import inline_local_functions

                model = inline_local_functions(model, convert_version=True)
            load_external_data_for_model(model, str(path.parent))
            self.graph = gs.import_onnx(model).toposort()
        except Exception as error:  # onnx and graphsurgeon raise many types for a malformed model
            fix = "Keep its external data beside it, whole and not as a link." if external else "Export it again."
            raise InputError(f"Cannot read {path} ({first_line(error)}).", fix) from error


def _parse(path: Path) -> onnx.ModelProto:
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}.", "Give an ONNX file; `sparsify export` makes one.")
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise InputError(f"{path} is truncated, or is not an ONNX file.", "Export or download it again.") from error
    if not model.graph.node or not model.opset_import:
        raise InputError(f"{path} is empty, truncated or not an ONNX file.", "Export or download it again.")
    return model


def all_nodes(graph: gs.Graph) -> Iterator[gs.Node]:
    """Every node, those inside If and Loop included."""
    for node in graph.nodes:
        for subgraph in node.subgraphs():
            yield from all_nodes(subgraph)
        yield node


def node_name(node: gs.Node) -> str:
    """The name by which TensorRT's parser knows a node."""
    return node.name or f"node_of_{node.outputs[0].name}"


def external_data_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.data")


def save_graph(graph: gs.Graph, path: Path, metadata: Mapping[str, str]) -> None:
    constants = (tensor for tensor in graph.tensors().values() if isinstance(tensor, gs.Constant))
    too_large = sum(constant.values.nbytes for constant in constants) > INLINE_LIMIT
    model = gs.export_onnx(graph)
    onnx.helper.set_model_props(model, dict(metadata))
    data = external_data_path(path)
    onnx.save(model, path, format="protobuf", save_as_external_data=too_large, location=data.name)
    if too_large:
        data.chmod(path.stat().st_mode)  # onnx ignores the umask
