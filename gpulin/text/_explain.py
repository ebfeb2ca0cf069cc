"""The features that weigh most in a linear model, or in one of its predictions."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from gpulin import _validation as rules
from gpulin._arrays import read_features, to_numpy
from gpulin._arrays.unused import nonzero_rows
from gpulin.text._feature_names import all_names, flat_steps, reads_terms, term_names
from gpulin.text._matrices import host_copy

Strengths = list[tuple[str, float]]
# As a share of a score's largest term.
_FLOAT64_NOISE = 1e-13


def top_features(
    model: Any,
    n: int = 10,
    *,
    document: Any = None,
    against: bool = False,
    feature_names: Any = None,
) -> dict[Any, Strengths]:
    """List the features that speak most for each class, or for one document's prediction.

    Parameters
    ----------
    model : fitted classifier
        A linear one, or a pipeline, search, `ThresholdClassifier` or `CalibratedClassifierCV` that
        ends in one.
    n : int, default=10
        The most features in a class's favour.
    document : text, row or None, default=None
        One input for `model`: text for a pipeline that starts with a vectorizer, or else one row.
        Only its predicted classes then count, or its best one if the model abstains, and a strength
        is weight times value.
    against : bool, default=False
        Also list up to `n` features that speak against a class, with negative strengths. A document
        that gets none of several labels is then explained by the nearest.
    feature_names : sequence of str, or None, default=None
        By default the names come from the pipeline or the training data frame, or are `x0`, `x1`
        and so on.

    Returns
    -------
    dict
        For each class, `(name, strength)` pairs from the highest strength down.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from gpulin import Perceptron
    >>> from gpulin.text import CountVectorizer, top_features
    >>> model = make_pipeline(CountVectorizer(), Perceptron(batch_size=1))
    >>> top_features(model.fit(["dull film", "great film"], ["neg", "pos"]))
    {'neg': [('dull', 1.0)], 'pos': [('great', 1.0)]}
    >>> top_features(model, document="Great, great, but dull", against=True)
    {'pos': [('great', 2.0), ('dull', -1.0)]}
    """
    rules.require("n", n, rules.COUNT)
    rules.require("against", against, rules.FLAG)
    if document is None:
        parts = list(_linear_parts(model, []))
        classes = np.asarray(model.classes_).tolist()
        tables = [part.weighted(None, None, feature_names) for part in parts]
        return {x: _strongest(tables, x, n, against) for x in classes}
    X = _as_batch(document)
    features = _transform(flat_steps(model)[:-1], X)
    found = list(islice(explain(model, X, features, n, against, feature_names), 2))
    if len(found) != 1:
        raise ValueError(f"document must be one input, but it has {np.shape(X)[0]} rows.")
    return found[0]


def explain(
    model: Any, X: Any, features: Any, n: int, against: bool, feature_names: Any
) -> Iterator[dict[Any, Strengths]]:
    """The reasons for each row of `X`, which a pipeline's transformers make into `features`."""
    *steps, final = flat_steps(model)
    parts = list(_linear_parts(final, steps))
    predicted, classes = to_numpy(final.predict(features)), np.asarray(final.classes_).tolist()
    matrices = [
        host_copy(read_features(_transform(x.steps[len(steps) :], features))) for x in parts
    ]
    documents = list(X) if any(reads_terms(x.steps) for x in parts) else None
    scores = None
    for row, answer in enumerate(predicted.tolist()):
        if predicted.ndim == 2:
            chosen = [classes[label] for label in np.flatnonzero(answer)]
        else:
            chosen = [classes[classes.index(answer)]] if answer in classes else []
        if not chosen and (against or predicted.ndim == 1):
            scores = to_numpy(final.decision_function(features)) if scores is None else scores
            chosen = [classes[scores[row].argmax() if scores.ndim == 2 else int(scores[row] > 0)]]
        document = None if documents is None else documents[row]
        tables = []
        for part, matrix in zip(parts, matrices, strict=True):
            own = slice(*matrix.indptr[row : row + 2])
            entries = matrix.indices[own], matrix.data[own]
            tables.append(part.weighted(entries, document, feature_names))
        yield {x: _strongest(tables, x, n, against) for x in chosen}


class _Table(NamedTuple):
    """The strengths of some features, in one linear model."""

    part: "_Linear"
    columns: np.ndarray
    strengths: Any
    """An array, or a CSR matrix."""
    document: Any
    names: Any

    def of_class(self, label: Any) -> np.ndarray:
        classes = self.part.classes
        if label not in classes:
            return np.zeros(len(self.columns))
        is_binary = self.strengths.shape[0] == 1
        own = to_numpy(self.strengths[[0 if is_binary else classes.index(label)]])[0]
        return -own if is_binary and label != classes[1] else own

    def name(self, places: np.ndarray) -> list[str]:
        columns = self.columns[places].tolist()
        if self.names is not None:
            return [str(self.names[column]) for column in columns]
        if self.document is not None and reads_terms(self.part.steps):
            return term_names(self.part.steps[0], self.document, columns)
        return [f"x{column}" for column in columns]


class _Linear(NamedTuple):
    """A linear classifier, and the transformers before it."""

    steps: list[Any]
    classifier: Any
    classes: list[Any]
    factors: Any = 1.0
    """What calibration multiplies each output by, and its share of an ensemble."""

    def weighted(self, entries: Any, document: Any, names: Any) -> _Table:
        """Its weights or, given a row's columns and values, their products with those."""
        classifier = self.classifier
        weights: Any = classifier.coef_
        is_sparse = scipy.sparse.issparse(weights)
        weights = weights.tocsr() if is_sparse else np.atleast_2d(to_numpy(weights))
        if entries is None:
            columns, values = nonzero_rows(weights.T), 1
        else:
            columns, values = entries
            if (least := getattr(classifier, "binarize", None)) is not None:
                values = values > least
        strengths = weights[:, columns]
        if np.shape(getattr(classifier, "feature_log_prob_", ())) == weights.shape:
            # Naive Bayes weighs common words in every class.
            strengths = to_numpy(strengths) - to_numpy(strengths).mean(axis=0)
        if scipy.sparse.issparse(strengths) and entries is None:
            scales = np.broadcast_to(np.ravel(self.factors), strengths.shape[0])
            strengths = scipy.sparse.diags_array(scales) @ scipy.sparse.csr_array(strengths)
        else:
            strengths = to_numpy(strengths) * values
            if entries is not None:
                strengths = _without_noise(strengths, weights.dtype, classifier)
            strengths = strengths * self.factors
        if names is None and (entries is None or not reads_terms(self.steps)):
            names = all_names(self.steps)
            names = getattr(classifier, "feature_names_in_", None) if names is None else names
        if names is not None and len(names) != weights.shape[1]:
            raise ValueError(
                f"There are {len(names)} feature names for {weights.shape[1]} features."
            )
        names = names if isinstance(names, range | list | None) else np.asarray(names, object)
        return _Table(self, columns, strengths, document, names)


def _without_noise(strengths: np.ndarray, dtype: np.dtype, classifier: Any) -> np.ndarray:
    """Terms too small to change the score are what rounding has left of a weight of zero."""
    sizes, intercepts = np.abs(strengths), to_numpy(getattr(classifier, "intercept_", 0.0))
    intercepts = np.nan_to_num(np.abs(intercepts), posinf=0).reshape(-1, 1)
    largest = np.maximum(sizes.max(axis=1, keepdims=True, initial=0), intercepts)
    share = np.finfo(np.float32).eps if dtype == np.float32 else _FLOAT64_NOISE
    return np.where(sizes < share * largest, 0, strengths)


def _strongest(tables: list[_Table], label: Any, n: int, against: bool) -> Strengths:
    if len(tables) == 1:
        strengths, name = tables[0].of_class(label), tables[0].name
    else:  # the members of an ensemble may each have their own vocabulary
        totals = Counter[str]()
        for table in tables:
            own = table.name(np.arange(len(table.columns)))
            totals.update(dict(zip(own, table.of_class(label).tolist(), strict=True)))
        strengths, names = np.array(list(totals.values())), list(totals)

        def name(places: np.ndarray) -> list[str]:
            return [names[place] for place in places]

    order = np.flatnonzero(strengths)
    order = order[np.argsort(-strengths[order], kind="stable")]
    places = np.append(
        order[strengths[order] > 0][:n], order[(strengths[order] < 0) & against][-n:]
    )
    return list(zip(name(places), strengths[places].tolist(), strict=True))


def _linear_parts(model: Any, steps: list[Any]) -> Iterator[_Linear]:
    """There are several only in a calibrated ensemble."""
    check_is_fitted(model)
    if isinstance(model, FrozenEstimator):
        yield from _linear_parts(model.estimator, steps)
    elif isinstance(model, Pipeline):
        *earlier, final = flat_steps(model)
        yield from _linear_parts(final, steps + earlier)
    elif hasattr(model, "best_estimator_"):
        yield from _linear_parts(model.best_estimator_, steps)
    elif hasattr(model, "thresholds_") and hasattr(model, "estimator_"):
        yield from _linear_parts(model.estimator_, steps)
    elif members := getattr(model, "calibrated_classifiers_", None):
        for member in members:
            slopes = np.array([[_slope(x) / len(members)] for x in member.calibrators])
            if member.method == "temperature" and len(model.classes_) == 2:
                slopes *= 2  # the two classes have the scores -s and s
            for part in _linear_parts(member.estimator, steps):
                classes = part.classes
                if not set(classes) <= set(model.classes_.tolist()):  # it was given numbers
                    classes = model.classes_[classes].tolist()
                yield part._replace(classes=classes, factors=part.factors * slopes)
    elif hasattr(model, "coef_") and hasattr(model, "classes_"):
        yield _Linear(steps, model, np.asarray(model.classes_).tolist())
    else:
        raise ValueError(
            f"top_features needs a linear classifier, with coef_ and classes_, and "
            f"{type(model).__name__} is not one."
        )


def _slope(calibrator: Any) -> float:
    """Of a temperature, of Platt's sigmoid, or else 1."""
    return float(getattr(calibrator, "beta_", -getattr(calibrator, "a_", -1.0)))


def _as_batch(document: Any) -> Any:
    dimensions = len(getattr(document, "shape", ()))
    is_numbers = dimensions == 1 and hasattr(document, "reshape") and document.dtype != object
    return document if dimensions == 2 else document.reshape(1, -1) if is_numbers else [document]


def _transform(steps: list[Any], X: Any) -> Any:
    for step in steps:
        X = step.transform(X)
    return X
