"""The duality gap, in float64, from the matrix itself and nothing that a solver has cached.

For any feasible slopes `s`, with `r = costs * s`, the dual value

    D = -sum(max(|X.T @ r| - l1, 0)**2) / (2 - 2 * l1) - sum(costs * conjugate(s))

is at most the optimum, provided that each column of `r` sums to zero when the intercept is free.
For `l1 = 1`, the slopes are scaled down until the first sum is zero.
"""

from dataclasses import dataclass
from typing import Any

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


class DualPoint:
    """The rows' half of a certificate, as steps whose results are sums over rows."""

    def __init__(self, problem: Problem, weights: Array, slopes: Array) -> None:
        self._problem, self._backend, xp = problem, problem.backend, problem.backend.xp
        self.scores = xp.empty(slopes.shape, dtype=xp.float64)
        problem.scores(xp.astype(weights, xp.float64, copy=False), self.scores)
        self._slopes = slopes = xp.astype(slopes, xp.float64, copy=True)
        self._backend.apply(feasible, slopes, problem.device_signs, problem.loss, out=[slopes])
        self._scratch = xp.empty((1, slopes.shape[1]), dtype=xp.float64)

    def imbalance(self, out: Array) -> None:
        """Each column's pulls up and down on its intercept, or else the flows between classes."""
        problem, slopes = self._problem, self._slopes
        if problem.loss.coupled:
            groups = (problem.signs.argmax(axis=1), problem.costs[:, 0], slopes.shape[1])
            self._backend.grouping(*groups).product(slopes, out)
        else:
            self._backend.apply(_pulls, slopes, problem.device_costs, sums=out)

    def balance(self, imbalance: Array) -> None:
        """Scale down the classes that pull harder, given the sum of `imbalance` over all rows."""
        backend, slopes = self._backend, self._slopes
        if self._problem.loss.coupled:
            scales = _class_scales(backend.to_host(imbalance))
            slopes *= backend.from_host(scales[self._problem.signs.argmax(axis=1), None])
        else:
            backend.apply(_balanced, slopes, imbalance[:1], imbalance[1:], out=[slopes])

    def pull(self, out: Array) -> None:
        residuals = self._problem.device_costs * self._slopes
        self._problem.transposed_product(residuals, out, self._scratch)

    def shrink(self, divisors: Array) -> None:
        self._slopes /= divisors

    def row_terms(self, sums: Array, gradient: Array) -> None:
        """The sums of the loss and its conjugate and, unless L1 is all, `X.T @ r`. It is last."""
        problem, slopes = self._problem, self._slopes
        operands = (self.scores, slopes, problem.device_signs, problem.device_costs, problem.loss)
        self._backend.apply(_row_terms, *operands, out=[slopes], sums=sums)
        if problem.l1 < 1:
            problem.transposed_product(slopes, gradient, self._scratch)


def certify(problem: Problem, weights: Array, slopes: Array) -> Certificate:
    return certify_rows(problem, weights, DualPoint(problem, weights, slopes))


def certify_rows(problem: Problem, weights: Array, rows: Any) -> Certificate:
    """`rows` is a `DualPoint`, or stands for several."""
    backend, coupled, columns = problem.backend, problem.loss.coupled, weights.shape[1]
    xp, terms = backend.xp, (problem.penalised, problem.l1 or None)
    sums = xp.zeros((4, problem.count), dtype=xp.float64)
    by_feature = xp.astype(weights, xp.float64, copy=True)
    backend.apply(_penalty, by_feature, *terms, sums=sums[:1])
    if problem.free_intercept:
        imbalance = xp.empty((columns if coupled else 2, columns), dtype=xp.float64)
        rows.imbalance(imbalance)
        rows.balance(imbalance)
    if problem.l1 == 1:
        rows.pull(by_feature)
        peaks = xp.max(xp.abs(by_feature) * problem.penalised, axis=None if coupled else 0)
        rows.shrink(xp.clip(peaks, 1, None))
    rows.row_terms(sums[1:3], by_feature)
    if problem.l1 < 1:
        backend.apply(_penalty_conjugate, by_feature, *terms, sums=sums[3:])

    penalty, losses, conjugates, dual_penalty = backend.to_host(sums)
    primal, dual = penalty + losses, -dual_penalty - conjugates
    # Zero is a lower bound too, and rounding may put the dual a hair above the primal.
    gaps = np.maximum(primal - np.maximum(dual, 0), 0) / np.maximum(primal, 1e-300)
    return Certificate(primal, np.where(np.isfinite(gaps), gaps, np.inf), rows.scores, by_feature)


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


def _pulls(ops: Ops, slopes: Array, costs: Array) -> tuple[Array, Array]:
    return costs * ops.maximum(slopes, 0), costs * ops.maximum(-slopes, 0)


def _balanced(ops: Ops, slopes: Array, up: Array, down: Array) -> tuple[Array]:
    own = ops.maximum(ops.where(slopes > 0, up, down), 1e-300)
    return (slopes * (ops.minimum(up, down) / own),)


def _class_scales(rates: np.ndarray) -> np.ndarray:
    """For each class's rows, so that every class gives as much probability as it receives.

    The flows between classes are the rates of a Markov chain, and the scales are its stationary
    distribution. At the optimum they are all 1.
    """
    classes = len(rates)
    # A leak at the level of rounding keeps the system regular when some flows are zero.
    leak = 1e-14 * np.abs(rates).max() + 1e-300
    scales = np.linalg.solve(leak * np.eye(classes) - rates.T, np.full(classes, leak))
    return np.clip(scales / scales[np.abs(scales).argmax()], 0, 1)
