"""The loss of binary logistic regression."""

import math

from gpulin._arrays import Array, Ops
from gpulin._losses.base import CertifiedLoss, ScalarDual, x_log_x


def _logistic_slope(score: float, sign: float) -> float:
    return -sign / (1 + math.exp(min(sign * score, 700.0)))


def _logistic_step(dual: float, margin: float, norm: float) -> float:
    # Newton's step, with the largest curvature on the way so that it never overshoots.
    target = 1 / (1 + math.exp(min(margin, 60.0)))
    steepest = min(max(0.5, min(dual, target)), max(dual, target))
    return dual + (target - dual) / (1 + norm * steepest * (1 - steepest))


def _logistic_gap(dual: float, margin: float) -> float:
    # The Kullback-Leibler divergence, to second order.
    target = 1 / (1 + math.exp(min(margin, 60.0)))
    middle = 0.5 * (dual + target)
    return 0.5 * (dual - target) ** 2 / (middle * (1 - middle) + 1e-300)


def _logistic_earning(dual: float, _sign: float) -> float:
    if not 0 < dual < 1:
        return 0.0
    return -dual * math.log(dual) - (1 - dual) * math.log1p(-dual)


class Logistic(CertifiedLoss):
    """`log(1 + exp(-sign * score))`."""

    scalar_dual = ScalarDual(_logistic_step, _logistic_gap, _logistic_earning)
    typical_curvature = 0.1
    step_curvature = 0.25
    scalar_slope = staticmethod(_logistic_slope)

    def value(self, ops: Ops, scores: Array, signs: Array) -> Array:
        return ops.maximum(-signs * scores, 0) + ops.log1p(ops.exp(-ops.abs(scores)))

    def expand(
        self, ops: Ops, scores: Array, signs: Array, *smoothing: Array
    ) -> tuple[Array, Array]:
        # The bound keeps the odds finite, and their inverse a normal float32.
        odds = ops.exp(ops.maximum(ops.minimum(signs * scores, 60), -60))
        wrong = 1 / (1 + odds)
        return -signs * wrong, odds * wrong * wrong

    def feasible(self, ops: Ops, slopes: Array, signs: Array) -> Array:
        return -signs * ops.minimum(ops.maximum(-signs * slopes, 0), 1)

    def conjugate(self, ops: Ops, slopes: Array, signs: Array) -> Array:
        wrong = -signs * slopes
        return x_log_x(ops, wrong) + x_log_complement(ops, wrong)


def x_log_complement(ops: Ops, x: Array) -> Array:
    """`(1 - x) * log(1 - x)`, accurate for a small `x`."""
    return (1 - x) * ops.log1p(-ops.minimum(x, 1 - 2.0**-53))
