"""Huber's loss for regression, which outliers pull on no harder than any other large error."""

from gpulin._arrays import Array, Ops
from gpulin._losses.base import clip
from gpulin._losses.residual import ResidualLoss


class Huber(ResidualLoss):
    """`residual ** 2 / 2` up to a size of `epsilon`, and linear beyond that."""

    dual_curvature = 1.0

    def __init__(self, epsilon: float = 1.0) -> None:
        self.epsilon = epsilon

    @property
    def dual_bound(self) -> float:  # type: ignore[override]
        return self.epsilon

    def residual_value(self, ops: Ops, residuals: Array) -> Array:
        slopes = clip(ops, residuals, -self.epsilon, self.epsilon)
        return slopes * (residuals - 0.5 * slopes)

    def derivatives(
        self, ops: Ops, scores: Array, targets: Array, *smoothing: Array
    ) -> tuple[Array, Array]:
        residuals = scores - targets
        is_curved = ops.abs(residuals) <= self.epsilon
        return clip(ops, residuals, -self.epsilon, self.epsilon), (0 * residuals + 1) * is_curved
