"""Readers of TensorRT's saved output. A file is recognised by its content."""

import re
from itertools import chain, islice
from pathlib import Path

from sparsify.reporting.evidence import RTX_STUB_TACTIC, Evidence
from sparsify.reporting.readers.json_files import evidence_from_json, join_json
from sparsify.reporting.readers.logs import read_log
from sparsify.reporting.readers.text import clean_lines, starts_a_record

_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[{"]|[,\s]*\{\s*"(name|startEnqMs)")')
_OURS = re.compile(r'"(Layers|averageMs|computeMs)"\s*:')


def read_evidence(path: Path) -> Evidence | None:
    """None if the file is none of TensorRT's."""
    with clean_lines(path) as lines:
        head = list(islice(lines, 40))
        if (first := _json_start(head)) is not None:
            evidence = evidence_from_json(join_json(chain(head[first:], lines), path), path)
        else:
            evidence = read_log(chain(head, lines), path)
    if evidence is not None and any(layer.tactic == RTX_STUB_TACTIC for layer in evidence.layers):
        evidence.build.rtx = True
    return evidence


def _json_start(head: list[str]) -> int | None:
    """It may be under a CI step's title or a Markdown fence, or have lost its beginning."""
    rows = [line[:4096] for line in head]
    for index, row in enumerate(rows):
        is_embeddable = index > 0 and '{"Layers"' in row  # the log's reader takes that, with the lines around it
        if starts_a_record(row) or is_embeddable:
            return None
        if _JSON_START.match("".join(rows[index : index + 3])) and (not index or _OURS.search("".join(rows))):
            return index
    return 0 if '"LayerType":' in "".join(rows) else None
