"""The nodes that stand for sparsify's TensorRT plugins. Options import this, so it imports no onnx."""

from sparsify.core.layers import SPARSE_LINEAR

DOMAIN = "sparsify"
ARG_OPS = {"ArgMax": "SparsifyArgMax", "ArgMin": "SparsifyArgMin"}
SPARSE_RELU, SPMM = "SparsifySparseRelu", "SparsifySpMM"
PLUGIN_OPS = (*ARG_OPS.values(), SPARSE_RELU, SPMM, SPARSE_LINEAR)
BODY_PRODUCT = f"{SPARSE_LINEAR}/MatMul"
# Without these two, TensorRT's parser takes the function even when the plugin is loaded.
LOOKUP = {"plugin_namespace": DOMAIN, "plugin_version": "1"}
FIRST_TO_LOAD_PLUGINS = (10, 0)
# Earlier parsers take the function in any case.
FIRST_TO_PREFER_PLUGINS = (10, 7)
RTX_LACKS_SPARSE_RELU = "TensorRT-RTX cannot run sparse relu: it loads no plugins, and lacks NonZero for its ONNX body."


def linear_node_names(module: str) -> tuple[str, str]:
    """The plugin node's, and that by which TensorRT's layer information knows the MatMul of its body."""
    node = f"{module}/{SPARSE_LINEAR}"
    return node, f"{BODY_PRODUCT} | {node} ({SPARSE_LINEAR})"
