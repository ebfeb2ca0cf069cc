"""Newton's steps that leave the L1 norm as it is, over the few weights that are or may be in use.

The dual of a step asks for the shortest vector within some half-spaces, which is one problem of
non-negative least squares. Its multipliers are the weights, so their zeros are exact.
Source: Lawson and Hanson (Solving Least Squares Problems, 1974, chapter 23).
"""

import numpy as np
import scipy.optimize

from gpulin._arrays import NumpyOps, cholesky
from gpulin._solvers.direct.iterate import Iterate
from gpulin._solvers.direct.operators import Copy
from gpulin._solvers.problem import Problem

# A problem takes on this many new weights in a step. With more in use, a barrier is cheaper.
_GROWTH, _MAX_ACTIVE = 40, 100


class ActiveSetIterate(Iterate):
    def __init__(self, problem: Problem, start: np.ndarray) -> None:
        super().__init__(problem, start)
        self._norms = np.sqrt(problem.summary.feature_squares[self._used]) + 1e-300
        self._is_penalised = np.zeros(len(self._used), bool)
        self._is_penalised[self._covered] = True
        self.has_given_up = self._is_crowded()

    def _is_crowded(self) -> bool:
        return bool(self._total(self._weights != 0).max() > _MAX_ACTIVE)

    def step(self, running: np.ndarray, tolerances: np.ndarray) -> None:
        penalty, count, l2 = self._penalty, len(running), self._penalty.l2 * self._is_penalised
        gradient, step = self._gradient + l2 * self._weights, np.zeros(self._weights.shape)
        violations = (penalty.pull(NumpyOps, gradient) - penalty.l1) / self._norms
        violations[(self._weights != 0) | ~self._is_penalised] = np.inf
        for index in np.flatnonzero(running):
            own = violations.reshape(count, -1)[index]
            room = min(np.count_nonzero(own > 0), np.count_nonzero(own == np.inf) + _GROWTH)
            chosen = index * len(own) + np.sort(np.argsort(-own)[:room])
            cells = np.divmod(chosen, len(l2))
            step[cells] = _lasso_step(
                cholesky.factorise(self._hessian(*cells), l2[cells[1]]),
                gradient[cells],
                self._weights[cells],
                np.where(self._is_penalised[cells[1]], np.reshape(penalty.bounds, (2, 1)), 0),
                self._objectives[index, 0],
            )
        if not (step.any() and np.isfinite(step).all()):
            self.has_given_up = True
            return
        changes, lengths = self._system.scores(step), running.astype(float)
        self._system.set_curvature(self._expansion[2])
        self._backtrack(changes, self._total(l2 * step * step), lengths)
        self._weights += lengths * step
        self._scores += lengths * changes
        self.has_given_up = self.is_blocked or self._is_crowded()

    def _hessian(self, outputs: np.ndarray, features: np.ndarray) -> np.ndarray:
        """The loss's, for these weights of one problem."""
        assert isinstance(self._system.matrix, Copy)
        columns, curvature = self._system.matrix.columns(features), self._expansion[2]
        if not self._loss.coupled:
            columns *= np.sqrt(curvature[outputs[:1]])
            return (columns @ columns.T).T
        totals = curvature.sum(axis=0) + 1e-300
        shared = columns * (curvature / np.sqrt(totals))[outputs]
        hessian = -(shared @ shared.T).T
        for output in np.unique(outputs):
            own = slice(*np.searchsorted(outputs, [output, output + 1]))
            others = np.delete(curvature, output, axis=0).sum(axis=0)  # a difference would cancel
            scaled = columns[own] * np.sqrt(curvature[output] * others / totals)
            hessian[own, own] = scaled @ scaled.T
        return hessian


def _lasso_step(
    factor: np.ndarray, gradient: np.ndarray, weights: np.ndarray, bounds: np.ndarray, scale: float
) -> np.ndarray:
    """The change in `weights` that is best for the quadratic model, or NaN if rounding hides it.

    `factor` is the Hessian's. `bounds`, (2, d), are those of each weight's subgradient at zero.
    `scale` is about the size of the objective.
    """
    factor, size = np.tril(factor), len(weights)
    if not size:
        return weights
    reach = weights @ factor
    linear, root = gradient - factor @ reach, np.sqrt(scale + reach @ reach)
    # A column for each weight's rise, and then one for its fall.
    columns, aim = np.empty((size + 1, 2 * size)), np.zeros(size + 1)
    columns[:-1, :size], columns[:-1, size:] = factor.T, -factor.T
    columns[-1, :size], columns[-1, size:] = -linear - bounds[1], linear + bounds[0]
    columns[-1], aim[-1] = columns[-1] / root, 1
    columns[:, np.isinf(columns[-1])] = 0
    norms = np.sqrt(np.einsum("ij,ij->j", columns, columns)) + 1e-300
    try:
        found, distance = scipy.optimize.nnls(columns / norms, aim)
    except (RuntimeError, ValueError):  # it went round in circles, or a number overflowed
        return weights * np.nan
    found *= root / (norms * distance**2)
    return found[:size] - found[size:] - weights
