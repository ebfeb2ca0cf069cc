"""The losses of support vector regression.

Their three dual functions are those of `margin.py`, with the residual in the margin's place and an
`alpha` of either sign. Kernels have `epsilon` built in, so each new value is compiled.
"""

import functools

import numpy as np

from gpulin._arrays import Array, Ops, scalar_function
from gpulin._losses.base import clip
from gpulin._losses.residual import ResidualLoss


class EpsilonInsensitive(ResidualLoss):
    """`max(0, abs(residual) - epsilon)`."""

    smooth = False
    dual_bound = 1.0
    dual_curvature: float = 0.0
    step_curvature = 0.25

    def __init__(self, epsilon: float = 0.25) -> None:
        self.epsilon = epsilon

    def _excess(self, ops: Ops, residuals: Array) -> Array:
        return residuals - clip(ops, residuals, -self.epsilon, self.epsilon)

    def residual_value(self, ops: Ops, residuals: Array) -> Array:
        return ops.abs(self._excess(ops, residuals))

    def value(self, ops: Ops, scores: Array, targets: Array) -> Array:
        return self.residual_value(ops, scores - targets)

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

    def feasible(self, ops: Ops, duals: Array, targets: Array) -> Array:
        return clip(ops, duals, -1, 1)

    def conjugate(self, ops: Ops, duals: Array, targets: Array) -> Array:
        return duals * targets - self.dual_value(ops, duals)

    def dual_value(self, ops: Ops, alpha: Array) -> Array:
        return -self.epsilon * ops.abs(alpha) - 0.5 * self.dual_curvature * alpha * alpha

    def dual_step(self, ops: Ops, alpha: Array, residuals: Array, norms: Array) -> Array:
        pull = self._excess(ops, norms * alpha - residuals)
        return self.feasible(ops, pull / (norms + (self.dual_curvature or 1e-37)), None)

    def dual_gap(self, ops: Ops, alpha: Array, residuals: Array) -> Array:
        return self.residual_value(ops, residuals) - self.dual_value(ops, alpha) + alpha * residuals

    def hinges(self, targets: np.ndarray) -> list[tuple[Array, Array]]:
        return [(sign, sign * targets - self.epsilon) for sign in (1.0, -1.0)]

    @functools.cache  # noqa: B019
    def compiled_dual(self) -> tuple[int, ...]:
        formulas = ((self.dual_step, 3), (self.dual_gap, 2), (self.dual_value, 1))
        return tuple(scalar_function(*formula).address for formula in formulas)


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

    def feasible(self, ops: Ops, duals: Array, targets: Array) -> Array:
        return duals
