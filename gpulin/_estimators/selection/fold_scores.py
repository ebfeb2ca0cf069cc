"""The score of each fold's model, on its training rows and on those held out."""

import copy
import inspect
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import get_scorer

from gpulin._arrays import Matrix, to_host_matrix, to_numpy
from gpulin._estimators.core.labels import Labels, read_labels
from gpulin._estimators.core.targets import target_array
from gpulin._estimators.selection.folds import Fold, take_rows
from gpulin._estimators.selection.scorers import (
    classification_metric,
    refuse_unheeded_class,
    regression_metric,
)


class ScoredRows(NamedTuple):
    X: Any
    y: np.ndarray
    truth: np.ndarray
    """`y`, with classes as their positions."""
    weights: np.ndarray | None
    matrix: Matrix


def matrix_scores(matrix: Matrix, weights: np.ndarray, bias: float) -> np.ndarray:
    backend = matrix.backend
    scores = backend.xp.empty((matrix.shape[0], weights.shape[1]), dtype=matrix.dtype)
    matrix.product(backend.from_host(weights[:-1], matrix.dtype), scores)
    return to_numpy(scores) + weights[-1] * bias


class FoldScorer:
    """gpulin's own metrics read one product with all of `X`. Other scorers get copies of rows."""

    def __init__(self, model: Any, targets: Any, scoring: Any) -> None:
        self._model, self._targets = model, targets
        self.used_features: np.ndarray | None = None
        """Those that the weights are for, if not all."""
        self._metric = self._scorer = None
        self._is_named = isinstance(scoring, str)
        refuse_unheeded_class(scoring, model.pos_label)
        if callable(scoring):
            self._scorer = scoring
        elif isinstance(targets, Labels):
            self._metric = classification_metric(
                scoring, targets, model._loss(targets), model.pos_label
            )
        else:
            self._metric = regression_metric(scoring)
        if self._metric is None and self._scorer is None:
            self._scorer = get_scorer(scoring)

    def read(self, X: Any, y: Any, weights: np.ndarray | None, matrix: Matrix) -> ScoredRows:
        targets, rows, y = self._targets, matrix.shape[0], to_host_matrix(y)
        if isinstance(targets, Labels):
            labels = read_labels(y, rows, targets.classes)
            if labels.multilabel != targets.multilabel:
                raise ValueError("The development set's y must have the form of the training y.")
            return ScoredRows(X, labels.values, labels.codes, weights, matrix)
        values = target_array(y, rows)
        return ScoredRows(X, values, values, weights, matrix)

    def score(
        self, weights: np.ndarray, folds: list[Fold], train: ScoredRows, held_out: ScoredRows
    ) -> np.ndarray:
        """(2, folds), from weights that have each fold's outputs side by side."""
        blocks = np.split(weights, len(folds), axis=1)
        result, scores = np.empty((2, len(folds))), None
        for side, data in enumerate((train, held_out)):
            if self._metric and (scores is None or data is not train):
                together = matrix_scores(data.matrix, weights, self._model._bias())
                scores = np.split(together, len(folds), axis=1)
            for index, fold in enumerate(folds):
                rows = fold[side]
                given = {} if data.weights is None else {"sample_weight": data.weights[rows]}
                if given and not given["sample_weight"].any():
                    result[side, index] = np.nan
                elif self._metric and scores:
                    own = self._in_units(scores[index][rows])
                    result[side, index] = self._metric(data.truth[rows], own, **given)
                else:
                    result[side, index] = self._ask_scorer(blocks[index], data, rows, given)
        return result

    def _in_units(self, scores: np.ndarray) -> np.ndarray:
        targets = self._targets
        if isinstance(targets, Labels):
            return scores
        return scores.astype(float) * targets.scale + targets.offsets

    def _ask_scorer(
        self, weights: np.ndarray, data: ScoredRows, rows: np.ndarray, given: Any
    ) -> float:
        assert self._scorer is not None
        model = copy.copy(self._model)
        model._store(np.ascontiguousarray(weights), model._bias(), self._targets)
        if self.used_features is not None:
            model._widen(self.used_features, model.n_features_in_)
        parameters = inspect.signature(self._scorer).parameters.values()
        if given and not any(
            x.name == "sample_weight" or x.kind == x.VAR_KEYWORD for x in parameters
        ):
            raise ValueError("With sample_weight, a callable scoring must take that argument too.")
        X = take_rows(data.X, rows)
        X = to_host_matrix(X) if self._is_named else X  # scikit-learn's metrics need host arrays
        return float(self._scorer(model, X, data.y[rows], **given))
