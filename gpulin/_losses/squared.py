"""The loss of ridge regression."""

from gpulin._arrays import Array, Ops
from gpulin._losses.residual import ResidualLoss


class SquaredError(ResidualLoss):
    """`(score - target) ** 2 / 2`. Targets may be any numbers."""

    degree = 2
    quadratic = True

    def value(self, ops: Ops, scores: Array, targets: Array) -> Array:
        error = scores - targets
        return 0.5 * error * error

    def derivatives(
        self, ops: Ops, scores: Array, targets: Array, *smoothing: Array
    ) -> tuple[Array, Array]:
        return scores - targets, 0 * targets + 1

    def feasible(self, ops: Ops, duals: Array, targets: Array) -> Array:
        return duals

    def conjugate(self, ops: Ops, duals: Array, targets: Array) -> Array:
        return duals * (targets + 0.5 * duals)
