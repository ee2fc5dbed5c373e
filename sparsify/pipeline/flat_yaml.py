"""A recipe's YAML: one `key: value` on each line, read as people mean it."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from sparsify.core.errors import InputError, first_line
from sparsify.core.guards import refuse_lfs_pointer
from sparsify.data.delimited import column_key
from sparsify.data.text import decode_text

_LARGEST_FILE = 64 << 10
_DEEPEST = 8
# Where YAML takes only plain spaces, and people type tabs or paste no-break spaces: around a value, never inside one.
_SPACING = re.compile(r"^[^\S\n]*+(?:[\w-]++[^\S\n]*+:|-)?[^\S\n]*+|(?<=\S)[^\S\n]++(?=#|$)", re.MULTILINE)


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which plain YAML silently keeps the last, and aliases, tags and deep nesting."""

    def fetch_more_tokens(self) -> None:
        if self.flow_level + len(self.indents) > _DEEPEST:
            raise yaml.MarkedYAMLError(
                problem=f"it is nested more than {_DEEPEST} levels deep", problem_mark=self.get_mark()
            )
        super().fetch_more_tokens()

    def fetch_tag(self) -> None:
        raise yaml.MarkedYAMLError(problem="a value that starts with ! needs quotes", problem_mark=self.get_mark())

    def fetch_alias(self) -> None:
        raise yaml.MarkedYAMLError(problem="a value that starts with * needs quotes", problem_mark=self.get_mark())

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if column_key(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} is repeated", problem_mark=key.start_mark)
            seen.add(column_key(key.value))
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    """Quotes the texts that `_Loader` would read as numbers."""


def _decimal(loader: _Loader, node: yaml.ScalarNode) -> Any:
    """YAML 1.1 reads 064 as 52, and 1:30 as 90. What is not a plain number stays a text."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(node.value)
    return node.value


# It also reads 1e-3 and 08 as texts, and 2024-01-31 as a date.
for _side in (_Loader, _Dumper):
    _side.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[0-9]+([eE]-[0-9]+)?$"), list("0123456789"))
for _tag in ("int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _decimal)


def read_yaml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"{path} is too large to be a recipe.", "Give a YAML file of under 64 KiB.")
    refuse_lfs_pointer(path)
    text = _SPACING.sub(
        lambda match: re.sub(r"\s", " ", match[0]), decode_text(path.read_bytes(), path, "Give a YAML file.")
    )
    try:
        values = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(
            f"Cannot read the recipe {path}{line}: {error.problem}.", "Write one `key: value` on each line."
        ) from error
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise InputError(f"The recipe {path} is not YAML ({first_line(error)}).", "Save it as plain text.") from error
    if not isinstance(values, dict):
        raise InputError(f"The recipe {path} holds no keys.", "Write one `key: value` on each line, from `model: ID`.")
    return {column_key(key): value for key, value in values.items()}


def to_yaml(values: dict[str, Any]) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True)
