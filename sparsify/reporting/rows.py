"""A row of the report: its verdict, with the reasons and the evidence in words."""

from collections.abc import Iterator
from dataclasses import dataclass

from sparsify.reporting.reasons import Reason, obstacles_of, reasons_of
from sparsify.reporting.verdicts import RowFacts, Verdict


@dataclass(frozen=True)
class Row:
    name: str
    verdict: Verdict
    reason: str
    tactic: str | None
    time_ms: float | None  # of the whole engine layer, which merged Linears share
    share: float | None  # of the engine's time; merged Linears each have their part
    shape: tuple[int, int] | None
    is_2_4: bool | None  # from the weight
    eligible: bool | None  # from the log
    chosen: bool | None  # from the log
    ran: bool | None  # from the tactic's name, or the plugin's
    causes: list[str]  # the codes of its reasons
    evidence: list[str]
    engine_layer: str | None
    engine_layer_type: str | None
    merged_with: list[str]

    @property
    def own_ms(self) -> float | None:
        return None if self.time_ms is None else self.time_ms / (1 + len(self.merged_with))


def make_row(facts: RowFacts) -> Row:
    linear, layer, total_ms = facts.linear, facts.layer, facts.evidence.total_ms
    reasons = reasons_of(facts)
    # A ForeignNode's time is not one Linear's.
    time = facts.evidence.times.get(layer.name) if layer and not (linear and layer.is_opaque) else None
    return Row(
        name=facts.name,
        verdict=facts.verdict,
        reason=_why_sparse(facts) if facts.verdict == "sparse" else _why_not(facts, reasons[0]),
        tactic=layer.tactic if layer else None,
        time_ms=time.ms if time else None,
        share=time.ms / total_ms / (1 + len(facts.merged_with)) if time and total_ms else None,
        shape=facts.shape,
        is_2_4=linear.is_2_4 if linear else None,
        eligible=facts.listing.eligible,
        chosen=facts.listing.chosen,
        ran=facts.ran,
        causes=[each.code for each in reasons],
        evidence=list(_proofs(facts)),
        engine_layer=layer.name if layer else None,
        engine_layer_type=layer.type if layer else None,
        merged_with=facts.merged_with,
    )


def _why_sparse(facts: RowFacts) -> str:
    if facts.is_on_plugin:
        return "the engine holds the cuSPARSELt plugin for it"
    return "the engine holds a sparse tactic for it" if facts.ran else "the log says that the plan took a sparse tactic"


def _why_not(facts: RowFacts, first: Reason) -> str:
    obstacles = obstacles_of(facts)
    if obstacles and first not in obstacles:
        return f"{first.words_for(facts)}; it cannot run sparse: {obstacles[0].words_for(facts)}"
    return first.words_for(facts)


def _proofs(facts: RowFacts) -> Iterator[str]:
    linear, layer, listing, build = facts.linear, facts.layer, facts.listing, facts.build
    if linear:
        yield f"weight: {linear.reason}, {linear.dtype}"
    if listing.eligible:
        chosen = {True: ", chosen", False: ", not chosen", None: ""}[listing.chosen]
        yield f"log: eligible{chosen}{' inside a ForeignNode' if listing.by_compiler else ''}"
    elif listing.eligible is False:
        yield f"log: not listed as eligible{' in the compilation that was kept' if listing.by_compiler else ''}"
    elif listing.by_compiler:
        yield "log: eligible in a compilation that may have been discarded, not chosen"
    if layer and (layer.tactic or layer.plugin or layer.type):
        what = f"plugin {layer.plugin}" if layer.plugin else f"tactic {layer.tactic}" if layer.tactic else "no tactic"
        yield f"engine: {layer.type or 'a'} layer with {what}"
    if build.sparsity in ("disabled", "forced"):
        yield f"build: sparsity {build.sparsity}"
    if build.capability and build.is_before_ampere:
        yield "build: compute capability {}.{}".format(*build.capability)
