"""One output's step: the penalty plus a quadratic model of the loss, over a working set."""

import functools

import numpy as np

from gpulin._arrays import Array, Ops, scalar_function
from gpulin._jit import LazyModule
from gpulin._penalties import Penalty
from gpulin._solvers.problem import COST_OF_AN_ENTRY, Problem

# A model is solved until a sweep moves this share of the first, as the next model will differ.
_FORCING, _MAX_SWEEPS = 0.2, 100
# A row with less than this share of the mean curvature gives the model only its diagonal.
_NEGLIGIBLE = 0.01
# Copying the other rows costs two sweeps. It pays after this many, if at most this share is kept.
_MIN_SHRINKING_SWEEPS, _MAX_KEPT = 5, 0.7
# A projection ends once a sweep moves this share of the first.
_PROJECTION_FORCING = 0.003

kernels = LazyModule("gpulin._solvers.proximal.kernels")


class Model:
    def __init__(self, problem: Problem, csc: tuple[np.ndarray, ...], output: int) -> None:
        self._problem, self._whole = problem, csc
        self._prox = scalar_function(functools.partial(_prox, problem.penalty.positive), 3).address
        self._seed = np.array([(problem.seed << 32) + output], np.uint64)
        self.sweeps, self.work, self.has_momentum = 0, 0.0, True

    def solve(
        self, features: np.ndarray, weights: np.ndarray, gradient: np.ndarray, curvature: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The changes in these features' weights and the intercept, and those in the scores."""
        limits = (_FORCING, 2 if self.has_momentum else _MAX_SWEEPS)
        changes, moves, self.sweeps = self._descend(features, weights, gradient, curvature, *limits)
        return changes, moves

    def project(
        self, features: np.ndarray, gradient: np.ndarray, curvature: np.ndarray
    ) -> np.ndarray:
        """The least change in `costs * duals` that brings these features' gradient within bounds.

        That is the dual of the model around zero weights (Hildreth's method).
        """
        zeros, limits = np.zeros(len(gradient)), (_PROJECTION_FORCING, _MAX_SWEEPS)
        return curvature * self._descend(features, zeros, gradient, curvature, *limits)[1]

    def _descend(
        self,
        features: np.ndarray,
        weights: np.ndarray,
        gradient: np.ndarray,
        curvature: np.ndarray,
        forcing: float,
        plain_sweeps: int,
    ) -> tuple[np.ndarray, np.ndarray, int]:
        problem, bias, rows = self._problem, self._problem.shard.bias, len(curvature)
        csc, columns, damping = self._whole, features, np.zeros(len(weights))
        kept = curvature > _NEGLIGIBLE * curvature.mean()
        if weights.any() and self.sweeps >= _MIN_SHRINKING_SWEEPS and kept.mean() < _MAX_KEPT:
            csc = self._take_rows(features, kept, curvature, damping)
            columns = np.arange(len(features))
            curvature = curvature[kept]
        updated, by_row = weights.copy(), np.empty((2, len(curvature)))
        sweeps, entries = kernels.descend_features(
            csc,
            prox=self._prox,
            features=columns,
            curvature=curvature,
            damping=damping,
            gradient=gradient,
            weights=updated,
            l1=problem.penalty.l1,
            bias=bias,
            free_intercept=problem.free_intercept,
            forcing=forcing,
            max_sweeps=_MAX_SWEEPS,
            plain_sweeps=plain_sweeps,
            by_row=by_row,
            work=np.empty((4, len(weights))),
            order=np.empty(len(weights), int),
            seed=self._seed,
        )
        self.work += COST_OF_AN_ENTRY * entries
        changes, moves = updated - weights, by_row[0]
        if len(moves) < rows:
            moves = np.full(rows, bias * changes[-1])
            kernels.add_features(self._whole, features, changes, moves)
        return changes, moves, sweeps

    def _take_rows(
        self, features: np.ndarray, kept: np.ndarray, curvature: np.ndarray, damping: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        starts = self._whole[2]
        room = 1 + int(np.sum(starts[features + 1] - starts[features]))  # much is never touched
        sizes = zip((room, room, len(damping)), self._whole, strict=True)
        taken = tuple(np.empty(size, like.dtype) for size, like in sizes)
        places = np.where(kept, np.cumsum(kept) - 1, -1)
        kernels.take_rows(self._whole, features, places, curvature, taken, damping)
        return taken


def _prox(positive: bool, ops: Ops, weight: Array, step: Array, l1: Array) -> Array:
    return Penalty(l1, positive).prox(ops, weight, step)
