"""What speeds up the steps for a loss that couples its outputs.

The model takes each row's Hessian as diagonal. So it is stiff against a move of several classes
together, which the loss hardly feels, and plain steps creep that way thousands of times. A move of
all the classes has a closed form. For the rest, Anderson's extrapolation ends an easy problem soon,
but is misled by weights that keep crossing zero, so a long fit goes on by Nesterov's momentum.
Source: Li and Osher (Communications in Mathematical Sciences, 2009) for the median formula;
Bertrand and Massias (AISTATS 2021); O'Donoghue and Candès (Foundations of Computational
Mathematics, 2015) for the restart.
"""

import numpy as np

from gpulin._solvers.problem import Problem

# The steps from which each method is used. Before the first, the working sets are still growing.
_FIRST_ANDERSON, _FIRST_NESTEROV = 3, 30
# The steps that Anderson's method combines.
_MEMORY = 5


class Momentum:
    def __init__(self, problem: Problem, weights: np.ndarray) -> None:
        self._penalty, self._norms = problem.penalty, np.sqrt(problem.summary.feature_squares)
        self._steps, self._streak, self._objective = 0, 0, np.inf
        # For the features that were ever in use: where the latest steps started, and ended.
        self._features = np.flatnonzero(weights.any(axis=1))
        self._history = np.zeros((2, _MEMORY, len(self._features), weights.shape[1]))

    def extrapolate(
        self, weights: np.ndarray, features: np.ndarray, started: np.ndarray, objective: float
    ) -> bool:
        """Move `weights` on from a step, before which these `features` of it were `started`.

        Returns whether that changed the loss.
        """
        weights[features[:-1]] -= self._best_shifts(weights[features[:-1]])
        if len(new := np.setdiff1d(features, self._features, assume_unique=True)):
            self._features = np.append(self._features, new)
            self._history = np.pad(self._history, ((0, 0), (0, 0), (0, len(new)), (0, 0)))
        self._steps += 1
        (starts, ends), ended = self._history, weights[self._features]
        weights[features] = started
        starts[self._steps % _MEMORY], ends[self._steps % _MEMORY] = weights[self._features], ended
        has_risen = objective > self._objective * (1 + 1e-13)
        is_fresh = has_risen or self._steps in (_FIRST_ANDERSON, _FIRST_NESTEROV)
        self._streak, self._objective = 0 if is_fresh else self._streak + 1, objective
        is_due = self._streak > 0 and self._steps > _FIRST_ANDERSON
        if is_due:
            slots = (self._steps - np.arange(min(self._streak + 1, _MEMORY))) % _MEMORY
            shares = self._shares(slots)
            moved = np.tensordot(shares, ends[slots[: len(shares)]], 1)
            is_free = (self._features == len(weights) - 1)[:, None]
            ended = moved * (is_free | (moved * ended > 0))  # a weight stops at zero
        weights[self._features] = ended
        return is_due

    def _shares(self, slots: np.ndarray) -> np.ndarray:
        """Of the latest steps' ends, newest first. They add up to 1."""
        if self._steps > _FIRST_NESTEROV:
            share = self._streak / (self._streak + 3)
            return np.array([1 + share, -share])
        starts, ends = self._history[:, slots]
        steps = ((ends - starts) * self._norms[self._features, None]).reshape(len(slots), -1)
        gram = steps @ steps.T
        shares = np.linalg.solve(
            gram + np.diag(1e-8 * gram.diagonal() + 1e-200), np.ones(len(gram))
        )
        return shares / shares.sum()

    def _best_shifts(self, weights: np.ndarray) -> np.ndarray:
        """For each feature, the shift of all its classes that has the least penalty."""
        penalty, classes = self._penalty, weights.shape[1]
        if penalty.positive:
            return weights.min(axis=1, keepdims=True)
        pulls = np.arange(-classes, classes + 1, 2) / classes * penalty.l1 / (penalty.l2 or 1e-200)
        means = weights.mean(axis=1, keepdims=True) * bool(penalty.l2)
        return np.partition(np.hstack([weights, means + pulls]), classes)[:, classes, None]
