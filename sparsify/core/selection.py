"""Which layers are pruned, and why the others are not."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from sparsify.core.errors import InputError, name_some
from sparsify.core.layers import Role
from sparsify.core.options import Options, option, text, texts

WHAT_IS_PRUNABLE = "A layer needs inputs in multiples of 16 and outputs in multiples of 8, and must not be excluded."
_STAYS_DENSE = {
    "embeddings": "embeddings stay dense unless included",
    "pooler": "the pooler stays dense unless included",
    "head": "the task head stays dense unless included",
}


@dataclass(frozen=True, kw_only=True)
class LayerOptions(Options):
    include: tuple[str, ...] = option((), "Also take these layers. Repeatable.", "PATTERN", read=texts)
    exclude: tuple[str, ...] = option((), "Leave these layers dense. Repeatable.", "PATTERN", read=texts)
    only_sparse_in: str | None = option(
        None, "Only the layers that got a sparse tactic in this saved report.", "REPORT.json", read=text, is_path=True
    )


class Selection:
    """The encoder's Linears, plus those that `include` matches, less those that `exclude` matches.

    With `verdicts`, those of the report `only_sparse_in`, only the layers that it found sparse.
    """

    def __init__(self, options: LayerOptions, verdicts: Mapping[str, str] | None = None) -> None:
        self.include, self.exclude, self.verdicts = options.include, options.exclude, verdicts
        self._by_tail: dict[str, str] = {}
        # A model with a head has one more leading part in its names, such as `bert.`.
        for name, verdict in (verdicts or {}).items():
            self._by_tail.setdefault(name.partition(".")[2], verdict)

    def require_matches(self, names: Iterable[str]) -> None:
        """A pattern that matches nothing is a typo, and would silently change what is pruned."""
        names = list(names)
        self._require_reported(names)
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
        if self.verdicts is not None:
            if (verdict := self._verdict(name)) != "sparse":
                return f"the report has it as {verdict}" if verdict else "not in the report"
        elif role != "encoder" and not any(_matches(name, pattern) for pattern in self.include):
            return _STAYS_DENSE[role]
        return shape_problem(None if role == "embeddings" else shape[0], shape[1])

    def _verdict(self, name: str) -> str | None:
        verdicts = self.verdicts or {}
        return verdicts.get(name) or self._by_tail.get(name) or verdicts.get(name.partition(".")[2])

    def _require_reported(self, names: list[str]) -> None:
        known = {*names, *(name.partition(".")[2] for name in names)}
        sparse = (name for name, verdict in (self.verdicts or {}).items() if verdict == "sparse")
        if strangers := [name for name in sparse if name not in known and name.partition(".")[2] not in names]:
            raise InputError(
                f"The report has sparse layers that this model lacks: {name_some(strangers)}.",
                "Give a report on this model, made from a build folder or with --onnx, so that it has module names.",
            )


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
