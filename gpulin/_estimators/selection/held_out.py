"""Each row's scores from a model that did not train on it."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

from gpulin import _validation as rules
from gpulin._arrays import to_host_matrix, to_numpy
from gpulin._estimators.core.certified import CertifiedModel
from gpulin._estimators.core.labels import Labels, read_labels, row_count
from gpulin._estimators.core.training_set import MIN_GROUP, Part
from gpulin._estimators.core.weights import read_sample_weight
from gpulin._estimators.selection.fold_scores import matrix_scores
from gpulin._estimators.selection.folds import (
    Fold,
    cut_folds,
    development_set,
    in_runs,
    take_rows,
    warn_of_missing_classes,
)
from gpulin._estimators.selection.search import Given, Search, fold_paths
from gpulin._scoring import top_k
from gpulin._state import is_public


class HeldOut(NamedTuple):
    rows: np.ndarray
    """Their numbers. A splitter may hold a row out never, or several times."""
    scores: np.ndarray
    """(n, outputs). A class that the fold's model never saw scores minus infinity."""
    labels: Labels
    weights: np.ndarray
    columns: np.ndarray | None = None
    """If only each row's best `scores` were kept: their labels, best first."""


def fitted_copy(estimator: Any, given: Given) -> Any:
    model, (X, y, sample_weight, groups) = clone(estimator), given
    name, final = model.steps[-1] if hasattr(model, "steps") else ("", model)
    # A search may want the groups, unless its folds are only a number.
    splitter = getattr(final, "cv", None)
    if isinstance(model, FrozenEstimator) or not hasattr(splitter, "split"):
        groups = None
    if groups is not None and isinstance(final, CalibratedClassifierCV):
        # It would hand them to its estimator, and not to its splitter.
        y = to_numpy(y)
        final.cv = cut_folds(splitter, np.empty((len(y), 1)), y, groups, stratify=True)
        model = fitted_copy(model, given._replace(groups=None))
        (model[-1] if name else model).cv = splitter
        return model
    more, prefix = {"sample_weight": sample_weight, "groups": groups}, name and f"{name}__"
    return model.fit(X, y, **{prefix + key: x for key, x in more.items() if x is not None})


def output_scores(model: Any, X: Any, classes: np.ndarray, method: str) -> np.ndarray:
    """(n, outputs) on the host, from a model that may know only some of the `classes`."""
    scores = to_numpy(getattr(model, method)(X)).astype(float)
    if len(model.classes_) == len(classes):
        return scores.reshape(len(scores), -1)
    aligned = np.full((len(scores), len(classes)), -np.inf)
    columns = np.searchsorted(classes, model.classes_)
    aligned[:, columns] = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    return aligned


def _best_scores(model: Any, X: Any, classes: np.ndarray, method: str, best: int) -> np.ndarray:
    """All of them, if `best` is 0. Otherwise that many labels, and then their scores."""
    if not best:
        return output_scores(model, X, classes, method)
    blocks = (output_scores(model, run, classes, method) for run in in_runs(X, len(classes)))
    return np.concatenate([np.hstack(top_k(scores, best)) for scores in blocks])


def held_out_scores(
    model: Any, given: Given, cv: Any, method: str = "decision_function", best: int = 0
) -> HeldOut:
    """From copies of a `model` that has been fitted on `given`, or from itself on other rows.

    `best` keeps only that many of each row's scores, for several labels a row.
    """
    X, y, sample_weight, groups = given
    is_new = isinstance(model, FrozenEstimator) and rules.COUNT.accepts(cv) and groups is None
    if development := development_set(cv, groups):
        (X, y), sample_weight, is_new = development, None, True
    y = to_host_matrix(y)  # for the splitters
    if is_new:
        scores = _best_scores(model, X, model.classes_, method, best)
        labels, rows = read_labels(y, len(scores), model.classes_), np.arange(len(scores))
    else:
        labels = read_labels(y, row_count(y), model.classes_)
    weights = to_numpy(read_sample_weight(sample_weight, np.empty((row_count(y), 0))))
    if not is_new:
        own_weights = None if sample_weight is None else weights
        y = labels.stored.tocsr() if labels.is_sparse else labels.values
        on_host = Given(X, y, own_weights, None if groups is None else to_numpy(groups))
        rows, scores = _by_folds(model, on_host, labels, cv, method, best)
    own = labels.with_rows(labels.by_row[rows])
    if best:
        return HeldOut(rows, scores[:, best:], own, weights[rows], scores[:, :best].astype(int))
    # Two classes have a probability each, and one output.
    return HeldOut(rows, scores[:, -labels.outputs :], own, weights[rows])


def _by_folds(
    model: Any, given: Given, labels: Labels, cv: Any, method: str, best: int
) -> tuple[np.ndarray, np.ndarray]:
    (X, y, weights, groups), ones = given, np.ones(given.y.shape[0])
    folds = cut_folds(cv, np.empty((len(ones), 1)), y, groups, stratify=True)
    if not best:  # for a shared threshold, a rare label makes no difference
        warn_of_missing_classes(labels, [labels.class_totals(x.weights(ones)) for x in folds])
    folds = [fold for fold in folds if y.ndim == 2 or np.ptp(labels.codes[fold.train])]
    if not folds:
        raise ValueError("Every fold has only one class to train on. Shuffle the rows.")
    samples = ones if weights is None else weights
    is_whole = all(labels.class_totals(fold.weights(samples)).all() for fold in folds)
    blocks = []
    # Many labels are mostly rare ones, for which a plain fit has a quicker way.
    is_few = not labels.multilabel or (labels.outputs < MIN_GROUP and not best)
    if is_whole and is_few and method == "decision_function" and _trains_folds_at_once(model):
        blocks = _folds_at_once(clone(model), given, folds)
    for train, held_out in folds[len(blocks) :]:
        more = (None if x is None else x[train] for x in (weights, groups))
        own = fitted_copy(model, Given(take_rows(X, train), y[train], *more))
        blocks.append(_best_scores(own, take_rows(X, held_out), labels.classes, method, best))
    return np.concatenate([fold.held_out for fold in folds]), np.concatenate(blocks)


def _trains_folds_at_once(model: Any) -> bool:
    """Whether its fit is one problem of the shared kind, at one finite strength."""
    if not isinstance(model, CertifiedModel) or isinstance(model, Search):
        return False
    if type(model)._train is not CertifiedModel._train or not is_public(type(model)):
        return False
    return np.ndim(model._strength()) == 0 and 0 < model._strength() < np.inf


def _folds_at_once(model: CertifiedModel, given: Given, folds: list[Fold]) -> list[np.ndarray]:
    """As in a search, over one copy of `X`, in which held-out rows have no weight."""
    data = model._read_training_set(given.X, given.y, given.sample_weight)
    of_loss, of_penalty = model._balance(data)
    blocks: list[Any] = [None] * len(folds)
    with (
        model._on_used_features(data) as (data, _),
        model._on_device(data, fits=len(folds)) as data,
        model._stopping(len(folds)) as stopping,
    ):
        part = data.map(Part.uploaded).parts.total(Part.uploaded)
        assert part.matrix
        for group, _, solution in fold_paths(model, part, folds, [of_loss / of_penalty], stopping):
            model._report(solution, " on a fold")
            scores = matrix_scores(part.matrix, solution.weights, model._bias())
            by_fold = zip(folds[group], np.split(scores, len(folds[group]), axis=1), strict=True)
            blocks[group] = [own[fold.held_out].astype(float) for fold, own in by_fold]
        # Leaving the block widens the weights, so there have to be some.
        model._store(solution.weights[:, : data.targets.outputs], model._bias(), data.targets)
    return blocks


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
