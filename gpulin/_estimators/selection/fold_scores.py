"""The score of each fold's model, on its training rows and on those held out."""

import copy
import inspect
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import get_scorer

from gpulin._arrays import Array, Matrix, namespace, to_host_matrix
from gpulin._arrays.room import work_space
from gpulin._estimators.core.fit import Fit
from gpulin._estimators.core.labels import Labels
from gpulin._estimators.selection.folds import MAX_SCORES, Fold, take_rows
from gpulin._estimators.selection.scorers import own_metric
from gpulin._jit.threads import spans

# What a metric may hold for each score of a run of rows.
_BYTES_OF_A_SCORE = 32


class ScoredRows(NamedTuple):
    X: Any
    """As it came."""
    targets: Any
    weights: np.ndarray | None
    matrix: Matrix


def runs_of_scores(
    matrix: Matrix, weights: np.ndarray, bias: float
) -> Iterator[tuple[slice, Array]]:
    """On the matrix's device, so few rows at a time that they are small."""
    backend, (rows, _), outputs = matrix.backend, matrix.shape, weights.shape[1]
    placed, size = backend.from_host(weights, matrix.dtype), _BYTES_OF_A_SCORE * outputs
    room = work_space(backend, min(rows * size, _BYTES_OF_A_SCORE * MAX_SCORES), 2)
    for run in (runs := spans(rows, max(room // size, 1))):
        own = matrix.take_run(run) if runs[1:] else matrix
        scores = backend.xp.empty((own.shape[0], outputs), dtype=matrix.dtype)
        own.biased_product(placed, bias, scores)
        yield run, scores


class FoldScorer:
    """gpulin's own metrics stay on the device. Other scorers get a model and copies of rows."""

    def __init__(self, fit: Fit, scoring: Any) -> None:
        self._fit, self._is_named = fit, isinstance(scoring, str)
        self._metric = own_metric(
            scoring, fit.data.targets, fit.objective.loss, fit.model.pos_label
        )
        self._scorer = None if self._metric else get_scorer(scoring)
        self._placed: dict[int, tuple[Any, Array]] = {}

    def score(
        self, weights: np.ndarray, folds: list[Fold], train: ScoredRows, held_out: ScoredRows
    ) -> np.ndarray:
        """(2, folds), from weights that have each fold's outputs side by side."""
        if prune := self._fit.model.prune:
            weights = np.vstack([weights[:-1] * (abs(weights[:-1]) >= prune), weights[-1:]])
        blocks, result = np.split(weights, len(folds), axis=1), np.full((2, len(folds)), np.nan)
        for side, data in enumerate((train, held_out)):
            if self._metric and (not side or data is not train):
                answers = self._answers(weights, len(folds), data)
            for index, rows in enumerate(fold[side] for fold in folds):
                if data.weights is not None and not data.weights[rows].any():
                    continue
                if self._metric:
                    given = (_truth(data.targets), data.weights, rows)
                    truth, samples, own = (self._place(data.matrix, x) for x in given)
                    samples = None if samples is None else samples[own]
                    result[side, index] = self._metric.measure(
                        truth[own], answers[index][own], samples
                    )
                else:
                    model = copy.copy(self._fit.model)
                    self._fit.store(np.ascontiguousarray(blocks[index]), model)
                    if self._fit.used is not None:
                        model._widen(self._fit.used, model.n_features_in_)
                    samples = None if data.weights is None else data.weights[rows]
                    y = data.targets.with_rows(_truth(data.targets)[rows]).values
                    result[side, index] = self._ask(model, take_rows(data.X, rows), y, samples)
        return result

    def score_rows(self, scores: np.ndarray, targets: Any, weights: np.ndarray | None) -> float:
        """From each row's own scores. A scorer gets them as `X`, and a model that repeats them."""
        if self._metric:
            answers = self._metric.answer(_truth(targets), _in_units(scores, targets))
            return self._metric.measure(_truth(targets), answers, weights)
        model = copy.copy(self._fit.model)
        vars(model).pop("feature_names_in_", None)
        model._store(np.eye(targets.outputs + 1, targets.outputs), 0.0, targets)
        model.n_features_in_, model.device = targets.outputs, "cpu"
        return self._ask(model, scores, targets.values, weights)

    def _place(self, matrix: Matrix, array: np.ndarray | None) -> Array:
        """Each array crosses to the device once."""
        if array is not None and id(array) not in self._placed:
            self._placed[id(array)] = array, matrix.backend.from_host(array)
        return None if array is None else self._placed[id(array)][1]

    def _answers(self, weights: np.ndarray, folds: int, data: ScoredRows) -> list[Array]:
        assert self._metric
        truth, outputs = self._place(data.matrix, _truth(data.targets)), data.targets.outputs
        by_run = [
            [
                self._metric.answer(truth[run], _in_units(scores[:, own], data.targets))
                for own in spans(folds * outputs, outputs)
            ]
            for run, scores in runs_of_scores(data.matrix, weights, self._fit.objective.bias)
        ]
        return [data.matrix.backend.xp.concat(runs) for runs in zip(*by_run, strict=True)]

    def _ask(self, model: Any, X: Any, y: np.ndarray, weights: np.ndarray | None) -> float:
        assert self._scorer
        X = to_host_matrix(X) if self._is_named else X  # scikit-learn's metrics need host arrays
        if weights is None:
            return float(self._scorer(model, X, y))
        parameters = inspect.signature(self._scorer).parameters.values()
        if not any(x.name == "sample_weight" or x.kind == x.VAR_KEYWORD for x in parameters):
            raise ValueError("With sample_weight, a callable scoring must take that argument too.")
        return float(self._scorer(model, X, y, sample_weight=weights))


def _truth(targets: Any) -> np.ndarray:
    """With classes as their positions."""
    return targets.codes if isinstance(targets, Labels) else targets.values


def _in_units(scores: Array, targets: Any) -> Array:
    if isinstance(targets, Labels):
        return scores
    return scores.astype(float) * targets.scale + namespace(scores).asarray(targets.offsets)
