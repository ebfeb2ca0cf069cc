"""All that Newton's method asks of the penalty.

The L1 norm has no curvature to offer, so it is solved as a run of smooth problems, by the augmented
Lagrangian method: its derivative becomes `clip(multipliers + sigma * w, -l1, l1)`, and between
problems the multipliers move to that. A weight whose derivative is not clipped is zero.
"""

import numpy as np

from gpulin._arrays import Array, Ops
from gpulin._penalties import Penalty
from gpulin._solvers.problem import Problem

# Keeps the Hessian regular when more weights are in use than the rows can determine.
_DAMPING = 1e-6
_INTERCEPT_DAMPING = 1e-4


class PenaltyTerm:
    """`|w|**2 / 2`."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._backend = problem, problem.backend
        self.curvature = problem.penalised
        if problem.free_intercept and not problem.loss.smooth:
            # With no row near its kink, the intercept has a slope and no curvature to end it.
            self.curvature = problem.penalised + _INTERCEPT_DAMPING * (1 - problem.penalised)

    def add_gradient(self, weights: Array, gradient: Array, sums: Array) -> None:
        """Add to the loss's gradient, and fill the penalty's rows of Newton's sums."""
        problem, summary = self._problem, self._problem.summary
        # A free intercept has only the loss's curvature, which a strong penalty leaves below 1.
        floor = 1e-6 * float(summary.total_costs.mean()) + 1e-30 if problem.smooth else 1.0
        operands = (
            gradient,
            weights,
            problem.penalised,
            sums[3:4],
            problem.count / summary.outputs,
            floor,
        )
        self._backend.apply(_add_weights, *operands, out=[gradient], sums=sums[:2])

    def set_direction(self, weights: Array, direction: Array, gradient: Array, sums: Array) -> None:
        """Sum the objective's derivative along a line, and the penalty's first and second."""
        operands = (direction, weights, gradient, self._problem.penalised)
        self._backend.apply(_line_terms, *operands, sums=sums)

    def line_derivatives(
        self, weights: Array, direction: Array, lengths: Array, sums: Array
    ) -> None:
        """Renew the last two of those sums, so that they hold near `lengths`."""

    def update_multipliers(self, chosen: Array, sigma: Array) -> None:
        """The augmented Lagrangian's step, for the problems whose flag is 1."""

    def solution(self, weights: Array) -> Array:
        return weights


class SmoothedPenaltyTerm(PenaltyTerm):
    """A penalty with an L1 part."""

    def __init__(self, problem: Problem, weights: Array) -> None:
        super().__init__(problem)
        xp = self._backend.xp
        scales = problem.summary.feature_squares[:, None] * problem.typical_curvature
        # Each feature's `sigma` is in units of the loss's curvature there.
        self._scales = self._backend.from_host(np.where(scales > 1e-30, scales, 1), weights.dtype)
        self._sigma = xp.ones((1, problem.count), dtype=weights.dtype)
        self._multipliers: Array = None
        self._subgradient, self.curvature = (xp.empty_like(weights) for _ in range(2))
        self._sums = xp.empty((4, problem.count))

    @property
    def _smoothing(self) -> tuple[Array, ...]:
        problem = self._problem
        return self._multipliers, self._scales, self._sigma, problem.penalised, problem.penalty

    def add_gradient(self, weights: Array, gradient: Array, sums: Array) -> None:
        xp, penalty = self._backend.xp, self._problem.penalty
        if self._multipliers is None:
            self._multipliers = penalty.clipped(xp, -gradient)
        out = [gradient, self._subgradient, self.curvature]
        self._backend.apply(
            _smoothed, weights, gradient, *self._smoothing, out=out, sums=self._sums
        )
        sums[0], sums[4], norm, gradient_norm = self._sums
        if penalty.l2:
            sums[1] = gradient_norm / penalty.l2
        else:  # the certificate will scale the duals down by this share
            excess = self._problem.by_problem(xp.max(xp.abs(gradient), axis=0)).max(axis=1)
            sums[1] = excess * (norm + xp.clip(excess, 0, 1) * sums[2])

    def line_derivatives(
        self, weights: Array, direction: Array, lengths: Array, sums: Array
    ) -> None:
        self._backend.apply(_on_line, weights, direction, lengths, *self._smoothing, sums=sums)

    def update_multipliers(self, chosen: Array, sigma: Array) -> None:
        self._multipliers = self._backend.xp.where(chosen > 0, self._subgradient, self._multipliers)
        self._sigma = sigma

    def solution(self, weights: Array) -> Array:
        thresholded = self._backend.xp.empty_like(weights)
        self._backend.apply(_thresholded, weights, *self._smoothing, out=[thresholded])
        return thresholded


def _add_weights(
    ops: Ops,
    gradient: Array,
    weights: Array,
    penalised: Array,
    total_curvature: Array,
    share: Array,
    floor: Array,
) -> tuple[Array, ...]:
    covered = penalised * weights
    gradient, curvature = gradient + covered, ops.minimum(share * total_curvature + floor, 1)
    gap = gradient / ops.maximum(penalised, curvature) * gradient
    return gradient, 0.5 * covered * weights, 0.5 * gap


def _line_terms(
    _ops: Ops, direction: Array, weights: Array, gradient: Array, penalised: Array
) -> tuple[Array, ...]:
    covered = penalised * direction
    return gradient * direction, covered * weights, covered * direction


def _derivatives(
    ops: Ops,
    weights: Array,
    multipliers: Array,
    scales: Array,
    sigma: Array,
    penalised: Array,
    penalty: Penalty,
) -> tuple[Array, ...]:
    """The smoothed norm's derivative; the whole penalty's first and second; and where `w` is 0."""
    rate, l1, l2 = scales * sigma, penalty.l1, penalised * penalty.l2
    unclipped = multipliers + rate * weights
    subgradient = penalised * penalty.clipped(ops, unclipped)
    at_zero = ((unclipped if penalty.positive else ops.abs(unclipped)) < l1) & (penalised > 0)
    return subgradient, subgradient + l2 * weights, rate * at_zero + l2, at_zero


def _smoothed(ops: Ops, weights: Array, gradient: Array, *smoothing: Array) -> tuple[Array, ...]:
    _, scales, _, penalised, penalty = smoothing
    subgradient, derivative, curvature, _ = _derivatives(ops, weights, *smoothing)
    gradient, size = gradient + derivative, penalised * ops.abs(weights)
    gap = ops.abs(penalty.l1 * size - subgradient * (size if penalty.positive else weights))
    sums = (penalty.value(ops, size), gap, size, 0.5 * gradient * gradient)
    return gradient, subgradient, curvature + _DAMPING * scales, *sums


def _on_line(
    ops: Ops, weights: Array, direction: Array, lengths: Array, *smoothing: Array
) -> tuple[Array, Array]:
    _, derivative, curvature, _ = _derivatives(ops, weights + lengths * direction, *smoothing)
    second = curvature * direction * direction
    return derivative * direction - lengths * second, second


def _thresholded(ops: Ops, weights: Array, *smoothing: Array) -> tuple[Array]:
    return (ops.where(_derivatives(ops, weights, *smoothing)[3], 0, weights),)
