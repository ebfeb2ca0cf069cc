"""The metric in which the rows of a large batch are nearly orthogonal.

As in `dual_cd/metric.py`, the primal gains a proximal term whose centre follows the weights. Here
it also damps the direction of the mean row, which all rows share and along which their steps would
add up. The inverse of the penalty's Hessian plus that term is `diag(diagonal) - outer(mean, mean)`.
"""

import numpy as np

from gpulin._arrays import Array, Ops
from gpulin._solvers.problem import Problem

# The curvature down to which a direction is damped at first. With much less the centre lags behind
# the optimum, and with much more a batch's rows get in each other's way. Long rows or a large C
# leave fewer rows with any curvature, so the limit grows with a power of that difficulty.
_CURVATURE_LIMIT, _POWER = 10.0, 0.45
# Each level of relaxation raises that limit by this factor. In the end nothing is damped.
_RELAXATION = 3.0
# The mean row's term damps what rows share, so a feature's own need only cover its variance. It
# covers this much at least, or the two terms would cancel beyond what float32 can tell.
_MIN_CENTRED_SHARE = 0.1


class Metric:
    def __init__(self, problem: Problem) -> None:
        self._problem, shard, backend = problem, problem.shard, problem.backend
        self._dtype, costs = problem.summary.dtype, shard.device_costs.mean(axis=1, keepdims=True)
        self._mean_row = backend.xp.empty((problem.summary.features + 1, 1), dtype=self._dtype)
        shard.transposed_product(
            backend.from_host(costs / costs.sum(), self._dtype), self._mean_row
        )
        squares, means = problem.summary.feature_squares, backend.to_host(self._mean_row)[:, 0]
        centred = squares - problem.summary.rows * np.square(means, dtype=float)
        self._squares = np.maximum(centred, _MIN_CENTRED_SHARE * squares)
        limit = _CURVATURE_LIMIT * max(problem.difficulty, 1) ** _POWER
        self._limit = limit / _RELAXATION / float(problem.typical_curvature.mean())
        self.relax()

    def relax(self) -> None:
        """Set `diagonal` and `mean`, (d + 1, 1), and the rows' squared norms, (n, 1)."""
        problem, shard, backend = self._problem, self._problem.shard, self._problem.backend
        self._limit *= _RELAXATION
        weights = self._squares / self._limit
        # A free intercept has no penalty to stand in for its proximal term.
        floors = np.append(np.ones(len(weights) - 1), not problem.free_intercept)
        self.diagonal = backend.from_host(1 / np.maximum(weights, floors)[:, None], self._dtype)
        scaled = self.diagonal * self._mean_row
        length = float(backend.xp.sum(scaled * self._mean_row, dtype=np.float64)) + 1e-30
        kept = min(self._limit / (problem.summary.rows * length), 1.0)
        self.mean = scaled * ((1 - kept) / length) ** 0.5

        self.row_norms = shard.matrix.row_squares(self.diagonal[:-1])
        along = backend.xp.empty_like(self.row_norms)
        shard.scores(self.mean, along)
        operands = (self.row_norms, along, self.diagonal[-1:], shard.bias**2, kept)
        backend.apply(_row_norms, *operands, out=[self.row_norms])


def _row_norms(
    ops: Ops, squares: Array, along: Array, last: Array, bias_squared: Array, kept: Array
) -> tuple[Array]:
    whole = squares + last * bias_squared
    return (ops.maximum(whole - along * along, kept * whole),)  # only rounding could go below it
