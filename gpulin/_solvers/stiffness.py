"""The metric under which coordinate descent copes with frequent columns.

A few frequent columns make rows nearly parallel, which slows it a hundredfold on raw counts. So
column j gets a stiffness `m >= 1`, and a spring `(m - 1) * (w[j] - centre[j])**2 / 2` whose centre
moves to the weights after every pass. That leaves the optimum where it was. A free intercept is a
column with a spring and no penalty.
"""

import numpy as np

from gpulin._solvers.problem import Problem

# A column is stiffened until its squared norm, times the rows' mean curvature, is at most this.
_STIFFNESS_LIMIT = 200.0
# Each level of softening raises that limit by this factor.
_SOFTENING = 3.0
_MIN_STIFF_SHARE = 0.3


def _limit(problem: Problem, level: int) -> float:
    curvature = problem.costs.mean() * problem.loss.typical_curvature
    return _STIFFNESS_LIMIT * _SOFTENING**level / curvature


def has_stiff_features(problem: Problem, level: int = 0) -> bool:
    """A pass is quicker with none, so they must hold much of the rows' length."""
    squares, limit = problem.matrix.column_squares, _limit(problem, level)
    return bool(np.sum(squares[squares > limit] - limit) >= _MIN_STIFF_SHARE * squares.sum())


class Metric:
    """Each column's compliance, `1 / m`, and the rows' squared norms under it."""

    def __init__(self, problem: Problem, level: int) -> None:
        matrix, bias = problem.matrix, problem.bias
        squares = np.append(matrix.column_squares, matrix.shape[0] * bias**2)
        limit = _limit(problem, level)
        stiff = squares > limit
        stiff[:-1] &= has_stiff_features(problem, level)
        stiff[-1] |= problem.free_intercept
        self.stiff_columns = np.flatnonzero(stiff)
        self.compliance = np.ones(len(squares), matrix.dtype)
        self.compliance[stiff] = limit / squares[stiff]
        # Float32 would round away the small updates of a very stiff feature.
        self.dtype = np.dtype(float) if self.compliance[:-1].min() < 0.01 else matrix.dtype
        self.springs = 1 / self.compliance[stiff].astype(float) - problem.penalised[stiff, 0]
        self.row_norms = matrix.row_squares(self.compliance[:-1, None])[:, 0]
        self.row_norms += self.compliance[-1] * bias**2
