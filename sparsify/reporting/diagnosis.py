"""The reasons that a report found, ordered by the time at stake."""

import math
from dataclasses import dataclass

from sparsify.core.errors import name_some
from sparsify.reporting.evidence import Evidence
from sparsify.reporting.next_commands import next_command
from sparsify.reporting.reasons import REASONS, Advice, Reason
from sparsify.reporting.rows import Row
from sparsify.reporting.verdicts import RowFacts


@dataclass(frozen=True)
class Problem:
    cause: str  # the reason's code
    summary: str
    advice: str
    command: str  # empty where nothing is left to try
    layers: list[str]  # empty for a problem of the whole build
    time_ms: float | None
    share: float | None  # of the engine's time


def diagnose(rows: list[Row], facts: list[RowFacts], evidence: Evidence, onnx: str | None) -> list[Problem]:
    build, found = evidence.build, []
    for reason in REASONS:
        affected = [row for row in rows if reason.code in row.causes]
        if affected or reason.of_build(build) or (not rows and not build.failure and reason.of_no_rows(evidence)):
            found.append((reason, affected))
    not_sparse = [row for row in rows if row.verdict != "sparse"]

    def stake(reason: Reason, affected: list[Row]) -> tuple[bool, float, int, int]:
        at_stake = affected or not_sparse
        time = sum(row.own_ms or 0 for row in at_stake)
        work = sum(math.prod(row.shape or (0,)) for row in at_stake)
        return reason.is_fatal, round(time, 9), work, len(at_stake)

    found.sort(key=lambda each: stake(*each), reverse=True)
    problems = []
    for reason, affected in found:
        its_facts = [each for each, row in zip(facts, rows, strict=True) if reason.code in row.causes]
        problems.append(_problem(reason, affected, reason.advice_for(evidence, its_facts), evidence, onnx))
    return problems


def _problem(reason: Reason, rows: list[Row], advice: Advice, evidence: Evidence, onnx: str | None) -> Problem:
    names = f" ({name_some(row.name for row in rows)})" if reason.names_layers else ""
    of_rows = f"{len(rows)} {'layers' if len(rows) > 1 else 'layer'}{names}: {reason.words}."
    timed = [row for row in rows if row.own_ms is not None]
    return Problem(
        cause=reason.code,
        summary=of_rows if rows else reason.of_the_build(evidence.build),
        advice=advice.text,
        command=next_command(advice, evidence, onnx),
        layers=[row.name for row in rows],
        time_ms=sum(row.own_ms or 0 for row in timed) if timed else None,
        share=sum(row.share or 0 for row in timed) if timed else None,
    )
