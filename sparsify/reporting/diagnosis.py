"""The reasons that a report found, ordered by the time at stake."""

import math
import shlex
from dataclasses import dataclass

from sparsify.reporting.evidence import BuildFacts, Evidence
from sparsify.reporting.reasons import REASONS, Reason
from sparsify.reporting.rows import Row


@dataclass(frozen=True)
class Problem:
    cause: str  # the reason's code
    summary: str
    advice: str
    command: str
    layers: list[str]  # empty for a problem of the whole build
    time_ms: float | None
    share: float | None  # of the engine's time


def diagnose(rows: list[Row], evidence: Evidence, onnx: str | None) -> list[Problem]:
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
    return [_problem(reason, affected, build, onnx) for reason, affected in found]


def _problem(reason: Reason, rows: list[Row], build: BuildFacts, onnx: str | None) -> Problem:
    if rows:
        summary = f"{len(rows)} {'layers' if len(rows) > 1 else 'layer'}: {reason.words}"
    else:
        summary = (reason.build_words or reason.words).format(build=build)
    timed = [row for row in rows if row.own_ms is not None]
    return Problem(
        cause=reason.code,
        summary=summary[0].upper() + summary[1:] + ".",
        advice=reason.advice,
        command=reason.command.format(onnx=shlex.quote(onnx or "X.onnx")),
        layers=[row.name for row in rows],
        time_ms=sum(row.own_ms or 0 for row in timed) if timed else None,
        share=sum(row.share or 0 for row in timed) if timed else None,
    )
