"""The release's stored interface, and the shapes of values: their keys and types, without the values."""

import dataclasses
from pathlib import Path

import yaml


def stored(name):
    return yaml.safe_load((Path(__file__).parent / "expected" / f"{name}.yaml").read_text())


def shape_of(*values):
    """One shape for all `values`: a mapping by key (`.name` for a field, `[]` for a list's items), or the types."""
    children, types = {}, set()
    for value in values:
        if found := _children(value):
            for key, child in found:
                children.setdefault(key, []).append(child)
        else:
            types.add("Path" if isinstance(value, Path) else "None" if value is None else type(value).__name__)
    if not children:
        return "|".join(sorted(types))
    return {key: shape_of(*each) for key, each in children.items()}


def _children(value):
    if dataclasses.is_dataclass(value):
        return [(f".{field.name}", getattr(value, field.name)) for field in dataclasses.fields(value)]
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list | tuple):
        return [("[]", item) for item in value]
    return []


def differences(expected, found, path=""):
    """What `found` has lost or changed. A key that it has gained is no difference."""
    if not (isinstance(expected, dict) and isinstance(found, dict)):
        has_filled = isinstance(found, dict) and expected == ("list" if "[]" in found else "dict")
        return [] if expected == found or has_filled else [f"{path} was {expected}, and is {found}"]
    lost = [f"{path}/{key} is gone" for key in expected if key not in found]
    kept = [key for key in expected if key in found]
    return lost + [each for key in kept for each in differences(expected[key], found[key], f"{path}/{key}")]
