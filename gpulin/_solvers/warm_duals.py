"""A dual starting point for coordinate descent, from the weights of an earlier fit."""

import numpy as np

from gpulin._arrays import Array, Ops
from gpulin._losses import CertifiedLoss
from gpulin._solvers.problem import Problem

_SCALES = np.array([0.0, 0.1, 0.3, 0.6, 1.0])


def warm_duals(
    problem: Problem, start: np.ndarray, slopes: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Duals from `slopes`, or else implied by the weights, and those duals' own weights.

    They are shrunk if that gives a better dual value, as it does after a rise in C.
    """
    backend, loss, signs = problem.backend, problem.loss, problem.signs
    gradient, sums = np.empty(start.shape), np.empty((1, signs.shape[1]))
    if slopes is None:
        slopes = np.empty(signs.shape)
        problem.scores(start.astype(float), slopes)
        backend.apply(_implied_slopes, slopes, signs, loss, out=[slopes])
    problem.transposed_product(problem.costs * slopes, gradient, sums)
    norms = np.sum(np.square(gradient * problem.penalised), axis=0, dtype=float)
    norms, sums = norms.reshape(problem.count, -1).sum(axis=1), np.empty((1, problem.count))
    values = []
    for scale in _SCALES:
        backend.apply(_conjugates, scale * slopes, signs, problem.costs, loss, sums=sums)
        values.append(-sums[0] - 0.5 * scale**2 * norms)
    scales = _SCALES[np.argmax(values, axis=0)]
    return scales * np.abs(slopes), -scales * gradient


def _implied_slopes(ops: Ops, scores: Array, signs: Array, loss: CertifiedLoss) -> tuple[Array]:
    # The true hinge's slope says nothing at the margin, where most support vectors lie.
    smoothing = () if loss.smooth else (0.0, 10.0)
    return loss.expand(ops, scores, signs, *smoothing)[:1]


def _conjugates(
    ops: Ops, slopes: Array, signs: Array, costs: Array, loss: CertifiedLoss
) -> tuple[Array]:
    return (costs * loss.conjugate(ops, slopes, signs),)
