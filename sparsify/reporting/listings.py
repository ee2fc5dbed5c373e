"""What a log's lists say of each layer.

The compiler prints a pair of lists for each compilation of a subgraph, and keeps one. The engine's tactics tell which.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from sparsify.reporting.evidence import (
    RTX_STUB_TACTIC,
    Compilation,
    EngineLayer,
    Evidence,
    SparsityLists,
    fused_names,
    source_name,
)
from sparsify.reporting.verdicts import Listing

_NOTHING = Compilation((), ())


def listed_as(layer: EngineLayer) -> list[str]:
    """Not the parts of a fused name, which it can share with a reformat or with another user of its weight."""
    return [source_name(layer.name), *(layer.nodes if layer.is_product and layer.is_compiled else [])]


class Listings:
    def __init__(self, evidence: Evidence) -> None:
        plan, compiler = evidence.plan or SparsityLists(), evidence.compiler
        by_name = [_of_lists(plan, by_compiler=False), _of_compiler(compiler, evidence.layers) if compiler else {}]
        self.names = [name for each in by_name for name, listing in each.items() if listing.eligible is not False]
        self._by_node: dict[str, Listing] = {}
        for name, listing in (item for each in by_name for item in each.items()):
            for node in fused_names(name):
                self._by_node[node] = max(self._by_node.get(node, listing), listing, key=_strength)
        present = [plan, compiler] if compiler else [plan]
        self._unlisted = Listing()
        if plan.complete and not any(chosen for lists in present for _, chosen in lists.unnamed):
            knows_eligible = plan.knows_eligible and not any(lists.unnamed for lists in present)
            self._unlisted = Listing(False if knows_eligible else None, False)

    def about(self, nodes: Iterable[str]) -> Listing:
        found = [self._by_node[node] for node in nodes if node in self._by_node]
        return max(found, key=_strength, default=self._unlisted)


def _strength(listing: Listing) -> tuple[bool, bool, bool]:
    return bool(listing.chosen), bool(listing.eligible), listing.eligible is None


def _of_lists(lists: SparsityLists, by_compiler: bool) -> dict[str, Listing]:
    eligible = dict.fromkeys(lists.eligible, Listing(True, False if lists.complete else None, by_compiler))
    return eligible | dict.fromkeys(lists.chosen, Listing(True, True, by_compiler))


def _of_compiler(lists: SparsityLists, layers: list[EngineLayer]) -> dict[str, Listing]:
    listings = _of_lists(lists, by_compiler=True)
    if not lists.complete:
        return listings
    with_tactics = [layer for layer in layers if layer.is_product and layer.tactic not in (None, RTX_STUB_TACTIC)]
    by_node = {node: layer for layer in with_tactics for node in listed_as(layer)}
    homes = {name: by_node[node] for name in listings for node in fused_names(name) if node in by_node}
    # The others are of another optimisation profile.
    compilations = [each for each in lists.compilations if listings.keys() >= {*each.eligible, *each.chosen}]
    has_empty = _NOTHING in compilations
    for rivals in _by_subgraph(compilations):
        listings |= _of_subgraph(rivals, homes, has_empty)
    return listings


def _of_subgraph(rivals: list[Compilation], homes: dict[str, EngineLayer], has_empty: bool) -> dict[str, Listing]:
    """An empty compilation does not say which subgraph it is of, so it is taken only where no other fits."""
    names = dict.fromkeys(name for each in rivals for name in (*each.eligible, *each.chosen))
    sparse = {homes[name].name for name in names if name in homes and homes[name].is_sparse}

    def misfit(compilation: Compilation) -> tuple[int, bool, int]:
        chosen = {homes[name].name for name in compilation.chosen if name in homes}
        wrong = len(chosen) + len(sparse) - 2 * len(chosen & sparse)
        # Where the tactics fit several: the one that fused a GEMM's epilogue in did not list it.
        fused = sum(name in homes and homes[name].has_epilogue for name in compilation.eligible)
        return wrong, compilation == _NOTHING, fused

    misfits = {each: misfit(each) for each in ([*rivals, _NOTHING] if has_empty else rivals)}
    least = min(misfits.values())
    kept = [each for each, its in misfits.items() if its == least]
    chosen = {name for each in kept for name in each.chosen}
    votes: dict[str, set[int]] = defaultdict(set)
    for number, compilation in enumerate(kept):
        for node in (node for name in compilation.eligible for node in fused_names(name)):
            votes[node].add(number)

    def listing(name: str) -> Listing:
        if name in chosen:
            return Listing(True, True, True)
        count = max(len(votes[node]) for node in fused_names(name))
        is_settled = not least[0] and count in (0, len(kept))
        return Listing(bool(count) if is_settled else None, False, True)

    return {name: listing(name) for name in names}


def _by_subgraph(compilations: list[Compilation]) -> Iterator[list[Compilation]]:
    """Compilations that share a node are of one subgraph."""
    nodes = [[node for name in (*x.eligible, *x.chosen) for node in fused_names(name)] for x in compilations]
    holders = defaultdict(list)
    for number, its in enumerate(nodes):
        for node in its:
            holders[node].append(number)
    seen: set[int] = set()
    for start in range(len(compilations)):
        group, waiting = [], [start]
        while waiting:
            if (number := waiting.pop()) not in seen and nodes[number]:
                seen.add(number)
                group.append(compilations[number])
                waiting += [other for node in nodes[number] for other in holders.pop(node, ())]
        if group:
            yield group
