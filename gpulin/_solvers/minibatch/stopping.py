"""When minibatch training stops: on a plateau of the objective, or of a measure of error."""

from typing import Literal, NamedTuple

import numpy as np

from gpulin._arrays import Array, Ops
from gpulin._solvers.shard import Shard

Task = Literal["labels", "classes", "numbers"]
"""Whether each output is a decision, a row is predicted as its best output, or scores are."""


class Tolerance(NamedTuple):
    """The least fall of a measure that counts as a gain, as a sum of three terms."""

    absolute: float = 0.0
    of_first: float = 0.0
    """A share of the first epoch's measure, which suits rare labels."""
    of_record: float = 0.0
    """A share of the lowest measure so far, which suits targets in any units."""


class Plateau:
    """It is reached when no measure has beaten its record by `tol` for `patience` epochs."""

    def __init__(self, tol: Tolerance | None, patience: int) -> None:
        self._tol, self._patience = tol, patience
        self._first: Array = None
        self.records, self.idle = np.inf, 0

    def is_reached(self, measures: np.ndarray) -> bool:
        self._first = measures if self._first is None else self._first
        records, tol = np.minimum(self.records, measures), self._tol or Tolerance()
        least_gain = tol.absolute + tol.of_first * self._first + tol.of_record * records
        self.idle = 0 if (measures < self.records - least_gain).any() else self.idle + 1
        self.records = records
        return self._tol is not None and self.idle >= self._patience


class ErrorRate:
    """The weighted share of wrong decisions or, for numbers, of the variance that is left."""

    def __init__(self, shard: Shard, task: Task) -> None:
        self._shard, self._task, backend = shard, task, shard.backend
        self._scores = backend.xp.empty(shard.targets.shape, dtype=shard.matrix.dtype)
        self._sum = backend.xp.empty((1, 1))
        decisions = 1 if task == "classes" else shard.targets.shape[1]
        self._total = max(float(shard.costs.mean(axis=1).sum()) * decisions, 1e-300)
        if task == "numbers":
            costs, targets = shard.device_costs, shard.device_targets
            deviations = targets - (costs * targets).sum() / self._total
            self._total = float((costs * deviations**2).sum()) or self._total

    def of(self, weights: Array, intercept: Array) -> np.ndarray:
        shard = self._shard
        shard.matrix.product(weights, self._scores)
        operands = (self._scores, intercept, shard.device_targets, shard.device_costs)
        shard.backend.apply(_errors, *operands, self._task, sums=self._sum)
        return shard.backend.to_host(self._sum)[0] / self._total


def _errors(
    ops: Ops, products: Array, intercept: Array, targets: Array, costs: Array, task: Task
) -> tuple[Array]:
    scores = products + intercept
    if task == "numbers":
        return (costs * (scores - targets) ** 2,)
    if task == "labels":
        return (costs * (targets * scores <= 0),)
    rival = ops.row_max(ops.where(targets < 0, scores, -1e38))
    return (costs * ((targets > 0) & (scores <= rival)),)
