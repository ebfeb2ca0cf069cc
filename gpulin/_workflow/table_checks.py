"""What keeps a table's model from being poor, or too good to be true, in silence."""

from collections import Counter
from typing import Any

import numpy as np

from gpulin._arrays import to_numpy
from gpulin._estimators import LinearSVCCV, LogisticRegressionCV
from gpulin._validation import warn
from gpulin._workflow.reading import listing, take_rows

# With fewer rows for each feature, fitting noise can cost a point against the commonest class.
_SAFE_ROWS_A_FEATURE = 200
_GRID = (1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1.0)
# The best C is the variance of the true weights, which a sample shows as well as all the rows.
_MAX_SEARCHED_ROWS = 40_000
_FOLDS, _MIN_ROWS_FOR_ONE_SPLIT = 5, 20_000
_MIN_COMPARED_ROWS, _MAX_COMPARED_ROWS, _MAX_COMPARED_CELLS = 50, 1_000, 200_000


def safe_penalty(
    classifier: Any, X: Any, codes: np.ndarray, weights: Any, groups: Any = None
) -> dict[str, float]:
    """If the rows are few for the features, the arguments that held-out rows favour over C=1."""
    if X.shape[0] >= _SAFE_ROWS_A_FEATURE * X.shape[1]:
        return {}
    rows = np.arange(X.shape[0]) if weights is None else np.flatnonzero(weights)
    rows = np.random.default_rng(0).permutation(rows)[:_MAX_SEARCHED_ROWS]
    is_common = np.bincount(codes[rows]) >= _FOLDS
    if np.count_nonzero(is_common) < 2:
        return {}
    rows = np.sort(rows[is_common[codes[rows]]])
    X, y, weights = X[rows], codes[rows], None if weights is None else weights[rows]
    cv: Any = _FOLDS if len(rows) < _MIN_ROWS_FOR_ONE_SPLIT else 1 / _FOLDS
    if groups is not None:
        folds = np.unique(groups[rows], return_inverse=True)[1] % _FOLDS
        cv = [(np.flatnonzero(folds != x), np.flatnonzero(folds == x)) for x in np.unique(folds)]
        if any(len(np.unique(y[train])) < np.count_nonzero(is_common) for train, _ in cv):
            return {}
    # Accuracy is too flat to choose by, where the signal is weak.
    is_logistic = getattr(classifier, "loss", "log_loss") == "log_loss"
    kind, loss = (LogisticRegressionCV, "neg_log_loss") if is_logistic else (LinearSVCCV, _hinge)
    # A strong penalty must spare an SVM's intercept, which is what knows the commonest class.
    spared: Any = {} if is_logistic else {"intercept_scaling": 10.0}
    search = kind(Cs=_GRID, cv=cv, scoring=loss, tol=1e-2, device=classifier.device, **spared)
    best = float(np.ravel(search.fit(X, y, weights).C_)[0])
    return {"C": best, **spared} if best < 1 else {}


def _hinge(model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Minus the mean squared hinge loss."""
    scores = to_numpy(model.decision_function(X)).reshape(len(y), -1)
    signs = 2.0 * (y[:, None] == model.classes_[-scores.shape[1] :]) - 1
    losses = np.square(np.maximum(1 - signs * scores, 0)).sum(axis=1)
    return -float(np.average(losses, weights=sample_weight))


def note_mirrors(table: Any, names: list[str], y: np.ndarray) -> None:
    """Name the columns whose value alone gives the label, in a sample of every class's rows."""
    count = min(_MAX_COMPARED_ROWS, _MAX_COMPARED_CELLS // len(names))
    rows = np.random.default_rng(0).permutation(len(y))[: 100 * count]
    own = y[rows].tolist()
    sizes = Counter(own)
    rarity = np.random.default_rng(1).random(len(own)) * list(map(sizes.__getitem__, own))
    rows = rows[np.argsort(rarity)[:count]]
    if len(rows) < _MIN_COMPARED_ROWS or len(set(labels := y[rows].tolist())) < 2:
        return
    sample, mirrors = take_rows(table, rows), []
    for name in names:
        values = list(map(str, np.asarray(sample[name]).tolist()))
        pairs, totals = Counter(zip(values, labels, strict=True)), Counter(values)
        told = Counter[Any]()
        for (value, label), size in pairs.items():
            told[label] += size * (size > 1 and size >= 0.99 * totals[value])
        if all(told[x] >= 0.95 * size for x, size in Counter(labels).items() if size > 1) and any(
            told.values()
        ):
            mirrors.append(name)
    if mirrors:
        warn(
            f"The label can be read off {listing(mirrors)} alone. If that will not be known when "
            "you predict, pass --ignore for it."
        )
