"""A dual start for rows that repeat with another target.

Their duals have to grow until they cancel, and coordinate steps get there in about C passes. So
each group of equal rows starts at the optimum of its own loss, which moves no weight.
"""

import numpy as np

from gpulin._arrays import NumpyOps
from gpulin._losses import ResidualLoss
from gpulin._solvers.problem import Problem

# Below this, the passes get there about as soon as a search for equal rows would end.
# Under a hinge they are short, as shrinking drops most rows.
_MIN_DIFFICULTY, _MIN_HINGE_DIFFICULTY = 10, 30
# A smaller distance from a group's mean target is rounding.
_ROUNDING = 1e-9


def duals_of_duplicates(problem: Problem) -> np.ndarray | None:
    """(n, k), or None if there is nothing to gain."""
    shard, loss = problem.shard, problem.loss
    is_known = loss.quadratic or not isinstance(loss, ResidualLoss)
    least = _MIN_DIFFICULTY if loss.smooth else _MIN_HINGE_DIFFICULTY
    if not is_known or problem.difficulty < least:
        return None
    rows, starts, groups = _equal_rows(problem)
    if not len(rows):
        return None
    targets, costs = shard.device_targets[rows], shard.costs[rows]
    totals = np.add.reduceat(costs, starts) + 1e-300
    found = (np.add.reduceat(costs * targets, starts) / totals)[groups] - targets
    found *= (np.abs(found) > _ROUNDING) & (costs > 0)
    if not found.any():
        return None
    if not loss.smooth:  # the lighter side goes to its bound
        peaks = np.maximum.reduceat(np.abs(found), starts)
        found /= (peaks.max(axis=1, keepdims=True) if loss.coupled else peaks)[groups] + 1e-300
    else:  # a softmax's are its probabilities, less the truth
        found *= 0.5 if loss.coupled else -loss.derivative(NumpyOps, np.zeros(1), np.ones(1))
    duals = np.zeros(shard.targets.shape)
    duals[rows] = loss.feasible(NumpyOps, found, targets)
    return duals


def _equal_rows(problem: Problem) -> tuple[np.ndarray, ...]:
    """Those that repeat, group by group; where each group starts; and each one's group.

    Rows count as equal if a random projection is. A false match only makes a worse start.
    """
    matrix = problem.shard.matrix
    keys = np.empty((matrix.shape[0], 1))
    matrix.product(np.random.default_rng(0).random((matrix.shape[1], 1)), keys)
    order = keys[:, 0].argsort()
    repeats = np.diff(keys[order, 0], prepend=np.nan) == 0
    kept = repeats | np.append(repeats[1:], False)
    is_first = ~repeats[kept]
    return order[kept], np.flatnonzero(is_first), np.cumsum(is_first) - 1
