"""The losses of support vector machines. A margin is `sign * score`."""

from gpulin._arrays import Array, Ops
from gpulin._losses.base import CertifiedLoss, ScalarDual


def _hinge_slope(score: float, sign: float) -> float:
    return -sign if sign * score < 1 else 0.0


def _hinge_step(dual: float, margin: float, norm: float) -> float:
    return min(max(dual + (1 - margin) / (norm + 1e-300), 0.0), 1.0)


def _hinge_gap(dual: float, margin: float) -> float:
    return max(1 - margin, 0.0) - dual * (1 - margin)


def _hinge_earning(dual: float, _sign: float) -> float:
    return dual


def _squared_hinge_step(dual: float, margin: float, norm: float) -> float:
    return max(dual + (1 - margin - 0.5 * dual) / (norm + 0.5), 0.0)


def _squared_hinge_gap(dual: float, margin: float) -> float:
    return (max(1 - margin, 0.0) - 0.5 * dual) ** 2 + dual * max(margin - 1, 0.0)


def _squared_hinge_earning(dual: float, _sign: float) -> float:
    return dual * (1 - 0.25 * dual)


def _squared_hinge_slope(score: float, sign: float) -> float:
    return -2 * sign * max(1 - sign * score, 0.0)


class Hinge(CertifiedLoss):
    """`max(0, 1 - margin)`."""

    smooth = False
    scalar_dual = ScalarDual(_hinge_step, _hinge_gap, _hinge_earning)
    step_curvature = 0.25
    scalar_slope = staticmethod(_hinge_slope)

    def value(self, ops: Ops, scores: Array, signs: Array) -> Array:
        return ops.maximum(1 - signs * scores, 0)

    def slope(self, ops: Ops, scores: Array, signs: Array) -> Array:
        return -signs * (signs * scores < 1)

    def expand(
        self, ops: Ops, scores: Array, signs: Array, *smoothing: Array
    ) -> tuple[Array, Array]:
        anchor_slopes, sharpness = smoothing
        dual = sharpness * (1 - signs * scores) - signs * anchor_slopes
        return -signs * ops.minimum(ops.maximum(dual, 0), 1), sharpness * ((dual > 0) & (dual <= 1))

    def feasible(self, ops: Ops, slopes: Array, signs: Array) -> Array:
        return -signs * ops.minimum(ops.maximum(-signs * slopes, 0), 1)

    def conjugate(self, ops: Ops, slopes: Array, signs: Array) -> Array:
        return signs * slopes


class SquaredHinge(CertifiedLoss):
    """`max(0, 1 - margin) ** 2`."""

    bounded_slope = False
    scalar_dual = ScalarDual(_squared_hinge_step, _squared_hinge_gap, _squared_hinge_earning)
    step_curvature = 2.0
    scalar_slope = staticmethod(_squared_hinge_slope)

    def value(self, ops: Ops, scores: Array, signs: Array) -> Array:
        shortfall = ops.maximum(1 - signs * scores, 0)
        return shortfall * shortfall

    def expand(
        self, ops: Ops, scores: Array, signs: Array, *smoothing: Array
    ) -> tuple[Array, Array]:
        dual = 2 * ops.maximum(1 - signs * scores, 0)
        return -signs * dual, 2 * signs * signs * (dual > 0)

    def feasible(self, ops: Ops, slopes: Array, signs: Array) -> Array:
        return -signs * ops.maximum(-signs * slopes, 0)

    def conjugate(self, ops: Ops, slopes: Array, signs: Array) -> Array:
        return slopes * (signs + 0.25 * slopes)
