"""Cross-validation over a path of C or alpha, in which folds are outputs over one copy of `X`."""

import dataclasses
import functools
from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from gpulin import _validation as rules
from gpulin._arrays import to_host_matrix, to_numpy
from gpulin._arrays.unused import narrowed
from gpulin._estimators.core import on_dask
from gpulin._estimators.core.certified import CertifiedModel
from gpulin._estimators.core.labels import Labels
from gpulin._estimators.core.training_set import Part, TrainingSet
from gpulin._estimators.core.weights import class_factors, row_weights
from gpulin._estimators.selection.fold_scores import FoldScorer
from gpulin._estimators.selection.folds import (
    Fold,
    Given,
    cut_folds,
    development_set,
    warn_of_missing_classes,
    with_requests,
)
from gpulin._estimators.selection.scorers import positive_label
from gpulin._solvers import LocalRows, Problem, Shard, Solution, Stopping, solve, solve_unpenalised

DEFAULT_GRID = (0.01, 0.1, 1.0, 10.0, 100.0)
# On a CPU, larger groups of folds are no faster.
MAX_HOST_GROUP_BYTES = 1 << 30
_DASK_SCORINGS = {True: (None, "accuracy"), False: (None, "r2", "neg_mean_squared_error")}
_SCORING = rules.Rule("a name or a callable", lambda x: isinstance(x, str) or callable(x))


class Trials:
    """What each fold gave at each value, under one form of the penalty."""

    def __init__(self, folds: int, values: int, keeps_weights: bool) -> None:
        self.scores = np.empty((2, folds, values))
        """On the training rows, and on those held out."""
        self.weights: list[list[np.ndarray]] = [[np.empty(0)] * values for _ in range(folds)]
        self._keeps_weights = keeps_weights

    def record(self, folds: slice, value: int, scores: Any, weights: np.ndarray) -> None:
        """The folds' outputs lie side by side in `weights`."""
        self.scores[:, folds, value] = scores
        if self._keeps_weights:
            own = self.weights[folds]
            for by_value, block in zip(own, np.split(weights, len(own), axis=1), strict=True):
                by_value[value] = block.copy()


class Search(CertifiedModel):
    """A mixin that goes before the model whose strength it chooses."""

    _parameter: ClassVar[str] = "C"
    _value_rule: ClassVar[rules.Rule] = rules.POSITIVE
    cv: Any
    scoring: Any
    pos_label: Any = None

    @property
    def _scoring(self) -> Any:
        return None if self.scoring == "warn" else self.scoring  # scikit-learn's default

    def _strength(self) -> Any:
        return getattr(self, f"{self._parameter}_")

    def _cost(self, value: float) -> float:
        """The weight of the loss where the penalty's is 1."""
        return value if self._parameter == "C" else 1 / value if value else np.inf

    def _penalty_forms(self) -> Iterator[None]:
        """Take on, in turn, each form of the penalty that is to be tried."""
        yield

    @property
    def _keeps_fold_weights(self) -> bool:
        return False

    def _finish(
        self, data: TrainingSet, grid: np.ndarray, found: list[Trials], stopping: Stopping
    ) -> None:
        self._choose(grid, found[0].scores)
        self._train(data, stopping)

    def get_metadata_routing(self) -> Any:
        """Return scikit-learn's metadata request. It includes `groups` if `cv` needs them."""
        return with_requests(super().get_metadata_routing(), self.cv)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score every value on every fold, and train on all of `X` with the best.

        `sample_weight` counts in training and in scoring, and `groups` goes to the splitter.
        """
        with self._draft() as draft:
            rules.check_parameters(self, {"scoring": rules.NONE | _SCORING})
            grid = self._grid()
            # A development set would be held to the old width, and some attributes may not return.
            for name in [x for x in vars(draft) if x.endswith("_") and not x.startswith("_")]:
                delattr(draft, name)
            # Folds are cut and scored on the host.
            y, sample_weight = to_host_matrix(y), to_host_matrix(sample_weight)
            data = draft._read_training_set(X, y, sample_weight, on_dask=groups is None)
            data.require_classes(self.class_weight, 2)
            if isinstance(data.targets, Labels):
                draft.pos_label_ = positive_label(data.targets, self.pos_label)
            draft._search(data, grid, Given(X, y, sample_weight, groups))
        return self

    def _search(self, data: TrainingSet, grid: np.ndarray, given: Given) -> None:
        if isinstance(data.parts, LocalRows):
            self._search_in_process(data, data.parts.state, grid, given)
        else:
            self._search_on_dask(data.map(Part.with_host_targets), grid)

    def _search_in_process(
        self, data: TrainingSet, part: Part, grid: np.ndarray, given: Given
    ) -> None:
        X, y, sample_weight, groups = given
        scorer, extras = FoldScorer(self, data.targets, self._scoring), []
        if development := development_set(self.cv, groups):
            extras.append(self._read(development[0], reset=False))
            folds = [Fold(np.arange(data.shape[0]), np.arange(extras[0].shape[0]))]
        else:
            folds = self._folds(X, part, groups)
        fits, found = len(grid) * len(folds), []
        with (
            self._on_used_features(data, *extras) as (data, scorer.used_features),
            self._on_device(data, fits=fits) as data,
            self._stopping(fits) as stopping,
        ):
            data = data.map(Part.uploaded)
            part = data.parts.total(Part.uploaded)
            assert part.matrix
            weights = None if sample_weight is None else part.samples
            train = held_out = scorer.read(X, y, weights, part.matrix)
            if development:
                used = scorer.used_features
                extra = extras[0] if used is None else narrowed(extras[0], used)
                held_out = scorer.read(*development, None, part.backend.matrix(extra.values))
            for _ in self._penalty_forms():
                found.append(Trials(len(folds), len(grid), self._keeps_fold_weights))
                costs = [self._cost(value) for value in grid]
                for group, value, solution in fold_paths(self, part, folds, costs, stopping):
                    self._report(solution, f" at {self._parameter}={grid[value]:g}")
                    scores = scorer.score(solution.weights, folds[group], train, held_out)
                    found[-1].record(group, value, scores, solution.weights)
            self._finish(data, grid, found, stopping)

    def _search_on_dask(self, data: TrainingSet, grid: np.ndarray) -> None:
        """One fold after another, scored from sums over chunks."""
        targets, count = data.targets, 5 if self.cv is None else self.cv
        if not (rules.COUNT.accepts(count) and count > 1):
            raise ValueError(f"With a Dask array, cv must be a number of folds, not {count!r:.60}.")
        if self._scoring not in (known := _DASK_SCORINGS[isinstance(targets, Labels)]):
            raise ValueError(f"With a Dask array, scoring must be one of {known}.")
        fits, found = len(grid) * count, []
        with self._on_device(data, fits=fits) as data, self._stopping(fits) as stopping:
            data = data.map(Part.uploaded)
            for _ in self._penalty_forms():
                found.append(Trials(count, len(grid), self._keeps_fold_weights))
                for fold in range(count):
                    self._try_dask_fold(data, grid, fold, found[-1], stopping)
            self._finish(data, grid, found, stopping)

    def _try_dask_fold(
        self, data: TrainingSet, grid: np.ndarray, fold: int, trials: Trials, stopping: Stopping
    ) -> None:
        targets, count, fitted = data.targets, len(trials.weights), clone(self)
        train = data.map(on_dask.without_fold, fold, count)
        train.require_classes(None, 1)
        if isinstance(targets, Labels):
            warn_of_missing_classes(targets, [train.weigh_classes(None)[1]], f"In fold {fold}")
        shards = train.shards(self.class_weight, self._bias())
        path = _Path(self._problem(shards, targets), stopping)
        for value in self._strongest_first(grid):
            solution = path.advance(self._cost(grid[value]) * self._units(targets).cost)
            self._report(solution, f" at {self._parameter}={grid[value]:g}")
            fitted._store(solution.weights, self._bias(), targets)
            sums = data.parts.total(on_dask.fold_sums, fitted, fold, count)
            scores = [[on_dask.mean_score(x, self._scoring)] for x in sums]
            trials.record(slice(fold, fold + 1), value, scores, solution.weights)

    def _grid(self) -> np.ndarray:
        name = f"{self._parameter}s"
        given = getattr(self, name)
        if name == "Cs" and isinstance(given, Integral):
            if int(given) < 2:
                raise ValueError(f"Cs={given} asks for that many values. To try one, pass Cs=[C].")
            return np.logspace(-4, 4, int(given))
        try:
            grid = np.atleast_1d(to_numpy(given)).astype(float)
        except (TypeError, ValueError):
            grid = np.array([np.nan])
        if not grid.size:
            raise ValueError(f"{name} is empty. List the values of {self._parameter} to try.")
        rule = self._value_rule
        if grid.ndim > 1 or not all(map(rule.accepts, grid.tolist())):
            raise ValueError(f"Each of {name} must be {rule.expected}, but they are {given!r}.")
        return grid

    def _strongest_first(self, grid: np.ndarray) -> list[int]:
        return sorted(range(len(grid)), key=lambda index: self._cost(grid[index]))

    def _folds(self, X: Any, part: Part, groups: Any) -> list[Fold]:
        targets = part.targets
        groups = groups if groups is None else to_numpy(groups)
        is_classifier = isinstance(targets, Labels)
        folds = cut_folds(self.cv, X, targets.values, groups, stratify=is_classifier)
        totals = [targets.class_totals(fold.weights(part.samples)) for fold in folds]
        for index, own in enumerate(totals):
            if not own.any():
                raise ValueError(f"Every training row of fold {index} has a weight of zero.")
        if is_classifier:
            warn_of_missing_classes(targets, totals)
        return folds

    def _choose(self, grid: np.ndarray, scores: np.ndarray) -> None:
        name = self._parameter
        self.train_scores_, self.validation_scores_ = scores
        usable = ~(np.isnan(scores[1]) | (scores[1] == np.inf)).any(axis=1)
        if not usable.any():
            raise ValueError(
                f"scoring={self.scoring!r} is undefined on every fold, so no {name} can be chosen. "
                "Use fewer folds, or another scoring."
            )
        if not usable.all():
            left_out = np.flatnonzero(~usable).tolist()
            rules.warn(f"The score is undefined on folds {left_out}; they get no say.")
        means = scores[1][usable].mean(axis=0)
        tied = grid[means >= means.max() - 1e-12 * abs(means.max())]
        best = float(min(tied, key=self._cost))
        self.best_score_ = float(means.max())
        setattr(self, f"{name}s_", grid)
        setattr(self, f"{name}_", best)
        if tuple(grid) == DEFAULT_GRID and best in (grid[0], grid[-1]):
            direction = "smaller" if best == grid[0] else "larger"
            argument = "Cs= (or --C in place of --cv)" if name == "C" else f"{name}s"
            rules.warn(
                f"The best {name}, {best:g}, is at the edge of the default grid. A {direction} one "
                f"may do better: pass {argument}."
            )


def fold_paths(
    model: CertifiedModel, part: Part, folds: list[Fold], costs: list[float], stopping: Stopping
) -> Iterator[tuple[slice, int, Solution]]:
    """Solutions for groups of folds, at each of the loss's weights from the least up."""
    backend = part.backend
    state = model._placement().state_bytes(part.features.shape, part.targets.outputs, 8)
    room = (backend.free_bytes(4 * len(folds) * state) or 4 * MAX_HOST_GROUP_BYTES) // 4
    room = min(room, MAX_HOST_GROUP_BYTES) if backend.is_host else room
    at_once = max(1, room // state)
    # A coupled loss ties a fold's outputs together, so its folds go side by side on threads.
    coupled = model._loss(part.targets).coupled
    size, wave = (1, min(at_once, backend.threads)) if coupled else (at_once, 1)
    groups = [slice(first, first + size) for first in range(0, len(folds), size)]
    for first in range(0, len(groups), wave):
        running = groups[first : first + wave]
        paths = [_Path(_fold_problem(model, part, folds[group]), stopping) for group in running]
        for value in sorted(range(len(costs)), key=costs.__getitem__):
            cost = costs[value] * model._units(part.targets).cost
            advance = functools.partial(_Path.advance, cost=cost)
            for group, solution in zip(running, backend.map(advance, paths), strict=True):
                yield group, value, solution


def _fold_problem(model: CertifiedModel, part: Part, folds: list[Fold]) -> Problem:
    """Some folds as the outputs of one problem. Class weights come from each one's own rows."""
    targets, costs = part.targets, []
    for samples in (fold.weights(part.samples) for fold in folds):
        factors = class_factors(targets, targets.class_totals(samples), model.class_weight)
        costs.append(row_weights(targets, samples, factors))
    assert part.matrix
    shard = Shard(part.matrix, targets.compact(), costs[0], model._bias())
    if len(folds) > 1:
        costs = [np.broadcast_to(own, shard.targets.shape) for own in costs]
        shard = Shard(
            part.matrix, np.tile(targets.encoded(), len(folds)), np.hstack(costs), model._bias()
        )
    return model._problem(LocalRows(shard), targets)


class _Path:
    """One problem at rising costs, each fit starting from the one before."""

    def __init__(self, problem: Problem, stopping: Stopping) -> None:
        self._problem, self._stopping, summary = problem, stopping, problem.summary
        self._start = np.zeros((summary.features + 1, summary.outputs), summary.dtype)
        self._duals: Any = None

    def advance(self, cost: float) -> Solution:
        if np.isinf(cost):
            return solve_unpenalised(self._problem, self._start, None, self._stopping)
        problem = dataclasses.replace(
            self._problem, rows=self._problem.rows.map(Shard.scale_costs, cost)
        )
        solution = solve(problem, self._start, self._duals, self._stopping)
        self._start, self._duals = solution.weights, solution.duals
        return solution
