"""Losses of the residual, `score - target`, where a target may be any number.

Their three dual functions are those of `margin.py`, with the residual in the margin's place and an
`alpha` of either sign.
"""

import functools
import math
from abc import abstractmethod

import numpy as np

from gpulin._arrays import Array, Ops, namespace, scalar_function
from gpulin._losses.base import CertifiedLoss, clip


class ResidualLoss(CertifiedLoss):
    dual_curvature: float

    @property
    def tube(self) -> float:
        """Residuals up to this size cost nothing."""
        return 0.0

    @abstractmethod
    def residual_value(self, ops: Ops, residuals: Array) -> Array:
        """The loss."""

    def _excess(self, ops: Ops, residuals: Array) -> Array:
        return residuals - clip(ops, residuals, -self.tube, self.tube)

    def value(self, ops: Ops, scores: Array, targets: Array) -> Array:
        return self.residual_value(ops, scores - targets)

    def feasible(self, ops: Ops, duals: Array, targets: Array) -> Array:
        bound = self.dual_bound
        return duals if math.isinf(bound) else clip(ops, duals, -bound, bound)

    def conjugate(self, ops: Ops, duals: Array, targets: Array) -> Array:
        return duals * targets - self.dual_value(ops, duals)

    def dual_value(self, ops: Ops, alpha: Array) -> Array:
        return -self.tube * ops.abs(alpha) - 0.5 * self.dual_curvature * alpha * alpha

    def dual_step(self, ops: Ops, alpha: Array, residuals: Array, norms: Array) -> Array:
        pull = self._excess(ops, norms * alpha - residuals)
        return self.feasible(ops, pull / (norms + (self.dual_curvature or 1e-37)), None)

    def dual_gap(self, ops: Ops, alpha: Array, residuals: Array) -> Array:
        return self.residual_value(ops, residuals) - self.dual_value(ops, alpha) + alpha * residuals

    @functools.cache  # noqa: B019
    def compiled_dual(self) -> tuple[int, ...]:
        formulas = ((self.dual_step, 3), (self.dual_gap, 2), (self.dual_value, 1))
        return tuple(scalar_function(*formula).address for formula in formulas)

    def signs(self, targets: Array) -> Array:
        return namespace(targets).ones(targets.shape, np.int8)

    def constant_score(self, targets: np.ndarray, rows: int) -> np.ndarray:
        return targets
