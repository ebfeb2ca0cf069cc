"""Each row's scores from a model that did not train on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

from gpulin import _validation as rules
from gpulin._arrays import to_host_matrix, to_numpy
from gpulin._estimators.core.labels import Labels, read_labels, row_count
from gpulin._estimators.core.weights import host_weights
from gpulin._estimators.selection.calibration import fitted_member, with_members
from gpulin._estimators.selection.copies import first_copies
from gpulin._estimators.selection.folds import (
    Fold,
    Given,
    HeldOut,
    cut_folds,
    development_set,
    fold_count,
    in_runs,
    take_rows,
    warn_of_missing_classes,
)
from gpulin._estimators.selection.wrappers import deepest, transformed, unknown_rows
from gpulin._scoring import top_k

Scored = tuple[np.ndarray, np.ndarray]
"""Some rows' scores, and flags for those with no known feature."""


def fitted_copy(estimator: Any, given: Given) -> Any:
    model, (X, y, sample_weight, groups) = clone(estimator), given
    if isinstance(model, FrozenEstimator):
        return model
    name, final = model.steps[-1] if hasattr(model, "steps") else ("", model)
    # A search may want the groups, unless its folds are only a number.
    if not hasattr(getattr(final, "cv", None), "split"):
        groups = None
    with config_context(enable_metadata_routing=False):  # the caller's request was for this
        if type(final) is CalibratedClassifierCV and final.estimator is not None:
            if name:
                model.steps[-1] = (name, _Calibrating(final, sample_weight, groups))
                model.fit(X, y).steps[-1] = (name, final)
                return model
            return _calibrated(final, given._replace(groups=groups))
        more, prefix = {"sample_weight": sample_weight, "groups": groups}, name and f"{name}__"
        return model.fit(X, y, **{prefix + key: x for key, x in more.items() if x is not None})


@dataclass
class _Calibrating:
    """The last step of a pipeline, while that is fitted."""

    model: CalibratedClassifierCV
    sample_weight: Any
    groups: Any

    def fit(self, X: Any, y: Any) -> None:
        _calibrated(self.model, Given(X, y, self.sample_weight, self.groups))


def _calibrated(model: CalibratedClassifierCV, given: Given) -> CalibratedClassifierCV:
    """Its own fit would part copies, give `groups` to the estimator, and misread some classes."""
    model._validate_params()
    inner, cv = model.estimator, fold_count(model.cv)
    method = "decision_function" if hasattr(inner, "decision_function") else "predict_proba"
    given = _on_host(given)
    if given.y.ndim > 1:
        raise ValueError("CalibratedClassifierCV is for one class a row.")
    if isinstance(inner, FrozenEstimator) or model.ensemble is False:
        own = fitted_copy(inner, given)
        held = held_out_scores(own, given, cv, method)
        return with_members(model, [fitted_member(own, held, model.method)])
    members = []
    for train, held_out in cut_folds(cv, given.X, given.y, given.groups, stratify=True):
        if len(np.unique(given.y[train])) < len(np.unique(given.y)):
            raise ValueError("A fold lacks a rare class. Calibrate with ensemble=False.")
        own, rest = fitted_copy(inner, _of_rows(given, train)), _of_rows(given, held_out)
        held = held_out_scores(FrozenEstimator(own), rest._replace(groups=None), 1, method)
        members.append(fitted_member(own, held, model.method))
    return with_members(model, members)


def _on_host(given: Given) -> Given:
    """All but `X`, for the splitters."""
    X, y, sample_weight, groups = given
    if sample_weight is not None:
        sample_weight = host_weights(sample_weight, row_count(y))
    labels = read_labels(to_host_matrix(y), row_count(y))
    y = labels.by_row.tocsr() if labels.is_sparse else labels.values
    return Given(X, y, sample_weight, None if groups is None else to_numpy(groups))


def _of_rows(given: Given, rows: np.ndarray) -> Given:
    return Given(take_rows(given.X, rows), *(None if x is None else x[rows] for x in given[1:]))


def _scored(model: Any, X: Any, classes: np.ndarray, method: str, best: int = 0) -> Scored:
    """On the host, from a model that may know only some of the `classes`.

    With `best`, a row has that many labels, and then their scores.
    """
    if best:
        runs = (_scored(model, run, classes, method)[0] for run in in_runs(X, len(classes)))
        kept = np.concatenate([np.hstack(top_k(scores, best)) for scores in runs])
        return kept, np.zeros(len(kept), bool)
    model, X = transformed(model, X)
    scores = getattr(model, method)(X)
    is_unknown = to_numpy(unknown_rows(model, X, scores, method))
    scores = to_numpy(scores).astype(float)
    if len(model.classes_) == len(classes):
        return scores.reshape(len(scores), -1), is_unknown
    aligned = np.full((len(scores), len(classes)), -np.inf)
    columns = np.searchsorted(classes, model.classes_)
    aligned[:, columns] = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    return aligned, is_unknown


def held_out_scores(
    model: Any, given: Given, cv: Any, method: str = "decision_function", best: int = 0
) -> HeldOut:
    """From copies of a `model` that has been fitted on `given`, or from itself on other rows.

    `best` keeps only that many of each row's scores, for several labels a row.
    """
    is_new = isinstance(model, FrozenEstimator) and rules.COUNT.accepts(cv) and given.groups is None
    if development := development_set(cv, given.groups):
        given, is_new = Given(*development, None, None), True
    if is_new:
        model, X = transformed(model, given.X)
        given = given._replace(X=X)
    # Rows are copies if the model sees them so, whatever their letter case or ignored columns.
    features, count = deepest(model, given.X)[1], row_count(given.y)
    firsts = first_copies(features)
    if is_new:
        rows = np.arange(count)
        scores, is_unknown = _scored(model, given.X, model.classes_, method, best)
        labels = read_labels(to_host_matrix(given.y), len(scores), model.classes_)
    else:
        labels = read_labels(to_host_matrix(given.y), count, model.classes_)
        given = _on_host(given)
        folds = cut_folds(
            cv, features, given.y, given.groups, stratify=True, find_copies=lambda _: firsts
        )
        rows, scores, is_unknown = _by_folds(model, given, labels, folds, method, best)
    return HeldOut(
        rows,
        scores[:, best or -labels.outputs :],  # two classes have a probability each, and one output
        labels.with_rows(labels.by_row[rows]),
        host_weights(given.sample_weight, count)[rows],
        rows if firsts is None else firsts[rows],
        is_unknown,
        scores[:, :best].astype(int) if best else None,
    )


def _by_folds(
    model: Any, given: Given, labels: Labels, folds: list[Fold], method: str, best: int
) -> tuple[np.ndarray, ...]:
    ones = np.ones(given.y.shape[0])
    if not best:  # for a shared threshold, a rare label makes no difference
        warn_of_missing_classes(labels, [labels.class_totals(x.weights(ones)) for x in folds])
    folds = [fold for fold in folds if labels.multilabel or np.ptp(labels.codes[fold.train])]
    if not folds:
        raise ValueError("Every fold has only one class to train on. Shuffle the rows.")
    blocks = []
    for train, held_out in folds:
        own = fitted_copy(model, _of_rows(given, train))
        blocks.append(_scored(own, take_rows(given.X, held_out), labels.classes, method, best))
    by_kind = ([fold.held_out for fold in folds], *zip(*blocks, strict=True))
    return tuple(map(np.concatenate, by_kind))


def suspects(held: HeldOut) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows whose labels the scores speak against, the likeliest mistake first.

    Also gives the class that beats each row's own, or the label that most wants adding or
    removing, and how strongly.
    """
    scores, labels, each = held.scores, held.labels, np.arange(len(held.rows))
    if labels.multilabel or labels.outputs == 1:
        against = -labels.encoded() * scores
        rivals = against.argmax(axis=1) if labels.multilabel else 1 - labels.codes
        leads = against.max(axis=1)
    else:
        rivals, own = scores.argmax(axis=1), scores[each, labels.codes]
        # A row that is only hard has its own class next, where a wrong label lies far down.
        leads = (scores[each, rivals] - own) * np.log2(1 + (scores > own[:, None]).sum(axis=1))
    # A fold that never saw a class cannot judge its rows.
    wrong = np.flatnonzero((leads > 0) & (leads < np.inf))
    order = wrong[np.argsort(-leads[wrong], kind="stable")]
    return held.rows[order], rivals[order], leads[order]
