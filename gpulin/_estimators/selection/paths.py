"""Folds' models at one strength after another, over one copy of `X`.

Held-out rows have no weight, so several folds can be outputs of one problem.
"""

import copy
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpulin._arrays import Array
from gpulin._arrays.room import work_space
from gpulin._estimators.core.fit import Fit
from gpulin._estimators.core.groups import group_size
from gpulin._estimators.core.objective import Objective
from gpulin._estimators.core.offsets import shifted_weights
from gpulin._estimators.core.training_set import Part, TrainingSet
from gpulin._estimators.selection.folds import Fold
from gpulin._solvers import LocalRows, Rows, Shard

# On a CPU, more folds at once than take this many bytes are no faster.
MAX_GROUP_BYTES = 1 << 30


class Path:
    """Its weights have each fold's outputs side by side. Each fit starts from those before."""

    def __init__(self, fit: Fit, folds: list[TrainingSet], span: slice) -> None:
        self.fit, self.span, self._folds = fit, span, folds
        """`span` says which of all the folds they are."""
        self._shards = None if _goes_in_groups(fit) else self._side_by_side()
        self._before: list[tuple[float, np.ndarray]] = []
        self._duals: Array | None = None

    def _side_by_side(self) -> Rows[Shard]:
        """Class weights come from each fold's own rows."""
        each = [x.shards(self.fit.model.class_weight, self.fit.objective.bias) for x in self._folds]
        if len(each) == 1:
            return each[0].map(_without_held_out) if isinstance(each[0], LocalRows) else each[0]
        shards = [rows.state for rows in each if isinstance(rows, LocalRows)]
        backend = shards[0].backend
        own = backend.from_host(self.fit.data.targets.encoded())
        costs = [backend.xp.broadcast_to(backend.from_host(x.costs), own.shape) for x in shards]
        targets, costs = (backend.xp.concat(x, axis=1) for x in ([own] * len(shards), costs))
        return LocalRows(replace(shards[0], targets=targets, costs=backend.from_host(costs)))

    def advance(self, objective: Objective, tol: float, where: str) -> np.ndarray:
        # A fold's model is only scored, so the solver's own estimate of the gap will do.
        stopping = self.fit.stopping._replace(tol=tol, certified=False)
        start = self._guess(objective)
        if self._shards is None:
            model = copy.copy(self.fit.model)
            fit = replace(self.fit, model=model, data=self._folds[0], stopping=stopping)
            fit.train(objective, start)
            weights = shifted_weights(model._current_weights(objective.bias), fit.centres)
        else:
            problem = objective.problem(self._shards.map(Shard.scale_costs, objective.cost))
            solution = objective.solve(problem, start, self._duals, stopping)
            self.fit.report(solution, where)
            weights, self._duals = solution.weights, solution.duals
        if objective.is_penalised:
            self._before = [*self._before[-1:], (np.log(objective.cost), weights)]
        return weights

    def _guess(self, objective: Objective) -> np.ndarray:
        """Under L2, the weights move along a smooth curve in the logarithm of the cost."""
        data = self.fit.data
        if not self._before:
            outputs = len(self._folds) * data.targets.outputs
            return np.zeros((data.shape[1] + 1, outputs), data.dtype)
        (first, older), (last, newer) = self._before[0], self._before[-1]
        if first == last or objective.l1_ratio or self._duals is not None:
            return newer.copy()
        share = float((np.log(objective.cost) - last) / (last - first))
        return newer + min(share, 1.0) * (newer - older)


def _without_held_out(shard: Shard) -> Shard:
    """Every step would multiply them. The copy is made only where it takes little of the room."""
    matrix, rows = shard.matrix, np.flatnonzero(shard.weighted_rows())
    size = matrix.entries * (matrix.dtype.itemsize + 4 * matrix.is_sparse)
    if len(rows) == matrix.shape[0] or work_space(matrix.backend, MAX_GROUP_BYTES, 8) < size:
        return shard
    own = shard.take_rows(rows)
    own.matrix.prepare()
    return own


def _goes_in_groups(fit: Fit) -> bool:
    """Whether even one fold has too many outputs to train at once."""
    targets = fit.data.targets
    return fit.model._can_group(targets) and group_size(fit.data.parts) < targets.outputs


def waves(fit: Fit, folds: list[Fold], first: int = 0) -> Iterator[list[Path]]:
    """As many paths at a time as there is room for. `first` is the number of the first fold."""
    part, backend = fit.data.parts.total(Part.uploaded), fit.data.parts.backend
    state = fit.model._placement().state_bytes(fit.data.shape, part.targets.outputs, 8)
    room = (backend.free_bytes(4 * len(folds) * state) or 4 * MAX_GROUP_BYTES) // 4
    at_once = 1 if _goes_in_groups(fit) else max(min(room, MAX_GROUP_BYTES) // state, 1)
    # A coupled loss ties a fold's outputs together, so its folds go side by side on threads.
    size, count = (1, min(at_once, backend.threads)) if fit.objective.loss.coupled else (at_once, 1)

    def path(start: int) -> Path:
        own = [replace(part, samples=x.weights(part.samples)) for x in folds[start : start + size]]
        sets = [fit.data._replace(parts=LocalRows(x)) for x in own]
        return Path(fit, sets, slice(first + start, first + start + len(sets)))

    for wave in range(0, len(folds), size * count):
        yield [path(start) for start in range(wave, len(folds), size)[:count]]
