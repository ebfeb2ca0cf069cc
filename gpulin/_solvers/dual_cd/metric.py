"""The proximal term under which a dual method copes with frequent features.

A few frequent features make rows nearly parallel, which slows it a hundredfold on raw counts. So
the primal gains `rho[j] * (w[j] - centre[j])**2 / 2` for each, as in the proximal point method, and
the centre moves to the weights after every pass. That leaves the optimum where it was, and rows are
then measured in the metric `1 / (1 + rho)`. A free intercept has such a term, and no penalty.
Threads that share the rows would each correct a frequent feature in full. So each moves its own
copy `caution` times as far as the feature will go, as if the others had moved it too.
"""

import functools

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
# More than two threads need this limit in place of the first, and always damp.
_SHARED_CURVATURE_LIMIT = 30.0
# Beyond this many, threads need as many more passes as they save time.
_MAX_THREADS = 16
# A thread's share of a round must outweigh its waking, in entries, and its copy of the weights, in
# entries for each feature. With fewer rounds in a pass than this, it takes many more passes.
_MIN_SHARE, _MIN_SHARE_OF_A_FEATURE, _MIN_ROUNDS = 1_000_000, 8, 5


def has_frequent_features(problem: Problem) -> bool:
    return _hold_enough(problem, _CURVATURE_LIMIT / problem.typical_curvature.mean())


def _hold_enough(problem: Problem, limit: float) -> bool:
    squares = problem.summary.feature_squares[:-1]
    return bool(np.sum(squares[squares > limit] - limit) >= _MIN_DAMPED_SHARE * squares.sum())


class Metric:
    """Its `diagonal`, the `damped` features with their `rho`, and the `threads` that it suits."""

    def __init__(self, problem: Problem, level: int) -> None:
        summary, matrix = problem.summary, problem.shard.matrix
        self._problem, squares = problem, summary.feature_squares
        self._shares = summary.entries / max(_MIN_SHARE, _MIN_SHARE_OF_A_FEATURE * summary.features)
        threads = min(problem.backend.threads, _MAX_THREADS, int(self._shares / _MIN_ROUNDS))
        self.threads = max(threads, 1) if summary.outputs == 1 else 1
        limit = _SHARED_CURVATURE_LIMIT if self.threads > 2 else _CURVATURE_LIMIT
        if problem.loss.coupled and problem.smooth:  # many classes share a row's curvature
            limit *= np.clip(summary.outputs**2 / 50, 1, summary.outputs)
        limit = problem.frequent_above(limit / problem.typical_curvature.mean())
        limit *= _RELAXATION**level
        damped = squares > limit
        damped[:-1] &= self.threads > 2 or _hold_enough(problem, limit)
        self.damps_features = bool(damped[:-1].any())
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

    @functools.cached_property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """What the kernel reads."""
        return self._arrays(self.diagonal)

    def _arrays(self, diagonal: np.ndarray) -> tuple[np.ndarray, ...]:
        shard = self._problem.shard
        row_norms = shard.matrix.row_squares(diagonal[:-1, None])[:, 0]
        row_norms += diagonal[-1] * shard.bias**2
        return diagonal, self.damped, self.rho, row_norms

    def rounds(self, active_rows: int) -> int:
        """In a pass that the threads share, or 0 if it is too short for that."""
        shares = self._shares * active_rows / self._problem.summary.rows
        return int(shares / self.threads) * (self.threads > 1)

    @functools.cached_property
    def caution(self) -> np.ndarray:
        curvature = self._problem.summary.feature_squares * self._problem.typical_curvature.mean()
        shared = np.minimum(curvature / _SHARED_CURVATURE_LIMIT, 1)
        shared[:-1] *= self.damps_features
        return (1 + (self.threads - 1) * shared).astype(self.diagonal.dtype)

    @functools.cached_property
    def cautious_arrays(self) -> tuple[np.ndarray, ...]:
        return self._arrays(self.diagonal * self.caution)
