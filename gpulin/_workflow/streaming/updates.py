"""What a trained model needs for further rows: a way to go on, and new classes."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.pipeline import make_pipeline

from gpulin._estimators import LogisticRegression, SGDClassifier
from gpulin._storage.record import ModelRecord, label_array
from gpulin._validation import warn
from gpulin._workflow.reading import listing
from gpulin._workflow.streaming.anchored import anchored_fit, is_anchored, remember

# The fit of new classes holds their rows in memory, and as many of the old classes'.
_MAX_HELD_ENTRIES = 1 << 22
# SGD goes on from a certified model by small steps, as if it had seen this many rows.
# Features that no vectorizer has scaled need smaller ones still.
_ROWS_BEHIND, _UNSCALED_ROWS_BEHIND = 1e5, 1e6


def prepare_update(model: Any, name: str) -> None:
    if not is_anchored(model) and not hasattr(model, "partial_fit"):
        raise ValueError(
            f"{name} cannot be updated. Train it with --model svm, logistic, sgd, perceptron, nb "
            "or cnb, and without calibration or thresholds."
        )
    if getattr(model, "prune", 0):
        warn("An update does not prune, so the model will grow. For a small one, train anew.")
    if getattr(model, "class_weight", None) == "balanced":
        model.class_weight = None
        warn("Balanced class weights were for the earlier rows, and these get none.")


def _continued_by_sgd(record: ModelRecord) -> ModelRecord:
    """The same weights as a certified model's, in one that can take on classes."""
    *earlier, old = record.steps
    shared = {name: getattr(old, name) for name in ("class_weight", "fit_intercept", "device")}
    model: Any = SGDClassifier(getattr(old, "loss", "log_loss"), random_state=0, **shared)
    kept = ("coef_", "intercept_", "classes_", "n_features_in_", "_multilabel", "feature_sums_")
    vars(model).update({name: value for name, value in vars(old).items() if name in kept})
    count = len(old.classes_)
    is_softmax = (
        isinstance(old, LogisticRegression) and old._probability_loss(len(old.coef_)).coupled
    )
    if is_softmax and old.fit_intercept:
        # Equal scores stand for odds of 1 to `count - 1`, which is what a new output competes with.
        model.intercept_ = old.intercept_ - math.log(count - 1)
    model.t_, model.n_iter_ = _ROWS_BEHIND if earlier else _UNSCALED_ROWS_BEHIND, 0
    warn("For its new classes, the model goes on as an SGDClassifier, from the same weights.")
    return record._replace(model=make_pipeline(*earlier, model) if earlier else model)


def with_new_classes(record: ModelRecord, new: list[str]) -> tuple[ModelRecord, np.ndarray]:
    """The model's classes and then the `new` ones, in the same type."""
    classes = record.final.classes_
    if not new:
        return record, classes
    if record.multilabel:
        record = record._replace(label_names=record.names + new)
        added = np.arange(len(classes), len(classes) + len(new))
    elif isinstance(classes[0], str):
        added = label_array(new)
    elif classes.dtype.kind != "b" and all(name.removeprefix("-").isdecimal() for name in new):
        added = np.array(list(map(int, new)))
    else:
        raise ValueError(f"The model's classes are numbers, so it cannot take {listing(new)}.")
    warn(f"The model gains {'labels' if record.multilabel else 'classes'}: {listing(new)}.")
    return record._replace(positive=None), np.concatenate([classes, added])


def _are_new(classifier: Any, y: np.ndarray) -> Any:
    """For each row, whether it has a class or label that the classifier lacks."""
    classes = classifier.classes_
    return y[:, len(classes) :].any(axis=1) if y.ndim == 2 else ~np.isin(y, classes)


def update_old_classes(classifier: Any, X: Any, y: np.ndarray, weights: Any, rounds: int) -> None:
    if not is_anchored(classifier):  # counts may come in any order
        classifier.partial_fit(X, y, None, weights, extend=True)
        return
    counted = np.ones(len(y)) if weights is None else weights.copy()
    if (rows := ~_are_new(classifier, y)).any():
        y = y[:, : len(classifier.classes_)] if y.ndim == 2 else y
        counted[rows] = anchored_fit(classifier, X[rows], y[rows], counted[rows], rounds)
    remember(classifier, X, counted)


def add_new_classes(
    record: ModelRecord, rounds: Iterable[tuple[Any, np.ndarray, Any]]
) -> ModelRecord:
    """In one call, on a fair sample of the rows if they are many."""
    record = record if hasattr(record.final, "partial_fit") else _continued_by_sgd(record)
    classifier = record.final
    parts, entries, seen = [], np.zeros(2, int), set[Any]()
    for X, y, weights in rounds:
        is_new = _are_new(classifier, y)
        keys = list(map(bytes, y[:, len(classifier.classes_) :])) if y.ndim == 2 else y.tolist()
        is_first = np.array([key not in seen for key in keys])
        rows = is_first | (entries < _MAX_HELD_ENTRIES)[is_new.astype(int)]
        entries += np.bincount(is_new, np.diff(X.indptr) * rows, 2).astype(int)
        parts.append((X[rows], y[rows], (np.ones(len(y)) if weights is None else weights)[rows]))
        seen.update(keys)
    matrices, *rest = zip(*parts, strict=True)
    y, weights = map(np.concatenate, rest)
    classifier.partial_fit(scipy.sparse.vstack(matrices), y, None, weights, extend=True)
    return record
