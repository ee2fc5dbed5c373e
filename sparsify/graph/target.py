"""The TensorRT that a graph is written for, and what its ONNX parser takes.

The operators are those that onnx-tensorrt's source registers in each release up to 10.1, and those that TensorRT's
changelog adds after it.
"""

import re
from dataclasses import dataclass

from sparsify.core.errors import InputError
from sparsify.core.precision import FP32, Precision

Version = tuple[int, int]

_OPERATORS = {
    (8, 2): """
        Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast Ceil Celu Clip
        Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh CumSum DepthToSpace DequantizeLinear Div Dropout
        Einsum Elu Equal Erf Exp Expand EyeLike Flatten Floor GRU Gather GatherElements GatherND Gemm GlobalAveragePool
        GlobalLpPool GlobalMaxPool Greater GreaterOrEqual HardSigmoid Identity If InstanceNormalization IsNaN LRN LSTM
        LeakyRelu Less LessOrEqual Log LogSoftmax Loop LpNormalization LpPool MatMul Max MaxPool Mean Min Mul Neg
        NonMaxSuppression Not Or PRelu Pad Pow QuantizeLinear RNN RandomUniform RandomUniformLike Range Reciprocal
        ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
        ReduceSumSquare Relu Reshape Resize ReverseSequence Round Scan Scatter ScatterElements ScatterND Selu Shape
        Sigmoid Sign Sin Sinh Size Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh
        ThresholdedRelu Tile TopK Transpose Unsqueeze Upsample Where
    """,
    (8, 4): "HardSwish Shrink Xor",
    (8, 5): "GridSample MeanVarianceNormalization Mod NonZero OneHot RandomNormal RandomNormalLike RoiAlign Trilu",
    (8, 6): "IsInf LayerNormalization",
    (9, 0): "GroupNormalization",  # 8.6 has the importer, but not its opset
    (9, 3): "CastLike Hardmax",
    (10, 0): "Gelu Mish",
    (10, 1): "DeformConv",
    (10, 4): "BlackmanWindow HammingWindow HannWindow",
    (10, 5): "STFT",
    (10, 14): "Attention",
    (10, 15): "RMSNormalization RotaryEmbedding TensorScatter",
    (11, 0): "Swish",
}
FIRST_PARSED = {op: version for version, ops in _OPERATORS.items() for op in ops.split()}
_OPSETS = {(8, 2): 13, (8, 4): 17, (9, 0): 19, (10, 0): 20, (10, 14): 23, (10, 15): 24}
FIRST_TO_SLICE_SHAPE = (10, 0)  # earlier parsers ignore Shape's `start` and `end` without a word
NEWEST_KNOWN = max(_OPERATORS)  # also that of TensorRT-RTX's parser
_FIRST_NGC_YEAR = 17
_NOT_IN_RTX = ("NonZero", "NonMaxSuppression", "DeformConv")


@dataclass(frozen=True)
class Target:
    version: Version
    rtx: bool = False

    @classmethod
    def parse(cls, text: object) -> "Target":
        word = str(text).strip().lower()
        if word == "rtx":
            return cls(NEWEST_KNOWN, rtx=True)
        if (tag := re.match(r"([0-9]{2})\.[0-9]{1,2}\b", word)) and int(tag[1]) >= _FIRST_NGC_YEAR:
            raise InputError(
                f"{text} is not a version of TensorRT. It reads like the tag of an NGC container: a year and a month.",
                "Give the version inside the container, such as 10.16; `trtexec --help` there starts with it.",
            )
        match = re.fullmatch(r"v?([0-9]{1,2})(?:\.([0-9]{1,2})(?:\.[0-9a-z]+)*)?", word)
        version = (int(match[1]), int(match[2] or 0)) if match else (0, 0)
        if not min(_OPSETS) <= version < (_FIRST_NGC_YEAR, 0):
            raise InputError(f"Cannot write for TensorRT {text!r}.", "Give a version from 8.2, such as 10.16, or rtx.")
        return cls(version)

    @property
    def key(self) -> str:
        """As `--tensorrt` takes it."""
        return "rtx" if self.rtx else f"{self.version[0]}.{self.version[1]}"

    def __str__(self) -> str:
        return "TensorRT-RTX" if self.rtx else f"TensorRT {self.key}"

    @property
    def max_opset(self) -> int:
        return max(opset for version, opset in _OPSETS.items() if version <= self.version)

    @property
    def is_8(self) -> bool:
        """TensorRT 8 chooses each layer's precision itself."""
        return self.version < (9, 0)

    def floats_for(self, precision: Precision) -> Precision:
        """TensorRT 8 reads every scale as fp32."""
        return FP32 if self.is_8 and precision.is_quantised else precision.floats

    def parses(self, op: str) -> bool:
        return op in FIRST_PARSED and FIRST_PARSED[op] <= self.version and not (self.rtx and op in _NOT_IN_RTX)
