"""How a model that learns by steps takes on classes that it was not trained with.

Its outputs are independent, so the new ones get a fit of their own, and the old ones never see the
new classes' rows. Steps on those would teach every old output to answer no.
"""

from typing import Any

import numpy as np
from sklearn.base import clone

from gpulin._arrays import Features, to_numpy
from gpulin._arrays.unused import on_used_features
from gpulin._estimators.core.labels import Labels
from gpulin._estimators.core.weights import class_factors, host_weights, row_weights
from gpulin._estimators.models.svm import LinearSVC
from gpulin._estimators.selection.folds import take_rows
from gpulin._losses.logistic import Logistic
from gpulin._losses.perceptron import PerceptronLoss
from gpulin._validation import warn
from gpulin.text._matrices import host_copy, require_finite
from gpulin.text._stand_ins import are_like_words, with_stand_ins

# The new class is a small part of the rows, and needs many steps.
_EPOCHS, _BATCH_SIZE = 10, 32
# Rows that are fuller than this may be one-hot codes, which stand-ins imitate badly.
_FULL_SHARE = 0.05
# Among stand-ins, the logistic loss at C=1 leaves a new class's own rows with scores below zero.
_LOGISTIC_C = 100


def add_classes(model: Any, X: Any, features: Features, labels: Labels, sample_weight: Any) -> None:
    """`labels` are under the old classes and the new ones together, and `features` is `X`."""
    labels = labels.with_rows(to_numpy(labels.codes))
    samples = host_weights(sample_weight, len(labels.codes))
    is_new = ~np.isin(labels.classes, model.classes_)
    present = labels.encoded()[:, is_new] > 0
    if not (samples @ present).all():
        raise ValueError("Each new class needs a row with a weight above zero.")
    matrix, has_new = host_copy(features), present.any(axis=1)
    require_finite(matrix)
    may_invent = are_like_words(matrix[has_new])
    if not may_invent and not samples[~has_new].any():
        raise ValueError(
            "Every row is of a new class. Unless features are like counts of words, telling it "
            "from the old classes needs some of their rows too."
        )
    if samples[~has_new].any() and matrix.nnz > _FULL_SHARE * np.prod(matrix.shape, dtype=float):
        may_invent = False
    lacks_idf = may_invent and _is_binary(matrix)
    costs = samples
    if not labels.multilabel:
        factors = class_factors(labels, labels.class_totals(samples), model.class_weight)
        costs = row_weights(labels, samples, factors)[:, 0]
    if samples[old := np.flatnonzero(~has_new)].any():
        y = labels.values[old]
        y = y[:, ~is_new] if labels.multilabel else y
        model._fit_more(take_rows(X, old), y, None, None if sample_weight is None else samples[old])

    width, bias = matrix.shape[1], float(model.fit_intercept)
    used, matrix = on_used_features(matrix, *model._known_features(), np.zeros(1, int))
    model._narrow(used)
    weights = model._current_weights(bias)
    if may_invent:
        squares, generator = model._scale and model._scale[0], model._generator(int(model.t_))
        matrix = with_stand_ins(matrix, has_new, _by_class(weights)[:-1].T, squares, generator)
    scales = _idf(matrix, model._scale) if lacks_idf else np.ones(len(used))
    added = _new_weights(model, matrix, scales, present, costs)
    if not labels.multilabel:
        for output, name in enumerate(labels.classes[is_new].tolist()):
            rows = matrix[np.flatnonzero(present[:, output])]
            rival = _scores(rows, _by_class(weights), bias).max(axis=1)
            added[:, output] *= _boost(_scores(rows, added[:, output], bias), rival)
            _warn_if_unlearnt(name, np.mean(_scores(rows, added[:, output], bias) > rival))

    def joined(own: np.ndarray) -> np.ndarray:
        table = np.empty((len(own), len(is_new)), own.dtype)
        table[:, ~is_new], table[:, is_new] = _by_class(own), added
        return table

    model._store(joined(weights), bias, labels)
    if model._unaveraged_weights is not None:
        model._unaveraged_weights = joined(model._unaveraged_weights)
    model._widen(used, width)


def _scores(rows: Any, weights: np.ndarray, bias: float) -> np.ndarray:
    return rows @ weights[:-1] + bias * weights[-1]


def _warn_if_unlearnt(name: Any, recall: float) -> None:
    if recall < 0.5:
        warn(
            f"The new class {name!r} is predicted for only {recall:.0%} of its own rows. Give "
            "rows of the old classes with them, or train anew on all the data."
        )


def _is_binary(matrix: Any) -> bool:
    """Whether each row has one value, however it was normalised."""
    sizes = np.diff(matrix.indptr)
    firsts = matrix.data[matrix.indptr[:-1][sizes > 0]]
    return np.array_equal(matrix.data, np.repeat(firsts, sizes[sizes > 0]))


def _idf(matrix: Any, scale: Any) -> np.ndarray:
    """Factors on the columns, which keep the rows' mean length.

    Without them a new class is learnt from the common words, which related classes have too.
    """
    own = np.bincount(matrix.indices, np.square(matrix.data, dtype=float), matrix.shape[1])
    squares = scale[0] if scale and scale[0].any() else own
    idf = 1 + np.log(squares.max() / np.maximum(squares, np.median(squares[squares > 0])))
    return idf * np.sqrt(own.sum() / (own @ idf**2))


def _by_class(weights: np.ndarray) -> np.ndarray:
    """Two classes share an output, until a third comes."""
    return np.hstack([-weights, weights]) if weights.shape[1] == 1 else weights


def _boost(own: np.ndarray, rival: np.ndarray) -> float:
    """The factor that lets a new output win its rows, on which an old one may score anything."""
    usual = np.median(own)
    return max(1, np.quantile(rival, 0.95) * 2 / usual) if usual > 0 else 1


def _new_weights(
    model: Any, matrix: Any, scales: np.ndarray, present: np.ndarray, costs: np.ndarray
) -> np.ndarray:
    """Rows of `matrix` beyond those of `present` have none of the new classes."""
    scaled, back = matrix.copy(), np.append(scales, 1)[:, None]
    scaled.data = (matrix.data * scales[matrix.indices]).astype(matrix.dtype)
    extra = matrix.shape[0] - len(present)
    y = np.pad(present, ((0, extra), (0, 0)))
    costs = np.pad(costs, (0, extra), constant_values=costs.mean())
    y, bias = y if y.shape[1] > 1 else y[:, 0], float(model.fit_intercept)
    if not isinstance(model._update_rule().loss, PerceptronLoss):
        # The stand-ins come after all the real rows, so the rows have to be shuffled.
        fresh = clone(model).set_params(max_iter=_EPOCHS, tol=None, shuffle=True, class_weight=None)
        fresh.batch_size = _BATCH_SIZE if model.batch_size == "auto" else model.batch_size
        # `alpha` weighs against the mean loss, in which the stand-ins would drown the real rows.
        is_timid = extra and isinstance(model._update_rule().loss, Logistic)
        fresh.alpha = min(model.alpha, 1 / len(y) / (_LOGISTIC_C if is_timid else 1))
        return fresh.fit(scaled, y, sample_weight=costs)._current_weights(bias) * back
    # With no margin to reach, a perceptron learns a rare class badly, so an SVM takes its place.
    shared = {name: getattr(model, name) for name in ("fit_intercept", "n_jobs", "device")}
    added = LinearSVC(C=10, **shared).fit(scaled, y, costs)._current_weights(bias) * back
    if not model._multilabel:
        # The old scores have no unit. The SVM's 0 goes to a poor best score, and its 1 past a good.
        best = _by_class(matrix @ model.coef_.T + model.intercept_).max(axis=1)
        poor, good = np.quantile(best, [0.05, 0.95])
        added *= 2 * (good - bias * poor) if good > bias * poor else 1
        added[-1] += bias * poor
    return added
