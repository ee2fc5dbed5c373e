"""Packs many small graphs into one sparse matrix, so that one product serves them all."""

from collections.abc import Iterable

import torch

from sparsify.core.errors import InputError, require_choice
from sparsify.ops.dispatch import TYPE_CODES, csr_tensor, takes_sparse_tensors


@takes_sparse_tensors
@torch.no_grad()
def batch_graphs(graphs: Iterable[torch.Tensor], normalize: str = "symmetric", self_loops: bool = True) -> torch.Tensor:
    """Pack adjacency matrices into one, so that one `spmm` serves them all.

    Args:
        graphs: Square tensors, dense or sparse, on one device.
        normalize: symmetric gives D^-1/2 A D^-1/2, row gives D^-1 A, and none gives A.
        self_loops: Take A + I as A.

    Returns:
        The block-diagonal CSR matrix of the graphs, in their order.

    Example:
        >>> adjacency = sparsify.ops.batch_graphs([torch.ones(3, 3), torch.eye(5)])
        >>> hidden = sparsify.ops.spmm(adjacency, torch.randn(8, 16))
    """
    require_choice("normalize", normalize, ("symmetric", "row", "none"))
    graphs = list(graphs)
    _require_square(graphs)
    sizes = torch.tensor([graph.shape[0] for graph in graphs], device=graphs[0].device)
    rows, columns, weights = _edges(graphs, sizes)
    if not weights.isfinite().all() or (normalize != "none" and (weights < 0).any()):
        raise InputError("A graph has a negative or non-finite weight.", 'Negative ones need normalize="none".')
    nodes = int(sizes.sum())
    every = torch.arange(nodes + 1, device=sizes.device)
    if self_loops:
        rows, columns = torch.cat([rows, every[:-1]]), torch.cat([columns, every[:-1]])
        weights = torch.cat([weights, weights.new_ones(nodes)])
    merged = torch.sparse_coo_tensor(torch.stack([rows, columns]), weights, (nodes, nodes), check_invariants=False)
    merged = merged.coalesce()
    (rows, columns), weights = merged.indices(), merged.values()
    if normalize != "none":
        degrees = weights.new_zeros(nodes).index_add_(0, rows, weights)
        inverse = torch.where(degrees > 0, 1 / degrees, 0)
        weights = weights * (inverse[rows] if normalize == "row" else inverse[rows].sqrt() * inverse[columns].sqrt())
    dtype = graphs[0].dtype if graphs[0].dtype in TYPE_CODES else torch.float32
    return csr_tensor(torch.searchsorted(rows, every), columns.clone(), weights.to(dtype), (nodes, nodes))


def _require_square(graphs: list[torch.Tensor]) -> None:
    if not graphs:
        raise InputError("batch_graphs got no graphs.", "Give a list of adjacency matrices.")
    for index, graph in enumerate(graphs):
        if not isinstance(graph, torch.Tensor) or graph.ndim != 2 or graph.shape[0] != graph.shape[1]:
            raise InputError(f"Graph {index} is not a square tensor.", "Give each graph as its adjacency matrix.")
        if graph.device != graphs[0].device:
            raise InputError(f"Graph {index} is on {graph.device}, and the first is not.", "Put all on one device.")


def _edges(graphs: list[torch.Tensor], sizes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Rows, columns and fp32 weights."""
    first_nodes = sizes.cumsum(0) - sizes
    if any(graph.layout != torch.strided for graph in graphs):
        parts = [graph.to_sparse_coo().coalesce() for graph in graphs]
        counts = torch.tensor([len(part.values()) for part in parts], device=sizes.device)
        rows, columns = torch.cat([part.indices() for part in parts], 1) + first_nodes.repeat_interleave(counts)
        return rows, columns, torch.cat([part.values() for part in parts]).float()
    # One search over all the graphs: on a GPU, one for each would wait for the device each time.
    flat, ends = torch.cat([graph.reshape(-1) for graph in graphs]), sizes.square().cumsum(0)
    places = flat.nonzero()[:, 0]
    owners = torch.searchsorted(ends, places, right=True)
    size, within = sizes[owners], places - (ends - sizes.square())[owners]
    return first_nodes[owners] + within // size, first_nodes[owners] + within % size, flat[places].float()
