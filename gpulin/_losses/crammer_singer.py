"""The multiclass hinge of Crammer and Singer (JMLR 2001)."""

import numpy as np

from gpulin._arrays import Array, Ops
from gpulin._losses import crammer_singer_dual
from gpulin._losses.simplex import SimplexLoss

# Each about halves the classes in question. This many are exact for a thousand, or very nearly.
_PROJECTION_STEPS = 7


class CrammerSinger(SimplexLoss):
    """The largest hinge, `max(0, 1 - scores[label] + scores[other])`, over the other classes."""

    smooth = False
    dual_curvature = 0.0
    _dual = crammer_singer_dual

    def value(self, ops: Ops, scores: Array, targets: Array) -> Array:
        right = ops.maximum(targets, 0)
        return right * (ops.row_max(scores + (1 - right)) - scores)

    def derivatives(
        self, ops: Ops, scores: Array, targets: Array, *smoothing: Array
    ) -> tuple[Array, Array]:
        right, ones = ops.maximum(targets, 0), ops.abs(targets)
        raised = scores + (1 - right)
        raised = raised - ops.row_max(raised)
        if smoothing:
            multipliers, sigma = smoothing
            shares = _near_the_simplex(ops, multipliers + right + sigma * raised, ones)
        else:
            shares, sigma = ones * (raised >= 0), 0.0
        wrong = shares * (1 - right) / ops.row_sum(shares)
        return wrong - ops.row_sum(wrong) * right, sigma * ops.sign(shares)

    def hessian_diagonal(self, ops: Ops, weighted_curvature: Array, costs: Array) -> Array:
        totals = ops.maximum(ops.row_sum(weighted_curvature), 1e-37)
        return weighted_curvature * ops.abs(1 - weighted_curvature / totals)

    def conjugate(self, ops: Ops, duals: Array, targets: Array) -> Array:
        return -ops.maximum(duals, 0)

    def hinges(self, targets: np.ndarray) -> list[tuple[Array, Array]]:
        return [(-1.0, 1.0 * (targets < 0))]


def _near_the_simplex(ops: Ops, values: Array, ones: Array) -> Array:
    """The projection of each row, by Michelot's method. A formula's steps are fixed in advance."""
    values, level = values - ops.row_max(values), -1.0
    for _ in range(_PROJECTION_STEPS):
        inside = ones * (values > level)
        level = (ops.row_sum(values * inside) - 1) / ops.row_sum(inside)
    return ops.maximum(values - level, 0)
