"""The duality gap, in float64, from the matrix itself and nothing that a solver has cached.

For any feasible slopes `s`, with `r = costs * s`, the dual value

    D = -sum(max(|X.T @ r| - l1, 0)**2) / (2 - 2 * l1) - sum(costs * conjugate(s))

is at most the optimum, provided that each column of `r` sums to zero when the intercept is free.
For `l1 = 1`, the slopes are scaled down until the first sum is zero.
"""

from dataclasses import dataclass

import numpy as np

from gpulin._arrays import Array, Ops
from gpulin._losses import CertifiedLoss
from gpulin._solvers.problem import Problem


@dataclass(frozen=True)
class Certificate:
    objectives: np.ndarray
    gaps: np.ndarray
    """`(P - D) / P` for each independent problem; infinite where a value is not finite."""
    scores: Array
    """(n, k), in float64."""
    loss_gradient: Array
    """`X.T @ r`, (d + 1, k), in float64."""


def certify(problem: Problem, weights: Array, slopes: Array) -> Certificate:
    backend, loss = problem.backend, problem.loss
    xp, signs, costs = backend.xp, problem.device_signs, problem.device_costs
    sums = xp.empty((4, problem.count), dtype=xp.float64)
    by_feature = xp.astype(weights, xp.float64, copy=True)
    scores = xp.empty(slopes.shape, dtype=xp.float64)
    problem.scores(by_feature, scores)
    backend.apply(_penalty, by_feature, problem.penalised, problem.l1 or None, sums=sums[:1])

    residuals = xp.astype(slopes, xp.float64, copy=True)
    backend.apply(feasible, residuals, signs, loss, out=[residuals])
    if problem.free_intercept:
        (_balance_classes if loss.coupled else _balance_sides)(problem, residuals)
    scratch = xp.empty((1, slopes.shape[1]), dtype=xp.float64)
    if problem.l1 == 1:
        problem.transposed_product(costs * residuals, by_feature, scratch)
        peaks = xp.max(xp.abs(by_feature) * problem.penalised, axis=None if loss.coupled else 0)
        residuals /= xp.clip(peaks, 1, None)
        sums[3] = 0
    backend.apply(
        _row_terms, scores, residuals, signs, costs, loss, out=[residuals], sums=sums[1:3]
    )
    if problem.l1 < 1:
        problem.transposed_product(residuals, by_feature, scratch)
        operands = (by_feature, problem.penalised, problem.l1 or None)
        backend.apply(_penalty_conjugate, *operands, sums=sums[3:])

    penalty, losses, conjugates, dual_penalty = backend.to_host(sums)
    primal, dual = penalty + losses, -dual_penalty - conjugates
    # Zero is a lower bound too, and rounding may put the dual a hair above the primal.
    gaps = np.maximum(primal - np.maximum(dual, 0), 0) / np.maximum(primal, 1e-300)
    return Certificate(primal, np.where(np.isfinite(gaps), gaps, np.inf), scores, by_feature)


def _penalty(ops: Ops, weights: Array, penalised: Array, l1: Array | None) -> tuple[Array]:
    if l1 is None:
        return (0.5 * penalised * weights * weights,)
    size = penalised * ops.abs(weights)
    return (size * (l1 + 0.5 * (1 - l1) * size),)


def _penalty_conjugate(ops: Ops, pull: Array, penalised: Array, l1: Array | None) -> tuple[Array]:
    if l1 is None:
        return _penalty(ops, pull, penalised, None)
    excess = penalised * ops.maximum(ops.abs(pull) - l1, 0)
    return (excess * excess / (2 - 2 * l1),)


def feasible(ops: Ops, slopes: Array, signs: Array, loss: CertifiedLoss) -> tuple[Array]:
    return (loss.feasible(ops, slopes, signs),)


def _row_terms(
    ops: Ops, scores: Array, slopes: Array, signs: Array, costs: Array, loss: CertifiedLoss
) -> tuple[Array, ...]:
    value, conjugate = loss.value(ops, scores, signs), loss.conjugate(ops, slopes, signs)
    return costs * slopes, costs * value, costs * conjugate


def _balance_sides(problem: Problem, slopes: Array) -> None:
    """In each column, scale down whichever class pulls harder on the intercept."""
    backend = problem.backend
    pulls = backend.xp.empty((2, problem.count), dtype=slopes.dtype)
    backend.apply(_pulls, slopes, problem.device_costs, sums=pulls)
    backend.apply(_balanced, slopes, pulls[:1], pulls[1:], out=[slopes])


def _pulls(ops: Ops, slopes: Array, costs: Array) -> tuple[Array, Array]:
    return costs * ops.maximum(slopes, 0), costs * ops.maximum(-slopes, 0)


def _balanced(ops: Ops, slopes: Array, up: Array, down: Array) -> tuple[Array]:
    own = ops.maximum(ops.where(slopes > 0, up, down), 1e-300)
    return (slopes * (ops.minimum(up, down) / own),)


def _balance_classes(problem: Problem, slopes: Array) -> None:
    """Scale each class's rows so that every class gives as much probability as it receives.

    The flows between classes are the rates of a Markov chain, and the scales are its stationary
    distribution. At the optimum they are all 1.
    """
    backend, classes = problem.backend, slopes.shape[1]
    labels = problem.signs.argmax(axis=1)
    flows = backend.xp.empty((classes, classes), dtype=slopes.dtype)
    backend.grouping(labels, problem.costs[:, 0], classes).product(slopes, flows)
    rates = backend.to_host(flows)
    # A leak at the level of rounding keeps the system regular when some flows are zero.
    leak = 1e-14 * np.abs(rates).max() + 1e-300
    scales = np.linalg.solve(leak * np.eye(classes) - rates.T, np.full(classes, leak))
    scales = np.clip(scales / scales[np.abs(scales).argmax()], 0, 1)
    slopes *= backend.from_host(scales[labels, None])
