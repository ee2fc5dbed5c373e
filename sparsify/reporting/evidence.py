"""What TensorRT's saved files say about an engine."""

import re
from dataclasses import dataclass, field

_ONNX_LAYER = re.compile(r"\[ONNX Layer: (.*?)\](?=__|[\x1e\x1f]|\s*\[ONNX Layer: |\s*$)")
_MYELIN_SUFFIX = re.compile(r"(_U\d+)?_myl\d+_\d+$")
_PRODUCT_TYPE = re.compile(r"gemm|conv|matrixmultiply|fullyconnected|runtime_fusion|correlation", re.IGNORECASE)
_BOOKKEEPING = ("signal", "wait")


@dataclass(frozen=True)
class EngineLayer:
    name: str
    type: str | None = None  # None without detailed verbosity
    tactic: str | None = None
    metadata: str = ""

    @property
    def nodes(self) -> list[str]:
        """The ONNX nodes that went into it. Before TensorRT 10, only its name tells."""
        return _ONNX_LAYER.findall(self.metadata) or re.split(r" ?\+ ?| \|\| ", _MYELIN_SUFFIX.sub("", self.name))

    @property
    def is_product(self) -> bool:
        return bool(_PRODUCT_TYPE.search(self.type or ""))

    @property
    def is_opaque(self) -> bool:
        return self.name.startswith("{ForeignNode")

    @property
    def is_bookkeeping(self) -> bool:
        return self.type in _BOOKKEEPING


@dataclass
class Evidence:
    layers: list[EngineLayer] = field(default_factory=list)
    times_ms: dict[str, float] = field(default_factory=dict)
    eligible: set[str] = field(default_factory=set)  # ONNX nodes that a log calls eligible for sparse tactics
    sparse_weights: bool | None = None  # the builder flag
    rtx: bool = False

    def add(self, other: "Evidence") -> None:
        """Take in another file of the same build, keeping the more detailed list of layers."""
        self.layers = max(self.layers, other.layers, key=lambda layers: (any(x.type for x in layers), len(layers)))
        self.times_ms |= other.times_ms
        self.eligible |= other.eligible
        self.rtx |= other.rtx
        if self.sparse_weights is None:
            self.sparse_weights = other.sparse_weights
