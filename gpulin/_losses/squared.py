"""The loss of ridge regression."""

from gpulin._arrays import Array, Ops
from gpulin._losses.residual import ResidualLoss


class SquaredError(ResidualLoss):
    """`(score - target) ** 2 / 2`. Targets may be any numbers."""

    degree = 2
    quadratic = True
    dual_curvature = 1.0

    def residual_value(self, ops: Ops, residuals: Array) -> Array:
        return 0.5 * residuals * residuals

    def derivatives(
        self, ops: Ops, scores: Array, targets: Array, *smoothing: Array
    ) -> tuple[Array, Array]:
        return scores - targets, 0 * targets + 1
