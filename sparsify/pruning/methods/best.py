"""`best`: fit each layer, fed by the already pruned ones, to what the dense model computes there.

Two streams of tokens run side by side, one through the dense weights and one through the pruned. A layer thus
corrects the errors made before it, the residual's included, and its bias, if it has one, takes the mean error.
"""

from collections.abc import Sequence

import torch

from sparsify.pruning.admm import Solver
from sparsify.pruning.calibration.calibration import Calibration
from sparsify.pruning.calibration.importance import Importance, output_importance
from sparsify.pruning.calibration.replay import Replay
from sparsify.pruning.calibration.statistics import Fit, FitMoments, is_singular, require_finite
from sparsify.pruning.calibration.structure import Block, Group
from sparsify.pruning.methods import Method
from sparsify.pruning.network import Linears

Targets = Sequence[torch.Tensor]  # of one group: its rows for each batch


def prune_best(calibration: Calibration, chosen: Linears) -> list[str]:
    dense, sparse, singular = calibration.replays(), calibration.replays(), []
    first = calibration.blocks[0]
    row_counts = [len(each.batch.rows(each.reach(first, first.groups[0]).input)) for each in dense]
    with output_importance(calibration, chosen) as importance:
        for block in calibration.each_block():
            groups = [group for group in block.groups if group.among(chosen)]
            # The dense stream passes first, so the block's weights need no copy.
            targets = _dense_targets(dense, block, groups, row_counts)
            for group in groups:
                singular += _refit(group, chosen, _moments(sparse, block, group, targets.pop(0)), importance)
            if block is not calibration.blocks[-1]:
                for replay in sparse:
                    replay.advance(block)
    return singular


def _dense_targets(dense: list[Replay], block: Block, groups: list[Group], row_counts: list[int]) -> list[Targets]:
    """A group's residual sum. Without one, its input: the dense outputs are linear in it, so it serves them all."""
    targets: list[Targets] = []
    for group in groups:
        linear = group.linears[group.first]
        width = linear.out_features if group.has_residual else linear.in_features
        # In one piece. A tensor for each batch left holes in the heap that added a seventh to the peak memory.
        targets.append(linear.weight.new_empty(sum(row_counts), width).split(row_counts))
    for at, replay in enumerate(dense):
        calls = replay.advance(block)
        for group, wanted in zip(groups, targets, strict=True):
            call = calls[group.first]
            wanted[at].copy_(replay.batch.rows(call.input if call.residual is None else call.output + call.residual))
    return targets


def _moments(sparse: list[Replay], block: Block, group: Group, targets: Targets) -> Fit:
    moments = FitMoments()
    for replay, wanted in zip(sparse, targets, strict=True):
        call = replay.reach(block, group)
        if call.residual is not None:
            wanted -= replay.batch.rows(call.residual)
        moments.add(replay.batch.rows(call.input), wanted)
    return moments.result()


def _refit(group: Group, chosen: Linears, moments: Fit, importance: Importance) -> list[str]:
    linears = group.among(chosen)
    require_finite(moments.xx, next(iter(linears)))
    solvers: dict[bool, Solver] = {}
    for name, linear in linears.items():
        fit = moments if group.has_residual else moments.through(linear)
        has_bias = linear.bias is not None
        if not has_bias:
            fit = fit.uncentred()
        if has_bias not in solvers:
            solvers[has_bias] = Solver(fit.xx)
        linear.weight.copy_(solvers[has_bias].solve(linear.weight, fit.yx, importance(name)))
        if has_bias:
            linear.bias.copy_(fit.mean_y - linear.weight @ fit.mean_x)
    return list(linears) if is_singular(moments.xx) else []


METHOD = Method(
    prune_calibrated=prune_best,
    recovery_rate=1.5e-5,
    calibration_tokens=57_344,  # it does about twice the work on each token
    learns_by_heart=True,
)
