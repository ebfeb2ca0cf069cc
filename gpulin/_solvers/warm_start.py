"""A dual starting point, from an earlier fit."""

import numpy as np

from gpulin._arrays import Array, Ops
from gpulin._losses import CertifiedLoss
from gpulin._solvers.problem import Problem

# The dual value is concave in the scale, so a coarse grid comes close to its best.
_SCALES = np.array([0.0, 0.1, 0.3, 0.6, 1.0])


def warm_start(problem: Problem, start: np.ndarray, duals: Array | None) -> tuple[Array, Array]:
    """`alpha` from `duals`, or else as the weights imply it, and its own weights.

    It is scaled down if that gives a better dual value, as it does after a rise in C.
    """
    backend, loss, shard = problem.backend, problem.loss, problem.shard
    xp, targets, costs = backend.xp, shard.device_targets, shard.device_costs
    if duals is None:
        duals = xp.empty(shard.targets.shape)
        shard.scores(backend.from_host(start, float), duals)
        backend.apply(_implied_duals, duals, targets, loss, out=[duals])
    gradient, conjugates = xp.empty(start.shape), xp.empty((len(_SCALES), 1, problem.count))
    shard.transposed_product(costs * duals, gradient)
    norms = problem.by_problem(xp.sum(xp.square(gradient * problem.penalised), axis=0)).sum(axis=1)
    for scale, sums in zip(_SCALES.tolist(), conjugates, strict=True):
        backend.apply(_conjugates, duals, scale, targets, costs, loss, sums=sums)
    values = -backend.to_host(conjugates[:, 0]) - 0.5 * np.outer(_SCALES**2, backend.to_host(norms))
    scales = backend.from_host(_SCALES[values.argmax(axis=0)])
    return -scales * loss.signs(targets) * duals, -scales * gradient


def _implied_duals(ops: Ops, scores: Array, targets: Array, loss: CertifiedLoss) -> tuple[Array]:
    # The hinge is smoothed: its derivative says nothing at the margin, where support vectors lie.
    return loss.derivatives(ops, scores, targets, 0.0, 10.0)[:1]


def _conjugates(
    ops: Ops, duals: Array, scale: Array, targets: Array, costs: Array, loss: CertifiedLoss
) -> tuple[Array]:
    return (costs * loss.conjugate(ops, scale * duals, targets),)
