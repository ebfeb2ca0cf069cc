"""Fitting further rows while a model's earlier rows, which are gone, still hold its weights.

Their loss and the penalty are taken as a quadratic around the weights (Laplace's approximation),
as if the features were independent. So a feature moves the less the more rows had it, a new one
moves freely, and the mean score of the earlier rows moves the less the more one-sided the new are.
"""

import sys
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
import scipy.sparse

from gpulin._arrays import NumpyOps
from gpulin._arrays.unused import nonzero_rows, on_used_features, union
from gpulin._estimators import NBSVM, LinearSVC, LogisticRegression, Perceptron, SGDClassifier
from gpulin._estimators.core.weights import class_factors, row_weights
from gpulin._jit.threads import spans
from gpulin._losses.hinge import SquaredHinge
from gpulin._losses.logistic import Logistic
from gpulin._losses.softmax import Softmax

_MAX_SAMPLED_ENTRIES, _MAX_KEPT_FEATURES = 1 << 20, 100_000
_MAX_UNKNOWNS, _MAX_STEPS = 1 << 21, 60
# A model with no record of its rows is taken to have had so many, or so many for each new one.
_GUESSED_ROWS, _GUESSED_SHARE = 2_000, 10
# Rows that are mostly of one class may be a day's corrections, or one new folder. So a side of an
# output may pull only so many times as hard as the other. Beyond that it counts for at most this
# share of the earlier rows, whose mean score is held up to so many times as hard.
_MAX_IMBALANCE, _ONE_SIDED_SHARE, _MAX_HOLD = 2, 0.1, 10


class Sums(NamedTuple):
    """Over weighted rows. Kept in a model's `feature_sums_`, as a dict."""

    rows: float
    features: np.ndarray
    values: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, X: Any, weights: np.ndarray | None) -> "Sums":
        """From a sample, for the features that two of its rows have."""
        weights = np.ones(X.shape[0]) if weights is None else weights
        step = 1 + getattr(X, "nnz", X.size) // _MAX_SAMPLED_ENTRIES
        rows = np.sort(np.random.default_rng(0).permutation(len(weights))[::step])
        X = X[rows] if scipy.sparse.issparse(X) else scipy.sparse.csr_array(X[rows].astype(float))
        features, X = on_used_features(X)
        own = weights[rows] * weights.sum() / (weights[rows].sum() or 1)
        kept = np.bincount(X.indices, minlength=len(features)) > 1
        sums = (own @ x for x in (X, X.power(2, float)))
        return cls(float(weights.sum()), features[kept], *(x[kept] for x in sums))

    def at(self, features: np.ndarray) -> np.ndarray:
        """The values and the squares of these sorted features."""
        found = np.zeros((2, len(features)))
        _, theirs, own = np.intersect1d(features, self.features, True, True)
        found[:, theirs] = self.values[own], self.squares[own]
        return found

    def plus(self, other: "Sums") -> "Sums":
        features = union(sys.maxsize, self.features, other.features)
        values, squares = self.at(features) + other.at(features)
        return Sums(self.rows + other.rows, features, values, squares)


def is_anchored(model: Any) -> bool:
    """Whether this module can update it."""
    if isinstance(model, LinearSVC):
        return model.multi_class == "ovr" and not isinstance(model, NBSVM)
    return isinstance(model, LogisticRegression | SGDClassifier | Perceptron)


def remember(model: Any, X: Any, weights: np.ndarray | None) -> None:
    """Add these rows to the sums that the model keeps, if an update could use them."""
    if not is_anchored(model) or getattr(model, "prune", None):
        return
    sums = Sums.of(X, weights)
    if hasattr(model, "feature_sums_"):
        sums = sums.plus(Sums(**model.feature_sums_))
    kept = np.sort(np.argsort(-sums.squares)[:_MAX_KEPT_FEATURES])
    model.feature_sums_ = Sums(sums.rows, *(np.asarray(x)[kept] for x in sums[1:]))._asdict()


def _earlier_sums(model: Any, X: Any, weights: np.ndarray) -> Sums:
    """Without a record, as if they were like these rows, in the features that have a weight."""
    if not hasattr(model, "feature_sums_"):
        new = Sums.of(X, weights)
        rows = max(_GUESSED_ROWS, _GUESSED_SHARE * new.rows)
        is_known = np.isin(new.features, nonzero_rows(model._weights))
        scale = rows / (new.rows or 1)
        guess = Sums(rows, new.features[is_known], *(scale * x[is_known] for x in new[2:]))
        model.feature_sums_ = guess._asdict()
    return Sums(**model.feature_sums_)


def anchored_fit(model: Any, X: Any, y: np.ndarray, weights: np.ndarray, rounds: int) -> np.ndarray:
    """Change a model in place, by one of an update's `rounds`. Returns what each row counted for.

    `X` is CSR, and may be wider than the model.
    """
    labels = model._extend(X, y, None)[1]
    old, (loss, C) = _earlier_sums(model, X, weights), _smooth_objective(model, labels)
    factors = class_factors(labels, labels.class_totals(weights), model.class_weight)
    costs, targets = C * row_weights(labels, weights, factors), labels.encoded()

    used, X = on_used_features(X)
    sums, squares = old.at(used)
    means = sums / old.rows * model.fit_intercept
    spreads = C * np.append(np.maximum(squares - sums * means, 0), old.rows)
    X, coef = X.astype(float), model._coef_table()
    intercept = np.zeros(len(coef)) + model.intercept_
    width = len(coef) if loss.coupled else 1 + _MAX_UNKNOWNS // max(X.shape)
    allowance, counted = _ONE_SIDED_SHARE * C * old.rows / rounds, np.zeros(len(weights))
    for own in spans(len(coef), width):
        scores = X @ coef[own, used].T + intercept[own]
        own_costs = np.broadcast_to(costs, targets.shape)[:, own]
        shares, holds = _balance(loss, scores, targets[:, own], own_costs, allowance)
        counted += shares.sum(axis=1) / len(coef)
        given = (targets[:, own], own_costs * shares)
        change = _best_change(loss, X, means, (spreads, holds), scores, *given, model.fit_intercept)
        coef[own, used] += change[:-1].T
        intercept[own] += change[-1] - means @ change[:-1]
    for name in ("objective_", "optimality_gap_", "_unaveraged_weights"):  # of other weights
        vars(model).pop(name, None)
    model.device_ = "cpu"
    model.coef_, model.intercept_ = coef, intercept.astype(np.result_type(model.intercept_))
    return counted * weights


def _balance(
    loss: Any, scores: np.ndarray, targets: np.ndarray, costs: np.ndarray, allowance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Factors on the rows' costs, and on each output's hold on its mean score.

    Many rows of one side would raise every feature that the earlier rows lacked, and with them the
    score of any later row.
    """
    pulls, is_positive = np.abs(costs * loss.derivatives(NumpyOps, scores, targets)[0]), targets > 0
    # Each has a row for the negative side, and one for the positive.
    pull, total = (
        np.array([x.sum(axis=0, where=side) for side in (~is_positive, is_positive)]) + 1e-100
        for x in (pulls, costs)
    )
    excess = pull / (_MAX_IMBALANCE * pull[::-1])
    negative, positive = np.minimum(1 / excess + allowance / total, 1)
    if loss.coupled:  # a row has one cost for all its classes
        negative = positive = (is_positive @ positive)[:, None]
    return np.where(is_positive, positive, negative), excess.max(axis=0).clip(1, _MAX_HOLD)


def _smooth_objective(model: Any, labels: Any) -> tuple[Any, float]:
    """The loss and C. A loss with a corner has no curvature to hold the weights by."""
    if hasattr(model, "partial_fit"):
        loss, C = model._update_rule().loss, 1.0
    else:
        loss, C = (objective := model._objective(labels)).loss, min(objective.C, 1e6)
    return loss if isinstance(loss, Logistic | Softmax) else SquaredHinge(), C


def _best_change(
    loss: Any, X: Any, means: Any, anchor: Any, scores: Any, targets: Any, costs: Any, bias: bool
) -> np.ndarray:
    """In the weights of the centred features, and lastly in the mean score."""
    ops: Any = NumpyOps
    curvature = loss.hessian_diagonal(ops, loss.derivatives(ops, scores, targets)[1], 1.0).mean(0)
    # A class whose rows are few here had its share of the earlier ones.
    least = max(curvature.mean(), loss.typical_curvature / 4 / len(curvature))
    curvature = np.maximum(curvature, least)
    spreads, holds = anchor
    stiffness = 1 + spreads[:, None] * curvature
    stiffness[-1] *= holds
    own = np.append(costs.mean(axis=1) @ X.power(2), costs.mean(axis=1).sum())
    scales = 1 / np.sqrt(stiffness + own[:, None] * curvature)
    scales[-1] *= bias

    def value_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        change = point.reshape(scales.shape) * scales
        moved = scores + X @ change[:-1] + (change[-1] - means @ change[:-1])
        values, slopes, _ = loss.value_and_derivatives(ops, moved, targets)
        slopes, pull = costs * slopes, stiffness * change
        total = slopes.sum(axis=0)
        gradient = pull + np.vstack([X.T @ slopes - np.outer(means, total), total])
        return (costs * values).sum() + (pull * change).sum() / 2, (gradient * scales).ravel()

    settings = {"maxiter": _MAX_STEPS, "maxcor": 5, "ftol": 1e-5}
    start = np.zeros(scales.size)
    found = scipy.optimize.minimize(
        value_and_gradient, start, jac=True, method="L-BFGS-B", options=settings
    )
    return found.x.reshape(scales.shape) * scales
