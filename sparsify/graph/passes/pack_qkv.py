"""Routes a block's query, key and value through one tensor. The weights stay apart.

Before: Transpose(q), Transpose(k), Transpose(v)
After:  q, k, v = Split(Concat(q, k, v)); Transpose(q), Transpose(k), Transpose(v)

TensorRT-RTX then adds their biases and lays them out in one kernel, where it otherwise launches three on
three streams.
"""

import onnx_graphsurgeon as gs

from sparsify.graph.attention import attention_nodes
from sparsify.graph.constants import Constants

_SCORE_STEPS = ("Add", "Mul", "Div", "Cast")


def pack_qkv(graph: gs.Graph) -> list[str]:
    """Returns the softmax of each block that was left alone, as not being three equal split-head tensors."""
    declined = []
    for softmax, context in list(attention_nodes(graph, Constants(graph))):
        transposes = _head_transposes(softmax, context) if graph.opset >= 18 else None
        if transposes is None:
            declined.append(softmax.name)
            continue
        scope = softmax.name.rpartition("/")[0] or softmax.name
        heads = [transpose.inputs[0] for transpose in transposes]
        packed = gs.Variable(f"{scope}/qkv")
        parts = [gs.Variable(f"{scope}/{part}", heads[0].dtype, heads[0].shape) for part in "qkv"]
        graph.nodes.append(gs.Node("Concat", f"{scope}/PackQKV", {"axis": 3}, heads, [packed]))
        graph.nodes.append(gs.Node("Split", f"{scope}/UnpackQKV", {"axis": 3, "num_outputs": 3}, [packed], parts))
        for transpose, part in zip(transposes, parts, strict=True):
            transpose.inputs[0] = part
    graph.toposort()
    return declined


def _head_transposes(softmax: gs.Node, context: gs.Node) -> list[gs.Node] | None:
    scores = _producer(softmax.inputs[0])
    while scores is not None and scores.op in _SCORE_STEPS:
        scores = _producer(scores.inputs[0])
    if scores is None or scores.op != "MatMul":
        return None
    producers = [_producer(tensor) for tensor in (*scores.inputs, context.inputs[1])]
    transposes = [node for node in producers if node is not None and node.op == "Transpose"]
    shapes = {tuple(node.inputs[0].shape or ()) for node in transposes}
    equal = len(transposes) == 3 and len(shapes) == 1 and all(len(s) == 4 and None not in s for s in shapes)
    return transposes if equal else None


def _producer(tensor: gs.Tensor) -> gs.Node | None:
    return tensor.inputs[0] if tensor.inputs else None
