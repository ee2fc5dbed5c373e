"""`--require-sparse`. A share of sparse rows counts only on complete evidence that agrees with itself."""

from collections.abc import Iterator

from sparsify.core.errors import name_some
from sparsify.reporting.evidence import WHOLE_PROFILE, Evidence, fused_names
from sparsify.reporting.reasons import REASONS
from sparsify.reporting.sources import Sources
from sparsify.reporting.verdicts import RowFacts


def gate_failures(required: float, rows: list[RowFacts], sources: Sources) -> list[str]:
    """Each reason why the gate fails, as a sentence."""
    evidence, sparse = sources.evidence, sum(row.verdict == "sparse" for row in rows)
    fatal = [each.of_the_build(evidence.build) for each in REASONS if each.is_fatal and each.of_build(evidence.build)]
    if not required:  # no flaw in the evidence could take a share below zero
        return fatal
    failures = [*fatal, *evidence.flaws, *contradictions(rows, sources)]
    if not evidence.build.failure:
        failures += _gaps(rows, sources)
    if sparse / max(len(rows), 1) < required:
        failures.append(f"{sparse} of {len(rows)} layers are known to be sparse, too few for a share of {required:g}.")
    return list(dict.fromkeys(failures))


def contradictions(rows: list[RowFacts], sources: Sources) -> list[str]:
    found = [*_against_the_log(rows, sources.evidence), *_against_the_graph(rows, sources)]
    return [f"{text}. Check that the files are of one build." for text in found]


def _against_the_log(rows: list[RowFacts], evidence: Evidence) -> Iterator[str]:
    sparse = [row for row in rows if row.verdict == "sparse"]
    # The plugin needs no builder flag.
    if any(row.build.is_before_ampere or (row.build.rules_out_sparsity and not row.is_on_plugin) for row in sparse):
        yield "Layers run sparse, though the log says that they cannot"
    if any(map(_defies_its_list, rows)):
        yield "The log's lists and the tactics disagree, and the tactics were taken"
    shows_all = evidence.has_layer_types and not (evidence.has_opaque_layers or evidence.cut_short)
    if shows_all and (strangers := [row.name for row in sparse if row.layer is None]):
        yield f"The log chose layers that the engine lacks: {name_some(strangers)}"


def _defies_its_list(row: RowFacts) -> bool:
    if row.layer is None or row.ran is None or row.is_on_plugin or row.listing.chosen in (None, row.ran):
        return False
    # The plan's lists are silent on the compiler's layers.
    return bool(row.listing.eligible or row.evidence.compiler or not row.layer.is_compiled)


def _against_the_graph(rows: list[RowFacts], sources: Sources) -> Iterator[str]:
    evidence = sources.evidence
    sparse = [row.linear for row in rows if row.verdict == "sparse" and row.linear]
    if evidence.build.sparsity != "forced" and not all(linear.is_2_4 for linear in sparse):
        yield "Layers run sparse, though their weights in the ONNX file are not 2:4"
    if sources.nodes is None:
        return
    known = sources.nodes.union(*(linear.nodes for linear in sources.linears or ()))
    named = [x for x in evidence.layers if x.is_product and (x.metadata or not x.has_made_up_name)]
    if strangers := [x.label for x in named if known.isdisjoint([*x.nodes, *fused_names(x.name)])]:
        yield f"The engine has products that the ONNX file lacks: {name_some(strangers)}"
    if not evidence.cut_short and (absent := [row.name for row in rows if row.is_absent]):
        yield f"The ONNX file has Linears that the engine lacks: {name_some(absent)}"
    if resized := [row.name for row in rows if _has_another_size(row)]:
        yield f"The engine and the ONNX file give different shapes for {name_some(resized)}"


def _has_another_size(row: RowFacts) -> bool:
    """Merging changes one side of a GEMM, and never both."""
    if row.linear is None or row.layer is None or row.layer.type != "gemm" or row.layer.shape is None:
        return False
    return set(row.layer.shape).isdisjoint(row.linear.shape)


def _gaps(rows: list[RowFacts], sources: Sources) -> Iterator[str]:
    """The ways in which the rows can be fewer than the engine's products, which would overstate the share."""
    evidence = sources.evidence
    if not evidence.layers and not evidence.is_built:
        yield "No file lists the engine's layers, or says that it was built."
    if sources.linears is not None:
        return
    fix = "Give the whole layer JSON, or the ONNX file."
    if not evidence.layers:
        yield f"A log's lists name only the eligible layers, so the share of all is unknown. {fix}"
    elif evidence.cut_short or not evidence.has_all_layers:
        yield f"The list of layers may lack some. {fix}"
    elif _is_an_excerpt(evidence):
        yield f"The profile's percentages show that the engine has more layers than the files list. {fix}"
    if evidence.has_opaque_layers:
        yield "A ForeignNode hides how many products the engine has. Give the ONNX file."


def _is_an_excerpt(evidence: Evidence) -> bool:
    if evidence.total_ms is None or any(x.name not in evidence.times for x in evidence.layers if not x.is_bookkeeping):
        return False
    return sum(time.ms for time in evidence.times.values()) < WHOLE_PROFILE * evidence.total_ms
