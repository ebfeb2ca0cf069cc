"""The losses of support vector regression. Each new `epsilon` is compiled into kernels."""

import numpy as np

from gpulin._arrays import Array, Ops
from gpulin._losses.base import clip
from gpulin._losses.residual import ResidualLoss


class EpsilonInsensitive(ResidualLoss):
    """`max(0, abs(residual) - epsilon)`."""

    smooth = False
    dual_bound = 1.0
    dual_curvature = 0.0
    step_curvature = 0.25

    def __init__(self, epsilon: float = 0.25) -> None:
        self.epsilon = epsilon

    @property
    def tube(self) -> float:
        return self.epsilon

    def residual_value(self, ops: Ops, residuals: Array) -> Array:
        return ops.abs(self._excess(ops, residuals))

    def derivatives(
        self, ops: Ops, scores: Array, targets: Array, *smoothing: Array
    ) -> tuple[Array, Array]:
        if not smoothing:
            return ops.sign(self._excess(ops, scores - targets)), 0.0
        multipliers, sigma = smoothing
        shifted = scores - targets + multipliers / sigma
        duals = sigma * self._excess(ops, shifted)
        is_curved = (ops.abs(shifted) >= self.epsilon) & (ops.abs(duals) <= 1)
        return clip(ops, duals, -1, 1), sigma * is_curved

    def hinges(self, targets: np.ndarray) -> list[tuple[Array, Array]]:
        return [(sign, sign * targets - self.epsilon) for sign in (1.0, -1.0)]


class SquaredEpsilonInsensitive(EpsilonInsensitive):
    """`max(0, abs(residual) - epsilon) ** 2`."""

    smooth = True
    degree = 2
    dual_bound = np.inf
    dual_curvature = 0.5
    step_curvature = typical_curvature = 2.0

    def __init__(self, epsilon: float = 0.25) -> None:
        self.epsilon, self.quadratic = epsilon, not epsilon

    def residual_value(self, ops: Ops, residuals: Array) -> Array:
        return self._excess(ops, residuals) ** 2

    def derivatives(
        self, ops: Ops, scores: Array, targets: Array, *smoothing: Array
    ) -> tuple[Array, Array]:
        residuals = scores - targets
        is_curved = ops.abs(residuals) >= self.epsilon
        return 2 * self._excess(ops, residuals), (0 * residuals + 2) * is_curved
