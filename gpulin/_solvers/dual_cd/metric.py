"""The proximal term under which a dual method copes with frequent features.

A few frequent features make rows nearly parallel, which slows it a hundredfold on raw counts. So
the primal gains `rho[j] * (w[j] - centre[j])**2 / 2` for each, as in the proximal point method, and
the centre moves to the weights after every pass. That leaves the optimum where it was, and rows are
then measured in the metric `1 / (1 + rho)`. A free intercept has such a term, and no penalty.
"""

import numpy as np

from gpulin._solvers.problem import Problem

# A feature is damped until its squared norm, times the rows' mean curvature, is at most this.
# More damping speeds the passes up, and slows the centre down.
_CURVATURE_LIMIT = 200.0
# However large C is, a row resists the intercept only as stiffly as its other features give way.
# So the intercept's squared norm stays at least this many times a row's.
_INTERCEPT_LIMIT = 20.0
# Each level of relaxation raises that limit by this factor, so a few levels span any data.
_RELAXATION = 3.0
# A pass is quicker with no damped feature, so they must hold this much of the rows' length.
_MIN_DAMPED_SHARE = 0.3


def _limit(problem: Problem, level: int) -> float:
    limit = problem.frequent_above(_CURVATURE_LIMIT / problem.typical_curvature.mean())
    return limit * _RELAXATION**level


def has_frequent_features(problem: Problem) -> bool:
    return _hold_enough(problem, _CURVATURE_LIMIT / problem.typical_curvature.mean())


def _hold_enough(problem: Problem, limit: float) -> bool:
    squares = problem.summary.feature_squares[:-1]
    return bool(np.sum(squares[squares > limit] - limit) >= _MIN_DAMPED_SHARE * squares.sum())


class Metric:
    """Its `diagonal`, the `damped` features with their `rho`, and the rows' squared norms."""

    def __init__(self, problem: Problem, level: int) -> None:
        matrix = problem.shard.matrix
        squares = problem.summary.feature_squares
        limit = _limit(problem, level)
        damped = squares > limit
        damped[:-1] &= _hold_enough(problem, limit)
        damped[-1] |= problem.free_intercept
        self.damped = np.flatnonzero(damped)
        self.diagonal = np.ones(len(squares), matrix.dtype)
        self.diagonal[damped] = limit / squares[damped]
        if damped[-1]:
            length = float(squares[:-1] @ self.diagonal[:-1]) / problem.summary.rows
            own = max(limit, _INTERCEPT_LIMIT * length * _RELAXATION**level) / squares[-1]
            self.diagonal[-1] = own if problem.free_intercept else min(own, 1)
        # Float32 would round away the small updates of a heavily damped feature.
        self.dtype = np.dtype(float) if self.diagonal[:-1].min() < 0.01 else matrix.dtype
        self.rho = 1 / self.diagonal[damped].astype(float) - problem.penalised[damped, 0]
        self.row_norms = matrix.row_squares(self.diagonal[:-1, None])[:, 0]
        self.row_norms += self.diagonal[-1] * problem.shard.bias**2
