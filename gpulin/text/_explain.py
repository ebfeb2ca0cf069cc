"""The features that weigh most in a linear model."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from gpulin import _validation as rules
from gpulin._arrays import read_features, to_numpy
from gpulin._arrays.unused import nonzero_rows
from gpulin.text._matrices import host_copy


def top_features(
    model: Any, n: int = 10, *, document: Any = None, feature_names: Any = None
) -> dict[Any, list[tuple[str, float]]]:
    """List the features that speak most for each class, or for one document's prediction.

    Parameters
    ----------
    model : fitted classifier
        A linear one, or a pipeline, search or `ThresholdClassifier` that ends in one.
    n : int, default=10
        The most features for a class. Only those in its favour count.
    document : text, row or None, default=None
        One input for `model`: text for a pipeline that starts with a vectorizer, or else one row.
        Only its predicted classes then count, and a strength is weight times value.
    feature_names : sequence of str, or None, default=None
        By default the names come from the pipeline or the training data frame, or are `x0`, `x1`
        and so on.

    Returns
    -------
    dict
        For each class, `(name, strength)` pairs from the strongest down.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from gpulin import Perceptron
    >>> from gpulin.text import CountVectorizer, top_features
    >>> model = make_pipeline(CountVectorizer(), Perceptron())
    >>> top_features(model.fit(["dull film", "great film"], ["neg", "pos"]))
    {'neg': [('dull', 1.0)], 'pos': [('great', 1.0)]}
    """
    rules.require("n", n, rules.COUNT)
    steps, classifier = _unwrap(model)
    weights = _weights(classifier)
    names = _names(steps, classifier, feature_names, weights.shape[1])
    classes = np.asarray(classifier.classes_).tolist()
    chosen = list(range(len(classes)))
    if document is not None:
        row = _transform(steps, document)
        predicted = to_numpy(model.predict(_as_batch(document)))[0]
        is_chosen = predicted == (1 if np.ndim(predicted) else classifier.classes_)
        chosen, entries = np.flatnonzero(is_chosen).tolist(), host_copy(read_features(row))
        columns, weights = entries.indices, weights[:, entries.indices] * entries.data
    else:
        columns = nonzero_rows(weights.T)
        weights = weights[:, columns]
    weights = np.vstack([-weights, weights]) if len(weights) == 1 else weights
    result = {}
    for index in chosen:
        strengths = weights[index]
        best = [i for i in np.argsort(-strengths, kind="stable")[:n] if strengths[i] > 0]
        result[classes[index]] = [
            (f"x{column}" if names is None else str(names[column]), float(strength))
            for column, strength in zip(columns[best], strengths[best], strict=True)
        ]
    return result


def _unwrap(model: Any) -> tuple[list[Any], Any]:
    """The transformers, and the classifier after them."""
    steps = []
    while True:
        check_is_fitted(model)
        if hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif hasattr(model, "thresholds_") and hasattr(model, "estimator_"):
            model = model.estimator_
        elif isinstance(model, Pipeline):
            *earlier, model = (step for _, step in model.steps if step not in (None, "passthrough"))
            steps += earlier
        else:
            return steps, model


def _weights(classifier: Any) -> np.ndarray:
    if not (hasattr(classifier, "coef_") and hasattr(classifier, "classes_")):
        raise ValueError(
            f"top_features needs a linear classifier, with coef_ and classes_, and "
            f"{type(classifier).__name__} is not one."
        )
    weights = classifier.coef_
    weights = weights.toarray() if scipy.sparse.issparse(weights) else to_numpy(weights)
    weights = np.atleast_2d(weights)
    if (
        hasattr(classifier, "feature_log_prob_")
        and classifier.feature_log_prob_.shape == weights.shape
    ):
        weights = weights - weights.mean(axis=0)  # naive Bayes weighs common words in every class
    return weights


def _names(steps: list[Any], classifier: Any, names: Any, width: int) -> Any:
    if names is None:
        for step in steps:
            if not hasattr(step, "get_feature_names_out"):
                raise ValueError(
                    f"{type(step).__name__} gives its features no names. Pass feature_names, or "
                    "use a vectorizer with a vocabulary."
                )
            names = step.get_feature_names_out(names)
    if names is None:
        names = getattr(classifier, "feature_names_in_", None)
    if names is not None and len(names) != width:
        raise ValueError(f"There are {len(names)} feature names for {width} features.")
    return names if names is None or isinstance(names, range) else np.asarray(names, dtype=object)


def _as_batch(document: Any) -> Any:
    dimensions = len(getattr(document, "shape", ()))
    is_numbers = dimensions == 1 and hasattr(document, "reshape") and document.dtype != object
    return document if dimensions == 2 else document.reshape(1, -1) if is_numbers else [document]


def _transform(steps: list[Any], document: Any) -> Any:
    row = _as_batch(document)
    for step in steps:
        row = step.transform(row)
    if (rows := read_features(row).shape[0]) != 1:
        raise ValueError(f"document must be one input, but it gives {rows} rows.")
    return row
