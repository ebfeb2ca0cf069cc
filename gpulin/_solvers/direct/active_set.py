"""Newton's steps that leave the L1 norm as it is, over the few weights that may be in use."""

import numpy as np

from gpulin._arrays import NumpyOps
from gpulin._solvers.direct.iterate import Iterate
from gpulin._solvers.direct.lasso import solve_lasso
from gpulin._solvers.direct.operators import Copy
from gpulin._solvers.direct.plan import plan_direct
from gpulin._solvers.problem import Problem

# In a step, a problem's weights may double, plus this many. With more in use, a barrier is cheaper.
_GROWTH, _MAX_ACTIVE = 40, 600
# So it is if a step here would cost as much as this many of its own, as it may with few rows.
_MAX_COST = 3
# The columns of a problem's weights are made dense, in three arrays of at most 64 MiB.
_MAX_COLUMN_CELLS = 1 << 23


def _step_work(problem: Problem, sizes: np.ndarray) -> np.ndarray:
    """Multiply-adds, for problems with so many weights: a Gram matrix, and about ten factors."""
    return sizes**2 * (problem.summary.rows / 2 + 4 * sizes)


def typical_step_work(problem: Problem) -> float:
    return problem.count * float(_step_work(problem, np.array(_MAX_ACTIVE / 2)))


class ActiveSetIterate(Iterate):
    def __init__(self, problem: Problem, start: np.ndarray) -> None:
        super().__init__(problem, start)
        self._norms = np.sqrt(problem.summary.feature_squares[self._used]) + 1e-300
        self._is_penalised = np.zeros(len(self._used), bool)
        self._is_penalised[self._covered] = True
        self._max_work = _MAX_COST * plan_direct(problem).work
        self.has_given_up = self._is_crowded()

    def _is_crowded(self) -> bool:
        return bool(self._total(self._weights != 0).max() > _MAX_ACTIVE)

    def step(self, running: np.ndarray, tolerances: np.ndarray) -> None:
        penalty, count, l2 = self._penalty, len(running), self._penalty.l2 * self._is_penalised
        gradient, step = self._gradient + l2 * self._weights, np.zeros(self._weights.shape)
        violations = (penalty.pull(NumpyOps, gradient) - penalty.l1) / self._norms
        violations[(self._weights != 0) | ~self._is_penalised] = np.inf
        violations = violations.reshape(count, -1)
        room = 2 * (violations == np.inf).sum(axis=1) + _GROWTH
        sizes = np.minimum((violations > 0).sum(axis=1), room) * running[:, 0]
        is_tall = sizes.max() * self._problem.summary.rows > _MAX_COLUMN_CELLS
        if is_tall or _step_work(self._problem, sizes).sum() > self._max_work:
            self.has_given_up = True
            return
        for index in np.flatnonzero(sizes):
            chosen = np.sort(np.argsort(-violations[index])[: sizes[index]])
            cells = np.divmod(index * violations.shape[1] + chosen, len(l2))
            step[cells] = solve_lasso(
                self._hessian(*cells) + np.diag(l2[cells[1]]),
                gradient[cells],
                self._weights[cells],
                np.where(self._is_penalised[cells[1]], np.reshape(penalty.bounds, (2, 1)), 0),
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
