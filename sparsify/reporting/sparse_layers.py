"""Reads back which layers a saved report found sparse."""

import json
from pathlib import Path

from sparsify.core.errors import InputError, first_line, require_choice
from sparsify.core.manifest import SCHEMA, require_known_schema
from sparsify.core.outputs import absolute
from sparsify.core.selection import LayerOptions, Selection
from sparsify.reporting.readers.json_files import join_json
from sparsify.reporting.readers.text import clean_lines
from sparsify.reporting.verdicts import VERDICTS

_HOW = "Save one with `sparsify report BUILD --json > report.json`."


def read_selection(options: LayerOptions) -> Selection:
    return Selection(options, read_verdicts(absolute(options.only_sparse_in)) if options.only_sparse_in else None)


def read_verdicts(path: Path) -> dict[str, str]:
    """Each row's verdict, by name. At least one is `sparse`."""
    if not path.is_file():
        raise InputError(f"The report {path} is not a file.", _HOW)
    try:
        with clean_lines(path) as lines:
            saved = json.loads(join_json(lines, path))
        require_known_schema(saved.get("schema", SCHEMA), path)
        verdicts = {str(row["name"]): str(row["verdict"]) for row in saved["layers"]}
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not a report ({type(error).__name__}: {first_line(error)}).", _HOW) from error
    for verdict in verdicts.values():
        require_choice(f"verdict in {path.name},", verdict, VERDICTS)
    if "sparse" not in verdicts.values():
        found = ", ".join(sorted(set(verdicts.values()))) or "missing"
        raise InputError(
            f"No layer of {path.name} is sparse, so nothing would be pruned. Its verdicts are {found}.",
            "Report on a build of the pruned model with full TensorRT. If all are dense there, keep the dense model.",
        )
    return verdicts
