"""The duality gap, in float64, from the matrix itself and nothing that a solver has cached.

For any feasible duals `u`, the dual value

    D = -penalty.conjugate(X.T @ (costs * u)) - sum(costs * loss.conjugate(u))

is at most the optimum, provided that `costs * u` sums to zero in each output when the intercept is
free. A solver's duals are first clipped and scaled down until all that holds.
"""

from typing import NamedTuple

import numpy as np

from gpulin._arrays import Array, Ops
from gpulin._losses import CertifiedLoss
from gpulin._penalties import Penalty
from gpulin._solvers.objective import half_squares
from gpulin._solvers.problem import Problem
from gpulin._solvers.rows import Rows
from gpulin._solvers.shard import Shard


class Certificate(NamedTuple):
    objectives: np.ndarray
    gaps: np.ndarray
    """`(P - D) / P` for each problem; infinite where a value is not finite."""
    gradient: Array
    """`X.T @ (costs * u)`, (d + 1, k), in float64, if the penalty has an L2 part."""


class DualPoint:
    """A shard's part in a certificate."""

    def __init__(self, shard: Shard, loss: CertifiedLoss, duals: Array) -> None:
        self._shard, self._loss, self.backend = shard, loss, shard.backend
        self._duals = feasible_copy(shard, loss, duals)

    def imbalance(self, out: Array) -> None:
        shard = self._shard
        self._loss.imbalance(
            self.backend, self._duals, shard.device_targets, shard.device_costs, out
        )

    def balance(self, scales: Array) -> None:
        self._loss.balance(self.backend, self._duals, self._shard.device_targets, scales)

    def gradient(self, out: Array) -> None:
        self._shard.transposed_product(self._shard.device_costs * self._duals, out)

    def divide(self, divisors: Array) -> None:
        self._duals /= divisors

    def loss_and_conjugate(self, weights: Array, sums: Array) -> None:
        shard, self.scores = self._shard, self.backend.xp.empty_like(self._duals)
        shard.scores(weights, self.scores)
        operands = (self.scores, self._duals, shard.device_targets, shard.device_costs, self._loss)
        self.backend.apply(_loss_and_conjugate, *operands, sums=sums)


def certify(problem: Problem, weights: Array, duals: Rows[DualPoint]) -> Certificate:
    backend, penalty, xp = problem.backend, problem.penalty, problem.backend.xp
    if problem.free_intercept:
        imbalance = xp.empty(problem.loss.imbalance_shape(weights.shape[1]))
        duals.run(DualPoint.imbalance, out=[imbalance])
        duals.run(DualPoint.balance, problem.loss.balancing_scales(backend, imbalance))
        del imbalance  # it may be classes x classes
    # One weight-sized array holds the weights in float64, and then the gradient.
    gradient, sums = xp.empty(weights.shape), xp.empty((4, problem.count))
    if not penalty.l2:
        duals.run(DualPoint.gradient, out=[gradient])
        peaks = problem.by_problem(xp.max(penalty.pull(xp, gradient) * problem.penalised, axis=0))
        duals.run(DualPoint.divide, xp.clip(peaks.max(axis=1) / penalty.l1, 1, None))
    gradient[...] = weights
    duals.run(DualPoint.loss_and_conjugate, gradient, out=[sums[:2]])
    if penalty.smooth and not backend.fuses_formulas:  # temporary arrays would take far longer
        sums[2] = half_squares(problem, gradient)
        duals.run(DualPoint.gradient, out=[gradient])
        sums[3] = half_squares(problem, gradient)
    else:
        if penalty.l2:  # or else its conjugate is zero
            duals.run(DualPoint.gradient, out=[gradient])
        operands = (gradient, weights, problem.penalised, penalty)
        backend.apply(_penalty_and_conjugate, *operands, sums=sums[2:])

    losses, conjugates, penalties, dual_penalties = backend.to_host(sums)
    primal, dual = penalties + losses, -dual_penalties - conjugates
    if penalty.positive:
        least = problem.by_problem(xp.min(weights * problem.penalised, axis=0)).min(axis=1)
        primal[backend.to_host(least) < 0] = np.inf
    return Certificate(primal, _relative_gaps(primal, dual), gradient)


def _relative_gaps(primal: np.ndarray, dual: np.ndarray) -> np.ndarray:
    # Zero is a lower bound too, and rounding may put the dual a hair above the primal.
    gaps = np.maximum(primal - np.maximum(dual, 0), 0) / np.maximum(primal, 1e-300)
    return np.where(np.isfinite(gaps), gaps, np.inf)


def feasible_copy(shard: Shard, loss: CertifiedLoss, duals: Array) -> Array:
    copy = duals.astype(np.float64)
    shard.backend.apply(_feasible, copy, shard.device_targets, loss, out=[copy])
    return copy


def _feasible(ops: Ops, duals: Array, targets: Array, loss: CertifiedLoss) -> tuple[Array]:
    return (loss.feasible(ops, duals, targets),)


def _loss_and_conjugate(
    ops: Ops, scores: Array, duals: Array, targets: Array, costs: Array, loss: CertifiedLoss
) -> tuple[Array, Array]:
    return costs * loss.value(ops, scores, targets), costs * loss.conjugate(ops, duals, targets)


def _penalty_and_conjugate(
    ops: Ops, gradient: Array, weights: Array, penalised: Array, penalty: Penalty
) -> tuple[Array, Array]:
    return penalised * penalty.value(ops, weights), penalised * penalty.conjugate(ops, gradient)
