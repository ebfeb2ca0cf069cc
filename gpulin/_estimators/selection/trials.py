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
from gpulin._estimators.selection.paths import Path, waves

Wave = tuple[list[Path], Callable[[Path, np.ndarray], Any]]
"""Paths that can advance together, and what gives the (2, folds) scores of one's weights."""

# A score this far below the best, as a share of it, is out of the running. Rough fits moved those
# of text and embeddings by a third of that at most.
_MARGIN = 0.005
# A rough fit's gap may be `tol` for every so many rows, as each of a few could tip the score.
_ROWS_OF_A_TOL, _ROUGHEST = 100, 0.01
_DASK_SCORINGS = {True: (None, "accuracy"), False: (None, "r2", "neg_mean_squared_error")}


class Trials:
    """Past its best score, a fold's fits are dear and matter little, so they are rough."""

    def __init__(self, folds: int, waves: Callable[[], Iterator[Wave]]) -> None:
        self._folds, self._waves = folds, waves

    def sweep(self, name: str, ratios: list[float], values: list[float], keeps: bool) -> None:
        """Try the values of "C" or "alpha" with each `l1_ratio`. `keeps` fills in `weights`."""
        self._name, self._ratios, self.values, self._keeps = name, ratios, values, keeps
        self.scores = np.empty((2, self._folds, len(ratios), len(values)))
        """On the training rows, and on those held out."""
        self.weights: dict[tuple[int, ...], np.ndarray] = {}
        """By the positions of the fold, the ratio and the value."""
        self._is_rough = np.zeros(self.scores.shape[1:], bool)
        self._try(np.ones_like(self._is_rough), may_be_rough=not keeps)
        # With the other folds, a value may be in the running after all.
        means = self.scores[1][self.usable].mean(axis=0)
        if (again := self._is_rough & ~_is_out(means, means.max())).any():
            self._try(again)

    def add(self, value: float) -> None:
        """Beyond either end of sorted values."""
        place = int(np.searchsorted(self.values, value))
        self.values.insert(place, value)
        self.scores = np.insert(self.scores, place, np.nan, axis=-1)
        self.weights = {(*x[:2], x[2] + (x[2] >= place)): own for x, own in self.weights.items()}
        self._try(np.broadcast_to(np.equal(self.values, value), self.scores.shape[1:]))

    def _try(self, is_due: np.ndarray, may_be_rough: bool = False) -> None:
        """`is_due` has a flag for each fold, ratio and value."""
        order = np.argsort(self.values)[:: 1 if self._name == "C" else -1]
        for ratio in np.flatnonzero(is_due.any(axis=(0, 2))).tolist():
            for paths, score in self._waves():
                for turn, value in enumerate(order.tolist()):
                    due = [path for path in paths if is_due[path.span.start, ratio, value]]
                    earlier = order[:turn] if may_be_rough else order[:0]
                    advance = functools.partial(self._advance, ratio, value, earlier)
                    found = paths[0].fit.data.parts.backend.map(advance, due)
                    for path, weights in zip(due, found, strict=True):
                        self.scores[:, path.span, ratio, value] = score(path, weights)
                        if self._keeps:
                            keys = [(x, ratio, value) for x in range(self._folds)[path.span]]
                            self.weights |= zip(keys, np.split(weights, len(keys), 1), strict=True)

    def _advance(self, ratio: int, value: int, earlier: np.ndarray, path: Path) -> np.ndarray:
        fit, means = path.fit, self.scores[1, path.span, ratio][:, earlier].mean(axis=0)
        tol, strength = fit.stopping.tol, self.values[value]
        if len(means) and _is_out(means[-1], means.max()):
            self._is_rough[path.span, ratio, value] = True
            tol = max(tol, min(tol * fit.data.shape[0] / _ROWS_OF_A_TOL, _ROUGHEST))
        terms: dict[str, Any] = {"l1_ratio": self._ratios[ratio], self._name: strength}
        objective = fit.objective._replace(**terms)
        return path.advance(objective, tol, f" at {self._name}={strength:g}")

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


def _is_out(scores: Any, best: float) -> Any:
    return scores < best - _MARGIN * abs(best)


def in_process(fit: Fit, given: Given) -> Trials:
    part, held_out = fit.data.parts.total(Part.uploaded), None
    if development := development_set(fit.model.cv, given.groups):
        (X, y), matrix = development, part.backend.matrix(fit.held_out[0].values, reused=False)
        targets = part.targets.read_alike(to_numpy(y), matrix.shape[0])
        if len({(x.outputs, getattr(x, "multilabel", 0)) for x in (targets, part.targets)}) > 1:
            raise ValueError("The development set's y must have the form of the training y.")
        held_out = ScoredRows(X, targets, None, matrix)
        folds = [Fold(np.arange(len(part.samples)), np.arange(matrix.shape[0]))]
    else:
        is_classifier = isinstance(part.targets, Labels)
        is_sparse = is_classifier and part.targets.is_sparse
        y = part.targets.by_row.tocsr() if is_sparse else part.targets.values
        groups = None if given.groups is None else to_numpy(given.groups)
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
            with model._fitting(data, fits=len(folds)) as inner:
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
