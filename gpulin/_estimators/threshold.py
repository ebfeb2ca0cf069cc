"""A classifier with its own threshold for each label."""

import copy
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from gpulin import _validation as rules
from gpulin import metrics
from gpulin._arrays import Array, Place, is_dask, to_host_matrix, to_numpy
from gpulin._estimators.cut_points import Aim, class_thresholds, label_thresholds
from gpulin._estimators.folds import cut_folds, development_set, take_rows, warn_of_missing_classes
from gpulin._estimators.labels import Labels, label_array, read_labels
from gpulin._estimators.on_dask import lazy_on_dask
from gpulin._estimators.weights import read_sample_weight
from gpulin._state import Stateful


class ThresholdClassifier(Stateful, ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Predict a label where a classifier's score is above that label's threshold.

    Thresholds are given, or chosen on held-out scores: by default for the best F1. Of several
    classes, the one furthest above its own threshold wins. Pass at most one of `threshold`,
    `min_precision` and `min_recall`. Held-out scores flatter the thresholds that were chosen on
    them, so new data usually falls a little short of `precision_`, `recall_` and `f1_`.

    Parameters
    ----------
    estimator : classifier
        Any that has `decision_function`, or a pipeline that ends in one. Only copies are trained.
    threshold : float, array of shape (n_outputs,), or None, default=None
        Fixed thresholds, in the units of `decision_function`.
    min_precision : float or None, default=None
        Choose the best recall that has this precision, and warn if none has.
    min_recall : float or None, default=None
        Choose the best precision that has this recall, and warn if none has.
    keep_top_label : bool, default=False
        For multilabel data: always predict the label with the highest score too.
    fallback : label or None, default=None
        For three classes or more: the prediction for a row that is above no threshold.
    cv : int, float, splitter, list of folds, tuple (X, y) or None, default=5
        Where held-out scores come from: a number of folds, a share of the rows, a scikit-learn
        splitter, a list of `(train, held_out)` row numbers, or a development set. None goes with
        `threshold`, and measures nothing.

    Attributes
    ----------
    estimator_ : classifier
        The copy of `estimator` that was trained on all the rows.
    thresholds_ : ndarray of shape (n_outputs,)
        One for two classes, which is that of `classes_[1]`; otherwise one for each class or label.
    precision_ : ndarray of shape (n_outputs,)
        The precision of each output's predictions on the held-out scores. NaN if `cv` is None.
    recall_ : ndarray of shape (n_outputs,)
        The recall of each output's predictions on the held-out scores. NaN if `cv` is None.
    f1_ : ndarray of shape (n_outputs,)
        The F1 of each output's predictions on the held-out scores. NaN if `cv` is None.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes or, for multilabel data, the labels' numbers from 0.
    n_features_in_ : int
        The number of features seen in training. It exists only if `estimator_` has it.
    feature_names_in_ : ndarray of shape (n_features,)
        The features' names. It exists only if `estimator_` has it.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from gpulin import LogisticRegression, ThresholdClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = ThresholdClassifier(LogisticRegression(), min_precision=0.99).fit(X, y)
    >>> bool(model.precision_[0] >= 0.99), bool(model.thresholds_[0] > 0)
    (True, True)
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {
        "min_precision": rules.NONE | rules.SHARE,
        "min_recall": rules.NONE | rules.SHARE,
        "keep_top_label": rules.FLAG,
    }

    estimator: Any
    threshold: Any
    min_precision: float | None
    min_recall: float | None
    keep_top_label: bool
    fallback: Any
    cv: Any

    def __init__(
        self,
        estimator: Any,
        *,
        threshold: Any = None,
        min_precision: float | None = None,
        min_recall: float | None = None,
        keep_top_label: bool = False,
        fallback: Any = None,
        cv: Any = 5,
    ) -> None:
        rules.store_arguments(locals())

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = copy.copy(inner.input_tags)
        tags.classifier_tags = copy.copy(inner.classifier_tags or tags.classifier_tags)
        return tags

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.estimator_.feature_names_in_

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train on all the rows, and on each fold for held-out scores."""
        if is_dask(X):
            raise ValueError("ThresholdClassifier does not train on Dask input.")
        with self._draft() as draft:
            draft.estimator_ = _fitted(self.estimator, X, y, sample_weight, groups)
            y = to_host_matrix(y)  # for the splitters
            labels = read_labels(y, len(to_numpy(y)), draft.estimator_.classes_)
            draft.classes_, draft._multilabel = labels.classes, labels.multilabel
            self._check_task(labels)
            if self.threshold is not None:
                draft.thresholds_ = self._given_thresholds(labels.outputs)
            draft.precision_, draft.recall_, draft.f1_ = np.full((3, labels.outputs), np.nan)
            if self.cv is not None:
                draft._choose_thresholds(*draft._held_out(X, labels, sample_weight, groups))
        return self

    def _check_arguments(self) -> None:
        super()._check_arguments()
        if not hasattr(self.estimator, "decision_function"):
            raise ValueError(f"estimator needs decision_function, which {self.estimator!r} lacks.")
        if sum(x is not None for x in (self.threshold, self.min_precision, self.min_recall)) > 1:
            raise ValueError("Pass only one of threshold, min_precision and min_recall.")
        if self.cv is None and self.threshold is None:
            raise ValueError("Choosing thresholds needs held-out scores. Pass cv, or a threshold.")

    def _check_task(self, labels: Labels) -> None:
        if self.keep_top_label and not labels.multilabel:
            raise ValueError("keep_top_label is for several labels a row, but y has one.")
        if self.fallback is not None and (labels.multilabel or labels.outputs == 1):
            raise ValueError("fallback is for three classes or more, with one to a row.")

    def _given_thresholds(self, outputs: int) -> np.ndarray:
        try:
            thresholds = np.broadcast_to(to_numpy(self.threshold).astype(float), outputs)
        except (TypeError, ValueError):
            thresholds = np.array([np.nan])
        if not np.isfinite(thresholds).all():
            raise ValueError(
                f"threshold must be a finite number, or {outputs} of them, not {self.threshold!r}."
            )
        return thresholds.copy()

    def _held_out(
        self, X: Any, labels: Labels, sample_weight: Any, groups: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Scores, whether each label is present, and the rows' weights."""
        if development := development_set(self.cv, groups):
            scores = self._aligned_scores(self.estimator_, development[0])
            y = to_host_matrix(development[1])
            present = read_labels(y, len(scores), self.classes_).encoded() > 0
            return scores, present, np.ones(len(scores))
        y, weights = labels.values, to_numpy(read_sample_weight(sample_weight, labels.codes))
        folds = cut_folds(self.cv, np.empty((len(y), 1)), y, groups, stratify=True)
        warn_of_missing_classes(
            labels, [labels.class_totals(x.weights(np.ones(len(y)))) for x in folds]
        )
        folds = [fold for fold in folds if y.ndim == 2 or np.ptp(labels.codes[fold.train])]
        if not folds:
            raise ValueError("Every fold has only one class to train on. Shuffle the rows.")
        blocks = []
        for train, held_out in folds:
            own_weights = None if sample_weight is None else weights[train]
            own_groups = None if groups is None else to_numpy(groups)[train]
            model = _fitted(self.estimator, take_rows(X, train), y[train], own_weights, own_groups)
            blocks.append(self._aligned_scores(model, take_rows(X, held_out)))
        rows = np.concatenate([fold.held_out for fold in folds])
        return np.concatenate(blocks), labels.encoded()[rows] > 0, weights[rows]

    def _aligned_scores(self, model: Any, X: Any) -> np.ndarray:
        """(n, k) on the host. A class that the model never saw scores minus infinity."""
        scores = to_numpy(model.decision_function(X)).astype(float)
        if len(model.classes_) == len(self.classes_):
            return scores.reshape(len(scores), -1)
        aligned = np.full((len(scores), len(self.classes_)), -np.inf)
        columns = np.searchsorted(self.classes_, model.classes_)
        aligned[:, columns] = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        return aligned

    def _choose_thresholds(
        self, scores: np.ndarray, present: np.ndarray, weights: np.ndarray
    ) -> None:
        if self.threshold is None:
            given = (present, scores, weights, Aim(self.min_precision, self.min_recall))
            if self._multilabel or scores.shape[1] == 1:
                self.thresholds_ = label_thresholds(*given)
            else:
                self.thresholds_ = class_thresholds(*given, may_abstain=self.fallback is not None)
        decided = self._decide(np, scores)
        if not self._multilabel:
            decided = decided[:, None] == np.arange(len(self.classes_))[-scores.shape[1] :]
        options: dict[str, Any] = {"average": None, "sample_weight": weights, "zero_division": 0}
        options |= {"labels": [True]} if scores.shape[1] == 1 else {}
        self.precision_, self.recall_, self.f1_ = (
            metric(present, decided, **options)
            for metric in (metrics.precision_score, metrics.recall_score, metrics.f1_score)
        )
        for name, reached in (("min_precision", self.precision_), ("min_recall", self.recall_)):
            missed = reached < (getattr(self, name) or 0) - 1e-9
            if missed.any():
                must_answer = len(missed) > 1 and not self._multilabel and self.fallback is None
                hint = ", and fallback" * (must_answer and name == "min_precision")
                rules.warn(
                    f"{name}={getattr(self, name)} was not reached on held-out rows for "
                    f"{self.classes_[-len(missed) :][missed].tolist()[:10]}. "
                    f"See {name[4:]}_{hint}."
                )

    def _decide(self, xp: Any, scores: Array) -> Array:
        """An indicator matrix, or positions in `classes_`, where one past the end is `fallback`."""
        margins = scores - xp.asarray(self.thresholds_)
        if self._multilabel:
            top = scores.argmax(axis=1)[:, None] == xp.arange(scores.shape[1])
            return ((margins > 0) | (top & bool(self.keep_top_label))).astype(np.int64)
        if scores.shape[1] == 1:
            return (margins[:, 0] > 0).astype(np.int64)
        undecided = (margins.max(axis=1) <= 0) & (self.fallback is not None)
        fallback = [*self.classes_.tolist(), self.fallback].index(self.fallback)
        return xp.where(undecided, fallback, margins.argmax(axis=1))

    def _scores(self, X: Any) -> tuple[Place, Any]:
        check_is_fitted(self)
        scores = self.estimator_.decision_function(X)
        return Place(scores), scores

    @lazy_on_dask
    def decision_function(self, X: Any) -> Any:
        """Return the estimator's scores, less the thresholds."""
        place, scores = self._scores(X)
        with place.active():
            return place.hand_back(place.put(scores) - place.put(self.thresholds_))

    @lazy_on_dask
    def predict(self, X: Any) -> Any:
        """Return each row's class or, with several labels a row, an indicator matrix."""
        place, scores = self._scores(X)
        with place.active():
            decided = self._decide(place.xp, place.put(scores).reshape(len(scores), -1))
            if self._multilabel:
                return place.hand_back(decided)
            names = place.put(self._names())
            return place.hand_back(
                names[to_numpy(decided) if isinstance(names, np.ndarray) else decided]
            )

    def _names(self) -> np.ndarray:
        if self.fallback is None:
            return self.classes_
        alike = isinstance(self.fallback, str) == (self.classes_.dtype.kind == "U")
        return np.append(
            self.classes_.astype(self.classes_.dtype if alike else object), self.fallback
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. A multilabel row counts only if all its labels are right."""
        predicted = self.predict(X)
        if self.fallback is None:
            return metrics.accuracy_score(y, predicted, sample_weight=sample_weight)
        # The fallback need not be of the classes' type.
        truth = to_numpy(label_array(y, len(predicted)))
        right = to_numpy(predicted).astype(object) == truth.astype(object)
        return float(np.average(right, weights=to_numpy(read_sample_weight(sample_weight, right))))


def _fitted(estimator: Any, X: Any, y: Any, sample_weight: Any, groups: Any) -> Any:
    name, final = estimator.steps[-1] if hasattr(estimator, "steps") else ("", estimator)
    # A search may want the groups, unless its folds are only a number.
    splits = hasattr(getattr(final, "cv", None), "split")
    given = {"sample_weight": sample_weight, "groups": groups if splits else None}
    prefix = name and f"{name}__"
    return clone(estimator).fit(X, y, **{prefix + k: x for k, x in given.items() if x is not None})
