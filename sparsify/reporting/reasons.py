"""Why a layer does not run sparse. Each reason is one row: its code, when it applies, its words and its advice."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto

from sparsify.core.layers import SPARSE_LINEAR
from sparsify.core.precision import INT8
from sparsify.reporting.evidence import BuildFacts, Evidence
from sparsify.reporting.verdicts import DENSE_ONLY_PRECISIONS, RowFacts

_NARROW = 256
_FEW_TOKENS = 1024
_SMALLEST_WORKSPACE_BYTES = 16 << 20
_DETAILED_FLAGS = "--verbose --profilingVerbosity=detailed --exportLayerInfo=layers.json"
_BUILD = "sparsify build {onnx} -o rebuilt"
_TUNE = "sparsify tune {onnx} -o tuned"


class Rank(Enum):
    """How much a reason explains. A row lists its reasons in this order, and is worded by the first."""

    DECISIVE = auto()  # the verdict follows from it
    BAD_WEIGHT = auto()  # this and the next rule a sparse tactic out, whatever TensorRT timed
    OBSTACLE = auto()
    HINDRANCE = auto()
    SUSPECT = auto()
    LAST_RESORT = auto()  # only where none of the above applies
    RISK = auto()


@dataclass(frozen=True, kw_only=True)
class Reason:
    code: str
    words: str
    advice: str
    command: str  # {onnx} stands for the graph
    of_row: dict[Rank, Callable[[RowFacts], object]] = field(default_factory=dict)  # asked of rows that are not sparse
    of_build: Callable[[BuildFacts], object] = lambda _: False
    of_no_rows: Callable[[Evidence], object] = lambda _: False  # asked of a build that did not fail
    row_words: Callable[[RowFacts], str | None] = lambda _: None  # where one row has more to say than `words`
    build_words: str | None = None  # where no row has the reason. There, {build} stands for the BuildFacts
    is_fatal: bool = False  # until it is mended, nothing else in the report matters

    def words_for(self, row: RowFacts) -> str:
        return self.row_words(row) or self.words


def reasons_of(row: RowFacts) -> list[Reason]:
    if row.verdict == "sparse":
        return []
    found = _ranked(row, Rank.DECISIVE) + obstacles_of(row) + _ranked(row, Rank.HINDRANCE, Rank.SUSPECT)
    return (found or _ranked(row, Rank.LAST_RESORT)) + _ranked(row, Rank.RISK)


def obstacles_of(row: RowFacts) -> list[Reason]:
    return _ranked(row, Rank.BAD_WEIGHT, Rank.OBSTACLE)


def _ranked(row: RowFacts, *ranks: Rank) -> list[Reason]:
    return [each for rank in ranks for each in REASONS if rank in each.of_row and each.of_row[rank](row)]


def _weight_is(row: RowFacts, code: str) -> bool:
    """A forced build makes any weight 2:4."""
    return row.linear is not None and row.linear.reason_code == code and row.build.sparsity != "forced"


def _lacks_plugin(row: RowFacts) -> bool:
    is_asked = row.linear is not None and any(node.endswith(f"/{SPARSE_LINEAR}") for node in row.linear.nodes)
    return is_asked and not row.is_swallowed and bool(row.build.rtx or (row.layer and row.layer.type))


def _holds_its_activation(row: RowFacts) -> bool:
    if row.verdict != "dense" or row.product is None or row.listing.eligible or obstacles_of(row):
        return False
    return row.product.has_activation and not row.product.is_convolution


def _leaves_int8(row: RowFacts) -> bool:
    if row.verdict != "dense" or row.product is None:
        return False
    return row.product.precision == INT8.name and row.product.output_precision not in (None, INT8.name)


def _has_few_tokens(build: BuildFacts) -> bool:
    """Only token inputs tell how many rows the GEMMs get: batch by sequence, perhaps by features."""
    return build.shape is not None and len(build.shape) in (2, 3) and build.shape[0] * build.shape[1] < _FEW_TOKENS


def _missing_detail(row: RowFacts) -> str:
    rebuild = f"rebuild with {_DETAILED_FLAGS}"
    if row.listing.chosen:
        return f"the compiler chose a sparse tactic in one compilation, which it may have discarded: {rebuild}"
    if row.layer and row.layer.type and not (row.layer.tactic_id or row.layer.is_opaque or obstacles_of(row)):
        return "the engine names no tactic for this layer"
    return f"the files hold no tactic: {rebuild}"


# In the order of a diagnosis, where the time at stake does not decide.
REASONS: tuple[Reason, ...] = (
    Reason(
        code="failed_build",
        of_build=lambda build: build.failure,
        is_fatal=True,
        words="the build failed: {build.failure}",
        advice="It left no engine, or one that did not run. A build with sparsify names the cause and its fix.",
        command=_BUILD,
    ),
    Reason(
        code="forced",
        of_build=lambda build: build.sparsity == "forced",
        is_fatal=True,
        words="the engine was built with --sparsity=force",
        advice="That keeps positions 0 and 1 of each four weights, whatever their values, so the engine's outputs are "
        "wrong. Do not ship it.",
        command=_BUILD,
    ),
    Reason(
        code="old_gpu",
        of_row={Rank.OBSTACLE: lambda row: row.build.is_before_ampere},
        of_build=lambda build: build.is_before_ampere,
        words="the GPU is older than Ampere, and has no sparse tensor cores",
        advice="They need compute capability 8.0. Build and run on such a GPU.",
        command="sparsify doctor",
    ),
    Reason(
        code="flag_off",
        of_row={Rank.OBSTACLE: lambda row: row.build.sparsity == "disabled"},
        of_build=lambda build: build.sparsity == "disabled",
        words="the engine was built with sparsity off",
        advice="The flag is --sparsity=enable in trtexec, and BuilderFlag.SPARSE_WEIGHTS in Python.",
        command=_BUILD,
    ),
    Reason(
        code="wrong_axis",
        of_row={Rank.BAD_WEIGHT: lambda row: _weight_is(row, "wrong_axis")},
        words="the weight is 2:4 along the wrong axis",
        advice="TensorRT needs the pattern along the reduction axis. Prune again, from the dense weights.",
        command="sparsify prune DENSE.onnx -o pruned.onnx",
    ),
    Reason(
        code="not_2_4",
        of_row={Rank.BAD_WEIGHT: lambda row: _weight_is(row, "not_2_4")},
        words="the weight is not 2:4",
        row_words=lambda row: f"the weight is not 2:4 ({row.linear.reason})" if row.linear else None,
        advice="This prunes by magnitude. To keep the accuracy, prune the checkpoint with --data, and export it again.",
        command="sparsify prune {onnx} -o pruned.onnx",
    ),
    Reason(
        code="fp32",
        of_row={
            Rank.OBSTACLE: lambda row: row.has_dense_only_precision and not row.listing.eligible,
            Rank.SUSPECT: lambda row: row.has_dense_only_precision and row.listing.eligible and row.verdict == "dense",
        },
        of_no_rows=lambda evidence: evidence.build.allows_only_fp32,
        words=f"in {' or '.join(DENSE_ONLY_PRECISIONS)}, and sparse tensor cores need fp16 or INT8",
        advice="Write the graph in fp16.",
        command="sparsify rewrite {onnx} -o fp16.onnx --precision fp16",
    ),
    Reason(
        code="plugin_missing",
        of_row={Rank.HINDRANCE: _lacks_plugin},
        words="the graph asks for the cuSPARSELt plugin, but the engine does not hold it",
        advice="Without the library, on TensorRT-RTX or before TensorRT 10.7, the node's plain body is built.",
        command="sparsify plugins build",
    ),
    Reason(
        code="foreign_node",
        of_row={
            Rank.DECISIVE: lambda row: row.is_swallowed and row.verdict == "unknown",
            Rank.HINDRANCE: lambda row: row.is_swallowed and row.verdict == "dense",
        },
        words="swallowed by the compiler backend, as a ForeignNode",
        advice="TensorRT 8 offers no sparse tactics there. Move to TensorRT 10, or try the projections as "
        "convolutions.",
        command="sparsify rewrite {onnx} -o conv.onnx --tensorrt 8.5 --layout conv",
    ),
    Reason(
        code="nothing_eligible",
        of_row={Rank.LAST_RESORT: lambda row: row.listing.eligible is False},
        of_no_rows=lambda evidence: evidence.has_whole_lists and not evidence.build.rtx,
        words="not listed by TensorRT as eligible for a sparse tactic",
        build_words="TensorRT found 0 layers eligible for a sparse tactic",
        advice="A weight must be constant, 2:4 along the reduction axis, and in fp16 or INT8. TensorRT 8 also lists "
        "nothing for a transformer that was swallowed by the compiler backend.",
        command="sparsify check {onnx}",
    ),
    Reason(
        code="fused_activation",
        of_row={Rank.SUSPECT: _holds_its_activation},
        words="fused with an activation, which can make a GEMM ineligible",
        advice="Keep the activation apart, and see whether that pays.",
        command="sparsify rewrite {onnx} -o split.onnx --split-mlp",
    ),
    Reason(
        code="int8_output",
        of_row={Rank.HINDRANCE: _leaves_int8},
        words="INT8 with no output quantizer",
        advice="TensorRT picks a sparse INT8 GEMM only when its output stays INT8. Quantize again, from the float "
        "graph.",
        command="sparsify rewrite FLOAT.onnx -o int8.onnx --precision int8 --data texts.jsonl",
    ),
    Reason(
        code="tiny_workspace",
        of_build=lambda build: build.workspace_bytes is not None and build.workspace_bytes < _SMALLEST_WORKSPACE_BYTES,
        words="the workspace was too small for most tactics: {build.workspace_bytes:,.0f} bytes",
        advice="trtexec 10 reads --memPoolSize=workspace:1024MiB as 1024 bytes. Give a bare number, or no limit.",
        command=_BUILD,
    ),
    Reason(
        code="dense_faster",
        of_row={Rank.DECISIVE: lambda row: row.verdict == "dense" and row.listing.eligible},
        words="eligible, but dense was faster when TensorRT timed both",
        advice="Another layout may do better. If none does, leave these layers unpruned: see prune --only-sparse-in.",
        command=_TUNE,
    ),
    Reason(
        code="not_in_engine",
        of_row={Rank.DECISIVE: lambda row: row.verdict == "unknown" and row.is_absent},
        words="no engine layer names this node",
        advice="Check that the engine was built from this ONNX file, and that the list of layers is whole.",
        command=_BUILD,
    ),
    Reason(
        code="no_detail",
        of_row={Rank.DECISIVE: lambda row: row.verdict == "unknown" and not (row.is_absent or row.is_swallowed)},
        of_no_rows=lambda evidence: not (evidence.layers or evidence.has_whole_lists or evidence.build.rtx),
        words="the files hold no tactic",
        row_words=_missing_detail,
        build_words="the files list no layers, so what runs sparse is unknown",
        advice=f"Rebuild with detailed verbosity. For trtexec: {_DETAILED_FLAGS}",
        command=_BUILD,
    ),
    Reason(
        code="no_lists",
        of_row={Rank.LAST_RESORT: lambda row: row.listing.eligible is None},
        words="the engine holds a dense tactic, and no log given says whether a sparse one was eligible",
        row_words=lambda row: (
            "the log's list of sparse layers lacks it, and the list of eligible ones is missing"
            if row.ran is None
            else None
        ),
        advice="Give the verbose build log and the ONNX file too.",
        command="sparsify report build.log layers.json --onnx {onnx}",
    ),
    Reason(
        code="rtx",
        of_row={Rank.DECISIVE: lambda row: row.verdict == "undecided"},
        of_no_rows=lambda evidence: evidence.build.rtx,
        words="TensorRT-RTX picks its kernels when the engine loads on a GPU",
        advice="For a verdict of sparse or dense, build with full TensorRT on the GPU that will run the engine.",
        command=_BUILD + " --backend trtexec",
    ),
    Reason(
        code="narrow",
        of_row={Rank.RISK: lambda row: row.shape and min(row.shape) < _NARROW},
        words=f"under {_NARROW} channels wide, where sparse tactics rarely win",
        advice="Measure before you spend accuracy on them.",
        command=_TUNE,
    ),
    Reason(
        code="small_batch",
        of_row={Rank.RISK: lambda row: _has_few_tokens(row.build)},
        of_no_rows=lambda evidence: _has_few_tokens(evidence.build) and not evidence.build.rtx,
        words=f"built for under {_FEW_TOKENS} tokens a batch, where sparse tactics rarely win",
        advice="Tactics are timed at the usual shape. Build for the largest batch that you can serve.",
        command=_BUILD + " --batch 1,256,256",
    ),
)
