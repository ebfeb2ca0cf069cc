"""The linear model inside pipelines and calibration, and the rows that it knows nothing of."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from gpulin._arrays import Array, Place


def innermost(model: Any) -> Any:
    while isinstance(model, FrozenEstimator | Pipeline):
        model = model[-1] if isinstance(model, Pipeline) else model.estimator
    return model


def transformed(model: Any, X: Any) -> tuple[Any, Any]:
    """A fitted model's last step, and `X` as that one takes it."""
    while isinstance(model, FrozenEstimator) or type(model) is Pipeline:
        if isinstance(model, FrozenEstimator):
            model = model.estimator
        else:
            model, X = model[-1], model[:-1].transform(X) if len(model) > 1 else X
    return model, X


def deepest(model: Any, X: Any) -> tuple[Any, Any]:
    """`transformed`, and on into a calibrated model or a grid search."""
    model, X = transformed(model, X)
    if members := getattr(model, "calibrated_classifiers_", None):
        return deepest(members[0].estimator, X)
    return deepest(model.best_estimator_, X) if hasattr(model, "best_estimator_") else (model, X)


def unknown_rows(model: Any, X: Any, scores: Any, method: str) -> Array:
    """Flags for the rows that have no feature with a weight, and so score the intercept.

    `scores` are what `method` gave for them.
    """
    outer, (model, X) = model, deepest(model, X)
    if not all(hasattr(model, x) for x in ("coef_", "intercept_", "decision_function")):
        return np.zeros(len(scores), bool)
    if model is not outer or method != "decision_function":
        scores = model.decision_function(X)
    place = Place(scores)
    with place.active():
        intercept = place.put(np.atleast_1d(model.intercept_))
        distances = abs(place.put(scores).reshape(len(scores), -1) - intercept)
        return (distances <= 1e-6 * abs(intercept)).all(axis=1)  # float32 rounds it
