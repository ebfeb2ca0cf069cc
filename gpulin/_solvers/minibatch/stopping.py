"""When minibatch training stops: on a plateau of the objective, or of an error rate."""

import numpy as np

from gpulin._arrays import Array, Ops
from gpulin._solvers.shard import Shard


class Plateau:
    """It is reached when no measure has beaten its record by `tol` for `patience` epochs."""

    def __init__(self, tol: float | None, is_relative: bool, patience: int) -> None:
        self._tol, self._is_relative, self._patience = tol, is_relative, patience
        self._least_gain: Array = None
        self.records, self._idle = np.inf, 0

    def is_reached(self, measures: np.ndarray) -> bool:
        if self._least_gain is None:
            self._least_gain = (self._tol or 0) * (measures if self._is_relative else 1)
        self._idle = 0 if (measures < self.records - self._least_gain).any() else self._idle + 1
        self.records = np.minimum(self.records, measures)
        return self._tol is not None and self._idle >= self._patience


class ErrorRate:
    """`multiclass` says whether a row is predicted as its one best output."""

    def __init__(self, shard: Shard, multiclass: bool) -> None:
        self._shard, self._multiclass, backend = shard, multiclass, shard.backend
        self._scores = backend.xp.empty(shard.targets.shape, dtype=shard.matrix.dtype)
        self._sum = backend.xp.empty((1, 1))
        decisions = 1 if multiclass else shard.targets.shape[1]
        self._total = max(float(shard.costs.mean(axis=1).sum()) * decisions, 1e-300)

    def of(self, weights: Array, intercept: Array) -> np.ndarray:
        shard = self._shard
        shard.matrix.product(weights, self._scores)
        operands = (self._scores, intercept, shard.device_targets, shard.device_costs)
        shard.backend.apply(_errors, *operands, self._multiclass, sums=self._sum)
        return shard.backend.to_host(self._sum)[0] / self._total


def _errors(
    ops: Ops, products: Array, intercept: Array, targets: Array, costs: Array, multiclass: bool
) -> tuple[Array]:
    scores = products + intercept
    if not multiclass:
        return (costs * (targets * scores <= 0),)
    rival = ops.row_max(ops.where(targets < 0, scores, -1e38))
    return (costs * ((targets > 0) & (scores <= rival)),)
