"""Small encoders as ONNX graphs, in each of the forms that exporters and ONNX Runtime's optimisers write."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import sparsify

VOCABULARY, POSITIONS = 50, 40
TEXT_INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
X = np.random.default_rng(0).normal(size=(2, 5, 32)).astype("f")
MS = "com.microsoft"
MASKS = ("none", "lengths", "ends-and-starts", "2d", "3d", "embedded")
ACTIVATIONS = ("Gelu", "BiasGelu", "FastGelu", "QuickGelu", "erf")


@dataclass(frozen=True)
class EncoderSpec:
    attention: str = "Attention"  # or MultiHeadAttention, or plain
    mask: str = "2d"
    activation: str = "BiasGelu"
    heads: int = 2
    head_size: int = 16
    opset: int = 17
    fused_norms: bool = True
    score_bias: bool = False
    blocks: int = 2


class Builder:
    def __init__(self, opset=17):
        self.opset, self.nodes, self.constants, self.inputs = opset, [], {}, []
        self._generator = np.random.default_rng(0)

    def input(self, name, dtype, shape):
        self.inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def constant(self, values, dtype=np.float32, name=None):
        name = name or f"val_{len(self.constants)}"
        self.constants[name] = np.asarray(values, dtype)
        return name

    def ints(self, *values):
        return self.constant(values, np.int64)

    def random(self, *shape, mean=0.0, spread=0.2, name=None):
        return self.constant(self._generator.normal(mean, spread, shape), name=name)

    def __call__(self, op, *inputs, outputs=1, name=None, **attributes):
        names = [f"t_{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, name or f"{op}_{len(self.nodes)}", **attributes))
        return names[0] if outputs == 1 else names

    def with_axes(self, op, x, axes, **attributes):
        if self.opset >= (18 if op == "ReduceMean" else 13):
            return self(op, x, self.ints(*axes), **attributes)
        return self(op, x, axes=axes, **attributes)

    def linear(self, x, inputs, outputs):
        return self("Add", self("MatMul", x, self.random(inputs, outputs)), self.random(outputs))

    def spelled_norm(self, x, width):
        centred = self("Sub", x, self.with_axes("ReduceMean", x, [-1]))
        variance = self.with_axes("ReduceMean", self("Pow", centred, self.constant(2)), [-1])
        unit = self("Div", centred, self("Sqrt", self("Add", variance, self.constant(1e-12))))
        return self("Add", self("Mul", unit, self.random(width, mean=1)), self.random(width))

    def save(self, path, output, rank=3):
        self.nodes.append(helper.make_node("Identity", [output], ["y"]))
        graph = helper.make_graph(
            self.nodes,
            "test",
            self.inputs,
            [helper.make_tensor_value_info("y", TensorProto.FLOAT, [None] * rank)],
            [numpy_helper.from_array(values, name) for name, values in self.constants.items()],
        )
        imports = [helper.make_opsetid("", self.opset), helper.make_opsetid(MS, 1)]
        onnx.save(helper.make_model(graph, opset_imports=imports, ir_version=10), path)
        return path


def save_encoder(path, spec):
    """Its inputs are `tokens`, `kinds` and `visible`, which no exporter calls them."""
    b, width = Builder(spec.opset), spec.heads * spec.head_size
    x, mask = _embeddings(b, spec, width)
    for _ in range(spec.blocks):
        context = _attention(b, spec, x, mask, width)
        x = _residual(b, spec, b("MatMul", context, b.random(width, width)), x, width)
        hidden = _activation(b, spec, b("MatMul", x, b.random(width, 2 * width)), 2 * width)
        x = _residual(b, spec, b("MatMul", hidden, b.random(2 * width, width)), x, width)
    return b.save(path, x)


def _embeddings(b, spec, width):
    tokens, kinds = (b.input(name, TensorProto.INT32, ["batch", "sequence"]) for name in ("tokens", "kinds"))
    shapes = {"lengths": ["batch"], "ends-and-starts": ["twice"], "3d": ["batch", "sequence", "sequence"]}
    mask = "" if spec.mask == "none" else "visible_mask" if spec.mask == "3d" else "visible"
    if mask:
        b.input(mask, TensorProto.INT32, shapes.get(spec.mask, ["batch", "sequence"]))
    tables = [b.random(rows, width, spread=1) for rows in (VOCABULARY, POSITIONS, 2)]
    norm = b.random(width, mean=1), b.random(width)
    embedded = [mask] * (spec.mask == "embedded")
    x, index = b("EmbedLayerNormalization", tokens, kinds, *tables, *norm, *embedded, outputs=2, domain=MS)
    return x, index if embedded else mask


def _attention(b, spec, x, mask, width):
    bias = b.random(1, spec.heads, 1, 1) if spec.score_bias else ""
    if bias:
        sequence = b("Slice", b("Shape", x), b.ints(1), b.ints(2))
        steps = b("Range", b.constant(0, np.int64), b.with_axes("Squeeze", sequence, [0]), b.constant(1, np.int64))
        slopes = b("Mul", bias, b("Cast", steps, to=TensorProto.FLOAT))
        bias = b("Expand", slopes, b("Concat", b.ints(1, 1), sequence, sequence, axis=0))
    if spec.attention == "Attention":
        packed = b.random(width, 3 * width), b.random(3 * width)
        return b("Attention", x, *packed, mask, "", bias, num_heads=spec.heads, domain=MS)
    if spec.attention == "MultiHeadAttention":
        parts = [b("MatMul", x, b.random(width, width)) for _ in range(3)]
        return b("MultiHeadAttention", *parts, b.random(3 * width), mask, bias, num_heads=spec.heads, domain=MS)
    q, k, v = (b("Reshape", b.linear(x, width, width), b.ints(0, 0, spec.heads, -1)) for _ in range(3))
    q, k, v = (b("Transpose", each, perm=[0, 2, 1, 3]) for each in (q, k, v))
    scores = b("FusedMatMul", q, k, transB=1, alpha=spec.head_size**-0.5, domain=MS)
    padding = b("Sub", b.constant(1), b("Cast", b.with_axes("Unsqueeze", mask, [1, 2]), to=TensorProto.FLOAT))
    weights = b("Softmax", b("Add", scores, b("Mul", padding, b.constant(np.finfo("f").min))), axis=3)
    return b("Reshape", b("Transpose", b("MatMul", weights, v), perm=[0, 2, 1, 3]), b.ints(0, 0, width))


def _activation(b, spec, x, width):
    if spec.activation in ("BiasGelu", "FastGelu"):
        return b(spec.activation, x, b.random(width), domain=MS)
    x = b("Add", x, b.random(width))
    if spec.activation != "erf":
        return b(spec.activation, x, domain=MS)
    curve = b("Add", b("Erf", b("Div", x, b.constant(2**0.5))), b.constant(1))
    return b("Mul", b("Mul", x, curve), b.constant(0.5))


def _residual(b, spec, x, skip, width):
    if not spec.fused_norms:
        return b.spelled_norm(b("Add", b("Add", x, b.random(width)), skip), width)
    parameters = b.random(width, mean=1), b.random(width), b.random(width)
    return b("SkipLayerNormalization", x, skip, *parameters, domain=MS)


def encoder_feeds(spec):
    """Padded, and on the left too where the mask can say so."""
    batch, sequence, generator = 4, 19, np.random.default_rng(1)
    ends, starts = generator.integers(3, sequence + 1, batch), generator.integers(0, 3, batch)
    places = np.arange(sequence)
    masks = {
        "lengths": {"visible": ends},
        "ends-and-starts": {"visible": np.concatenate([ends, starts])},
        "2d": {"visible": (places < ends[:, None]) & (places >= starts[:, None])},
        "3d": {"visible_mask": (generator.random((batch, sequence, sequence)) < 0.6) | np.eye(sequence, dtype=bool)},
        "embedded": {"visible": places < ends[:, None]},
    }
    feeds = {"tokens": generator.integers(VOCABULARY, size=(batch, sequence))}
    feeds |= {"kinds": generator.integers(2, size=(batch, sequence)), **masks.get(spec.mask, {})}
    return {name: values.astype(np.int32) for name, values in feeds.items()}


def run(path, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return session.run(None, {each.name: feeds[each.name] for each in session.get_inputs()})[0]


def operators(path):
    return [each.op_type for each in onnx.load(path).graph.node]


def assert_close(actual, expected, share):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert np.abs(actual - expected).max() <= share * np.abs(expected).max()


def single(tmp_path, make, opset=17, rank=3):
    b = Builder(opset)
    return b.save(tmp_path / "x.onnx", make(b, b.input("x", TensorProto.FLOAT, ["batch", "sequence", 32])), rank), b


def rewritten(source, **options):
    return sparsify.rewrite(source, source.with_name("y.onnx"), **{"precision": "fp32"} | options)


def flat(b, x):
    return b("Reshape", x, b.ints(-1, 32))


def as_float(b, x):
    return b("Cast", x, to=TensorProto.FLOAT)


def in_true_fp16(path, feeds, without_casts=False):
    """ONNX Runtime computes fp16 in fp32, and so hides an overflow. NumPy does not."""
    model = onnx.load(path)
    if without_casts:  # as TensorRT 8 may run it
        for each in model.graph.node:
            if each.op_type == "Cast":
                each.attribute[0].i = TensorProto.FLOAT16
        for tensor in model.graph.initializer:
            if tensor.data_type == TensorProto.FLOAT:
                tensor.CopyFrom(
                    onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor).astype("e"), tensor.name)
                )
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, feeds)[0].astype("f")


def padded_batch(batch, sequence):
    generator = np.random.default_rng(0)
    mask = np.arange(sequence) < generator.integers(1, sequence + 1, (batch, 1))
    arrays = generator.integers(0, 64, (batch, sequence)), mask, generator.integers(0, 2, (batch, sequence))
    return {name: array.astype(np.int64) for name, array in zip(TEXT_INPUTS, arrays, strict=True)}
