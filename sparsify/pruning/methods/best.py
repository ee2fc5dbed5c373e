"""`best`: fit each layer, fed by the already pruned ones, to what the dense model computes there.

Two streams of tokens run side by side, one through the dense weights and one through the pruned. A layer thus
corrects the errors made before it, the residual's included, and its bias, if it has one, takes the mean error.
"""

from collections import deque

import torch

from sparsify.pruning.admm import Solver
from sparsify.pruning.calibration.calibration import Calibration
from sparsify.pruning.calibration.importance import Importance, output_importance
from sparsify.pruning.calibration.replay import Replay
from sparsify.pruning.calibration.statistics import Fit, FitMoments, is_singular, require_finite
from sparsify.pruning.calibration.structure import Block, Group
from sparsify.pruning.methods import Method
from sparsify.pruning.network import Linears

Targets = deque[torch.Tensor]  # one for each batch. Each is let go as it is used


def prune_best(calibration: Calibration, chosen: Linears) -> list[str]:
    dense, sparse, singular = calibration.replays(), calibration.replays(), []
    with output_importance(calibration, chosen) as importance:
        for block in calibration.each_block():
            groups = [group for group in block.groups if group.among(chosen)]
            # The dense stream passes first, so the block's weights need no copy.
            for group, targets in zip(groups, _dense_targets(dense, block, groups), strict=True):
                singular += _refit(group, chosen, _moments(sparse, block, group, targets), importance)
            if block is not calibration.blocks[-1]:
                for replay in sparse:
                    replay.advance(block)
    return singular


def _dense_targets(dense: list[Replay], block: Block, groups: list[Group]) -> list[Targets]:
    """A group's residual sum. Without one, its input: the dense outputs are linear in it, so it serves them all."""
    targets: list[Targets] = [deque() for _ in groups]
    for replay in dense:
        calls = replay.advance(block)
        for group, wanted in zip(groups, targets, strict=True):
            call = calls[group.first]
            wanted.append(call.input if call.residual is None else call.output + call.residual)
    return targets


def _moments(sparse: list[Replay], block: Block, group: Group, targets: Targets) -> Fit:
    moments = FitMoments()
    for replay in sparse:
        call, wanted = replay.reach(block, group), targets.popleft()
        if call.residual is not None:
            wanted = wanted - call.residual
        moments.add(replay.batch.rows(call.input), replay.batch.rows(wanted))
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
