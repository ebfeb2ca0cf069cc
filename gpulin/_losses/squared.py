"""The loss of ridge regression."""

from gpulin._arrays import Array, Ops
from gpulin._losses.base import CertifiedLoss


class SquaredError(CertifiedLoss):
    """`(score - target) ** 2 / 2`. Its signs are the targets, and may be any numbers."""

    quadratic = True

    def value(self, ops: Ops, scores: Array, signs: Array) -> Array:
        error = scores - signs
        return 0.5 * error * error

    def expand(
        self, ops: Ops, scores: Array, signs: Array, *smoothing: Array
    ) -> tuple[Array, Array]:
        return scores - signs, 0 * signs + 1

    def feasible(self, ops: Ops, slopes: Array, signs: Array) -> Array:
        return slopes

    def conjugate(self, ops: Ops, slopes: Array, signs: Array) -> Array:
        return slopes * (signs + 0.5 * slopes)
