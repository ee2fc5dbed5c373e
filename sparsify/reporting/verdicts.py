"""What the files say of one row, and the verdict that follows. Missing evidence is never `dense`."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, get_args

from sparsify.core.layers import Linear
from sparsify.core.precision import PRECISIONS, precisions_of
from sparsify.core.selection import shape_problem
from sparsify.reporting.evidence import DLA, RTX_STUB_TACTIC, BuildFacts, EngineLayer, Evidence

Verdict = Literal["sparse", "dense", "undecided", "unknown"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
DENSE_ONLY_PRECISIONS = [name for name, each in PRECISIONS.items() if not each.has_sparse_tactics]

_FP32_TACTIC = re.compile(r"_f32f32_|tf32|sgemm|_scudnn")


@dataclass(frozen=True)
class Listing:
    """What a log's lists say of one layer. None: nothing."""

    eligible: bool | None = None
    chosen: bool | None = None
    by_compiler: bool = False  # inside a ForeignNode, where a compilation may have been discarded


@dataclass
class RowFacts:
    name: str
    linear: Linear | None
    layer: EngineLayer | None
    listing: Listing
    evidence: Evidence
    merged_with: list[str] = field(default_factory=list)

    @property
    def build(self) -> BuildFacts:
        return self.evidence.build

    @property
    def shape(self) -> tuple[int, int] | None:
        source = self.linear or self.layer
        return source.shape if source else None

    @property
    def product(self) -> EngineLayer | None:
        """Its engine layer, if that is a GEMM or a convolution."""
        return self.layer if self.layer and self.layer.is_product else None

    @property
    def is_on_plugin(self) -> bool:
        return self.layer is not None and self.layer.is_linear_plugin

    @property
    def ran(self) -> bool | None:
        """Whether the engine holds a sparse kernel for it."""
        layer = self.layer
        if layer is None or layer.is_opaque:
            return None
        if layer.is_plugin:
            return layer.is_linear_plugin or None
        if layer.is_sparse:
            return True
        if self.build.rtx or layer.tactic in (None, RTX_STUB_TACTIC):
            return None
        # In a list that is cut short, the layer that names the node may be only its bias.
        return False if layer.is_product or not self.evidence.cut_short else None

    @cached_property
    def verdict(self) -> Verdict:
        layer, listing = self.layer, self.listing
        if self.ran is not None:
            return "sparse" if self.ran else "dense"
        if self.build.rtx:
            return "undecided" if layer or not self.evidence.layers else "unknown"
        if listing.chosen:
            return "unknown" if listing.by_compiler else "sparse"
        if listing.eligible or listing.by_compiler:
            return "unknown" if listing.chosen is None else "dense"
        is_known_product = self.linear is not None or (layer is not None and layer.type is not None)
        if self.build.failure or not is_known_product or (layer and layer.is_plugin):
            return "unknown"
        in_plain_view = self.product is not None and not self.product.is_compiled
        if listing.chosen is False and (in_plain_view or self.evidence.lists_are_final):
            return "dense"
        return "dense" if self.build.rules_out_sparsity else "unknown"

    @property
    def is_hidden(self) -> bool:
        """It is inside a ForeignNode, or may be."""
        return self.layer.is_opaque if self.layer else self.evidence.has_opaque_layers

    @property
    def is_on_dla(self) -> bool:
        """It is, or may be."""
        return self.layer.type == DLA if self.layer else self.evidence.has_dla_layers and not self.listing.eligible

    @property
    def is_on_other_plugin(self) -> bool:
        return self.layer is not None and self.layer.is_other_plugin

    @property
    def shape_problem(self) -> str | None:
        """Why `prune` would leave its weight as it is, which is not 2:4."""
        return shape_problem(*self.linear.shape) if self.linear and not self.linear.is_2_4 else None

    @property
    def is_swallowed(self) -> bool:
        """It is hidden by a TensorRT whose compiler has no sparse tactics."""
        if not self.is_hidden or self.verdict == "undecided" or self.listing.eligible or self.evidence.compiler:
            return False
        return not self.is_on_dla and (self.evidence.lists_are_final or (self.build.major or 0) < 10)

    @property
    def is_absent(self) -> bool:
        """The engine's layers are listed in detail, and it is in none."""
        return not (self.layer or self.is_hidden or self.listing.eligible) and self.evidence.has_layer_types

    @property
    def has_dense_only_precision(self) -> bool:
        if self.product and self.product.precision:
            return self.product.precision in DENSE_ONLY_PRECISIONS
        if self.product and self.product.tactic:
            return bool(_FP32_TACTIC.search(self.product.tactic))
        if self.linear is None:
            return self.build.allows_only_fp32
        is_dense_only = any(not each.has_sparse_tactics for each in precisions_of([self.linear.dtype]))
        return is_dense_only and not self.build.may_lower_precision
