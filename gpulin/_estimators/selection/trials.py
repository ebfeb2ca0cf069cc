"""Every fold's score at every value that a search tries, wherever the rows are."""

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

from gpulin import _validation as rules
from gpulin._arrays import to_numpy
from gpulin._estimators.core import on_dask as chunks
from gpulin._estimators.core.fit import Fit
from gpulin._estimators.core.labels import Labels
from gpulin._estimators.core.training_set import Part
from gpulin._estimators.selection.fold_scores import FoldScorer, ScoredRows
from gpulin._estimators.selection.folds import (
    Fold,
    Given,
    cut_folds,
    development_set,
    fold_count,
    warn_of_missing_classes,
)
from gpulin._estimators.selection.paths import Path, fitting, waves

Wave = tuple[list[Path], Callable[[Path, np.ndarray], Any]]
"""Paths that can advance together, and what gives the (2, folds) scores of one's weights."""

ROUGH = 1e-2
MARGIN = 0.003
_DASK_SCORINGS = {True: (None, "accuracy"), False: (None, "r2", "neg_mean_squared_error")}


class Trials:
    def __init__(self, folds: int, waves: Callable[[], Iterator[Wave]]) -> None:
        self._folds, self._waves = folds, waves

    def sweep(self, name: str, ratios: list[float], values: list[float], keeps: bool) -> None:
        """Try the values of "C" or "alpha" with each `l1_ratio`. `keeps` fills in `weights`."""
        self._name, self._ratios, self.values, self._keeps = name, ratios, values, keeps
        self.scores = np.empty((2, self._folds, len(ratios), len(values)))
        """On the training rows, and on those held out."""
        self.weights: dict[tuple[int, int, float], np.ndarray] = {}
        """By fold, position of the ratio, and value."""
        self._try(values)

    def add(self, value: float) -> None:
        """Beyond either end of sorted values."""
        place = int(np.searchsorted(self.values, value))
        self.values.insert(place, value)
        self.scores = np.insert(self.scores, place, np.nan, axis=-1)
        self._try([value])

    def _try(self, values: list[float]) -> None:
        strongest_first = sorted(set(values), reverse=self._name == "alpha")
        for index, ratio in enumerate(self._ratios):
            for paths, score in self._waves():
                for value in strongest_first:
                    advance = functools.partial(self._advance, ratio, value)
                    found = paths[0].fit.data.parts.backend.map(advance, paths)
                    for path, weights in zip(paths, found, strict=True):
                        scores = np.array(score(path, weights))[..., None]
                        self.scores[:, path.span, index, np.equal(self.values, value)] = scores
                        folds = range(self._folds)[path.span]
                        if self._keeps:
                            keys = ((fold, index, value) for fold in folds)
                            self.weights |= zip(keys, np.split(weights, len(folds), 1), strict=True)

    def _advance(self, ratio: float, value: float, path: Path) -> np.ndarray:
        objective = path.fit.objective._replace(l1_ratio=ratio, **{self._name: value})
        return path.advance(objective, path.fit.stopping, f" at {self._name}={value:g}")

    @property
    def usable(self) -> np.ndarray:
        """Flags for the folds whose score is always defined."""
        usable = (self.scores[1] < np.inf).all(axis=(1, 2))
        if not usable.any():
            raise ValueError(
                f"The scoring is undefined on every fold, so no {self._name} can be chosen. Use "
                "fewer folds, or another scoring."
            )
        return usable

    def means(self) -> dict[float, float]:
        """Each value's mean held-out score, with its best ratio."""
        means = self.scores[1][self.usable].mean(axis=0).max(axis=0)
        return dict(zip(self.values, means.tolist(), strict=True))


def in_process(fit: Fit, given: Given) -> Trials:
    part, held_out = fit.data.parts.total(Part.uploaded), None
    if development := development_set(fit.model.cv, given.groups):
        (X, y), matrix = development, part.backend.matrix(fit.held_out[0].values, reused=False)
        targets = part.targets.read_alike(to_numpy(y), matrix.shape[0])
        if targets.outputs != part.targets.outputs:
            raise ValueError("The development set's y must have the form of the training y.")
        held_out = ScoredRows(X, targets, None, matrix)
        folds = [Fold(np.arange(len(part.samples)), np.arange(matrix.shape[0]))]
    else:
        is_classifier = isinstance(part.targets, Labels)
        y = part.targets.stored.tocsr() if is_classifier and part.targets.is_sparse else None
        groups = None if given.groups is None else to_numpy(given.groups)
        y = part.targets.values if y is None else y
        folds = cut_folds(fit.model.cv, given.X, y, groups, stratify=is_classifier)
        _check(folds, part)
    return Trials(len(folds), _scored_waves(fit, given, folds, held_out))


def _check(folds: list[Fold], part: Part) -> None:
    totals = [part.targets.class_totals(fold.weights(part.samples)) for fold in folds]
    for index, own in enumerate(totals):
        if not own.any():
            raise ValueError(f"Every training row of fold {index} has a weight of zero.")
    if isinstance(part.targets, Labels):
        warn_of_missing_classes(part.targets, totals)


def _scored_waves(
    fit: Fit, given: Given, folds: list[Fold], held_out: ScoredRows | None, first: int = 0
) -> Callable[[], Iterator[Wave]]:
    part, scorer = fit.data.parts.total(Part.uploaded), FoldScorer(fit, fit.model._scoring)
    assert part.matrix
    samples = None if given.sample_weight is None else part.samples
    train = ScoredRows(given.X, part.targets, samples, part.matrix)

    def score(path: Path, weights: np.ndarray) -> np.ndarray:
        own = folds[path.span.start - first : path.span.stop - first]
        return scorer.score(weights, own, train, held_out or train)

    return lambda: ((paths, score) for paths in waves(fit, folds, first))


def with_own_features(
    fit: Fit, given: Given, folds: list[Fold], features_of: Callable[[Fold], Any]
) -> Trials:
    """For features that are made anew from each fold's training rows."""

    def each_wave() -> Iterator[Wave]:
        for index, fold in enumerate(folds):
            model, own = copy.copy(fit.model), given._replace(X=features_of(fold))
            data = model._read_training_set(*own[:3])
            with fitting(model, data, fits=len(folds)) as inner:
                yield from _scored_waves(inner, own, [fold], None, index)()
                # Leaving the block widens the weights, so there have to be some.
                inner.store(np.zeros((inner.data.shape[1] + 1, data.targets.outputs)))

    _check(folds, fit.data.parts.total(Part.uploaded))
    return Trials(len(folds), each_wave)


def on_dask(fit: Fit) -> Trials:
    """One fold after another, scored from sums over chunks."""
    model, data = fit.model, fit.data.map(Part.with_host_targets)
    count, is_classifier = fold_count(model.cv), isinstance(data.targets, Labels)
    if not (rules.COUNT.accepts(count) and count > 1):
        raise ValueError(f"With a Dask array, cv must be a number of folds, not {count!r:.60}.")
    if model._scoring not in (known := _DASK_SCORINGS[is_classifier]):
        raise ValueError(f"With a Dask array, scoring must be one of {known}.")

    def score(path: Path, weights: np.ndarray) -> Any:
        fitted = clone(model)
        fit.store(weights, fitted)
        sums = data.parts.total(chunks.fold_sums, fitted, path.span.start, count)
        return [[chunks.mean_score(x, model._scoring)] for x in sums]

    def each_wave() -> Iterator[Wave]:
        for fold in range(count):
            train = data.map(chunks.without_fold, fold, count)
            train.require_classes(None, 1)
            if is_classifier:
                totals = [train.weigh_classes(None)[1]]
                warn_of_missing_classes(data.targets, totals, f"In fold {fold}")
            yield [Path(fit, [train], slice(fold, fold + 1))], score

    return Trials(count, each_wave)
