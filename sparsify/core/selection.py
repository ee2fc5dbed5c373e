"""Which layers are pruned, and why the others are not."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from sparsify.core.errors import InputError, name_some
from sparsify.core.layers import Role

_STAYS_DENSE = {
    "embeddings": "embeddings stay dense unless included",
    "pooler": "the pooler stays dense unless included",
    "head": "the task head stays dense unless included",
}


class Selection:
    """The encoder's Linears, plus those that `include` matches, less those that `exclude` matches."""

    def __init__(self, include: Sequence[str] = (), exclude: Sequence[str] = ()) -> None:
        self.include = [include] if isinstance(include, str) else list(include)
        self.exclude = [exclude] if isinstance(exclude, str) else list(exclude)

    def require_matches(self, names: Iterable[str]) -> None:
        """A pattern that matches nothing is a typo, and would silently change what is pruned."""
        names = list(names)
        for pattern in self.include + self.exclude:
            if not any(_matches(name, pattern) for name in names):
                examples = name_some(names[len(names) // 2 :][:2] + names[-1:])
                raise InputError(
                    f"The pattern {pattern!r} matches no layer.",
                    f"Give a module name, or dotted parts of one, with * as a wildcard. Names here: {examples}.",
                )

    def skip_reason(self, name: str, role: Role, shape: tuple[int, int]) -> str | None:
        for pattern in self.exclude:
            if _matches(name, pattern):
                return f"excluded by {pattern!r}"
        if role != "encoder" and not any(_matches(name, pattern) for pattern in self.include):
            return _STAYS_DENSE[role]
        return shape_problem(None if role == "embeddings" else shape[0], shape[1])


def shape_problem(outputs: int | None, inputs: int) -> str | None:
    """ASP's rule for the shapes that sparse tensor cores take."""
    if inputs % 16:
        return f"input width {inputs} is not a multiple of {4 if inputs % 4 else 16}"
    if outputs and outputs % 8:
        return f"output width {outputs} is not a multiple of 8"
    return None


def _matches(name: str, pattern: str) -> bool:
    # Whole dotted parts only: `layer.1` must not take `layer.10`.
    return fnmatchcase(f".{name}.", f"*.{pattern.strip('.')}.*")
