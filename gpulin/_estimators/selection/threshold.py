"""A classifier with its own threshold for each label."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpulin import _validation as rules
from gpulin import metrics
from gpulin._arrays import Array, Features, Place, is_dask, to_host_matrix, to_numpy, unwrapped
from gpulin._estimators.core.base import LinearClassifier
from gpulin._estimators.core.labels import Labels, label_array, read_labels, row_count
from gpulin._estimators.core.on_dask import lazy_on_dask
from gpulin._estimators.core.ranking import Ranks
from gpulin._estimators.core.weights import read_sample_weight
from gpulin._estimators.selection.calibration import calibrated_scores, warn_if_misread
from gpulin._estimators.selection.cut_points import (
    Aim,
    answer_cutoff,
    class_thresholds,
    label_thresholds,
    shared_threshold,
)
from gpulin._estimators.selection.folds import development_set, in_runs
from gpulin._estimators.selection.held_out import HeldOut, fitted_copy, held_out_scores
from gpulin._estimators.selection.search import Given
from gpulin._state import Stateful

# Of each row's labels, those that a shared threshold is chosen on.
BEST_LABELS = 64
CONFIDENCE = rules.Rule(
    "a number from 0.5 up to but not 1", lambda x: rules.FRACTION.accepts(x) and x >= 0.5
)


class ThresholdClassifier(Stateful, Ranks, ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Predict a label where a classifier's score is above that label's threshold.

    Thresholds are given, or chosen on held-out scores: by default for the best F1. Of several
    classes, the one furthest above its own threshold wins. Pass at most one of `threshold`,
    `min_precision` and `min_recall`. Held-out scores flatter the thresholds that were chosen on
    them, so new data usually falls a little short of `precision_`, `recall_` and `f1_`.
    `confidence` allows for that. With `fallback` too, it answers a row's best class or nothing.

    Parameters
    ----------
    estimator : classifier
        Any that has `decision_function` or `predict_proba`, or a pipeline that ends in one. Only
        copies are trained, and scikit-learn's `FrozenEstimator` is not trained at all.
    threshold : float, array of shape (n_outputs,), or None, default=None
        Fixed thresholds, in the units of `response_method`.
    min_precision : float or None, default=None
        Choose the best recall that has this precision, and warn if none has.
    min_recall : float or None, default=None
        Choose the best precision that has this recall, and warn if none has.
    confidence : float or None, default=None
        Reach `min_precision` or `min_recall` with this confidence, such as 0.99, given how many
        rows were held out. With a `fallback`, one cutoff then decides whether the best class is
        answered, and `min_precision` is that of all the answers together. The cutoff is on the best
        class's lead over the next or, with probabilities, on its own.
    average : "macro" or "micro", default="macro"
        For multilabel data, "micro" chooses one threshold for all labels, for the best micro-F1.
        That suits many rare labels. It goes by each row's 64 best, and takes no other aim.
    pos_label : label or None, default=None
        Of two classes, the one that the threshold and the aim are for. None is `classes_[1]`, with
        a warning if a threshold is chosen for it and it is the common one.
    response_method : "auto", "decision_function" or "predict_proba", default="auto"
        The scores that thresholds apply to. "auto" is the first of the two that `estimator` has.
    keep_top_label : bool, default=False
        For multilabel data: always predict the label with the highest score too.
    fallback : label or None, default=None
        The prediction for a row that is above no threshold. Two classes take it only with
        `confidence`.
    cv : int, float, splitter, list of folds, tuple (X, y) or None, default=5
        Where held-out scores come from: a number of folds, a share of the rows, a scikit-learn
        splitter, a list of `(train, held_out)` row numbers, or a development set. None goes with
        `threshold`, and measures nothing.

    Attributes
    ----------
    estimator_ : classifier
        The copy of `estimator` that was trained on all the rows.
    thresholds_ : ndarray of shape (n_outputs,)
        One for two classes, which is the positive one's; otherwise one for each class or label.
        With `confidence` and `fallback`, each is the one cutoff.
    coverage_ : float
        The share of the held-out rows that don't fall back. NaN if `cv` is None.
    answered_precision_ : float
        The share of those rows whose prediction is right. NaN if `cv` is None.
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
    >>> model = ThresholdClassifier(LogisticRegression(), min_recall=0.99, pos_label=0).fit(X, y)
    >>> bool(model.recall_[0] >= 0.99), bool(model.thresholds_[0] < 0)
    (True, True)
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {
        "min_precision": rules.NONE | rules.SHARE,
        "min_recall": rules.NONE | rules.SHARE,
        "confidence": rules.NONE | CONFIDENCE,
        "average": rules.one_of("macro", "micro"),
        "response_method": rules.one_of("auto", "decision_function", "predict_proba"),
        "keep_top_label": rules.FLAG,
    }

    estimator: Any
    threshold: Any
    min_precision: float | None
    min_recall: float | None
    confidence: float | None
    average: str
    pos_label: Any
    response_method: str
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
        confidence: float | None = None,
        average: str = "macro",
        pos_label: Any = None,
        response_method: str = "auto",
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

    @property
    def _method(self) -> str:
        if self.response_method != "auto":
            return self.response_method
        has_scores = hasattr(self.estimator, "decision_function")
        return "decision_function" if has_scores else "predict_proba"

    def _on_probabilities(self) -> bool:
        return self._method == "predict_proba"

    @property
    def _has_one_cutoff(self) -> bool:
        return self.confidence is not None and self.fallback is not None

    @property
    def _is_for_first_class(self) -> bool:
        return self.pos_label is not None and self.pos_label == self.classes_.tolist()[0]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train on all the rows, and on each fold for held-out scores."""
        if is_dask(X):
            raise ValueError("ThresholdClassifier does not train on Dask input.")
        with self._draft() as draft:
            given = Given(X, y, sample_weight, groups)
            model, y = fitted_copy(self.estimator, given), to_host_matrix(y)
            draft._adopt(model, read_labels(y, row_count(y), model.classes_))
            if self.cv is not None:
                draft._choose_thresholds(draft._held_out(given))
        return self

    def _fit_to_held_out(self, model: Any, labels: Labels, held: HeldOut | None) -> Self:
        """`fit`, for a caller that has the fitted estimator and its held-out scores already."""
        with self._draft() as draft:
            draft._adopt(model, labels)
            if held is not None:
                draft._choose_thresholds(held)
        return self

    def _check_arguments(self) -> None:
        super()._check_arguments()
        if not hasattr(self.estimator, self._method):
            needed = self.response_method.replace("auto", "decision_function or predict_proba")
            raise ValueError(
                f"estimator needs {needed}, which {self.estimator!r} lacks."
                + " CalibratedClassifierCV would add it." * (needed == "predict_proba")
            )
        aims = sum(x is not None for x in (self.min_precision, self.min_recall))
        if aims + (self.threshold is not None) > 1:
            raise ValueError("Pass only one of threshold, min_precision and min_recall.")
        if self.average == "micro" and (aims or self.threshold is not None):
            raise ValueError('average="micro" takes no threshold, min_precision or min_recall.')
        if self.cv is None and self.threshold is None:
            raise ValueError("Choosing thresholds needs held-out scores. Pass cv, or a threshold.")
        if self.confidence is not None and not aims:
            raise ValueError("confidence needs min_precision or min_recall.")

    def _adopt(self, model: Any, labels: Labels) -> None:
        """Take on a fitted estimator, with nothing measured yet."""
        self.estimator_, self.classes_, self._multilabel = model, labels.classes, labels.multilabel
        self._check_task(labels)
        inner = model
        while isinstance(inner, FrozenEstimator | Pipeline):
            inner = inner[-1] if isinstance(inner, Pipeline) else inner.estimator
        for member in getattr(inner, "calibrated_classifiers_", [])[:1]:
            warn_if_misread(member)
        if self.threshold is not None:
            self.thresholds_ = self._given_thresholds(labels.outputs)
        elif self.pos_label is None and not self._has_one_cutoff:
            labels.warn_if_common(1, "The threshold")
        self.precision_, self.recall_, self.f1_ = np.full((3, labels.outputs), np.nan)
        self.coverage_ = self.answered_precision_ = np.nan

    def _check_task(self, labels: Labels) -> None:
        labels.positive(self.pos_label)
        if self.keep_top_label and not labels.multilabel:
            raise ValueError("keep_top_label is for several labels a row, but y has one.")
        if self.average == "micro" and not labels.multilabel:
            raise ValueError('average="micro" is for several labels a row, but y has one.')
        is_lone = labels.outputs == 1 and self.confidence is None
        if self.fallback is not None and (labels.multilabel or is_lone):
            raise ValueError(
                "fallback is for one class a row: of three classes or more, or with confidence."
            )
        competes = self.fallback is not None or (labels.outputs > 1 and not labels.multilabel)
        answers = self.fallback is not None and self.min_precision is not None
        if self.confidence is not None and competes and not answers:
            raise ValueError(
                "With three classes or more, or a fallback, confidence answers the best class or "
                "nothing, and so needs both min_precision and fallback."
            )

    def _given_thresholds(self, outputs: int) -> np.ndarray:
        try:
            thresholds = np.broadcast_to(to_numpy(self.threshold).astype(float), outputs)
        except (TypeError, ValueError):
            thresholds = np.array([np.nan])
        if not np.isfinite(thresholds).all():
            raise ValueError(
                f"threshold must be a finite number, or {outputs} of them, not {self.threshold!r}."
            )
        if self._on_probabilities() and (thresholds.min() < 0 or thresholds.max() > 1):
            raise ValueError(f"threshold is a probability here, not {self.threshold!r}.")
        has_both = hasattr(self.estimator, "predict_proba") and not self._on_probabilities()
        are_fractions = thresholds.min() > 0 and thresholds.max() < 1
        if self.response_method == "auto" and has_both and are_fractions:
            rules.warn(
                f"threshold={self.threshold!r} looks like a probability, but applies to "
                "decision_function, whose even odds are at 0. Pass "
                'response_method="predict_proba", or "decision_function" to keep that.'
            )
        return thresholds.copy()

    def _held_out(self, given: Given) -> HeldOut:
        model = self.estimator_
        if type(model) is CalibratedClassifierCV and not development_set(self.cv, given.groups):
            inner, *others = (member.estimator for member in model.calibrated_classifiers_)
            # A number or two for each class learn too little to need folds of their own.
            is_plain = model.ensemble is False and model.method != "isotonic" and not others
            if is_plain and isinstance(inner, LinearClassifier):
                codes = read_labels(to_numpy(given.y), len(given.y), self.classes_).codes
                own = given._replace(y=inner.classes_[codes])  # it may have been given numbers
                return calibrated_scores(model, held_out_scores(inner, own, self.cv))
        best = min(BEST_LABELS, len(self.classes_)) if self.average == "micro" else 0
        return held_out_scores(model, given, self.cv, self._method, best)

    def _choose_shared_threshold(self, held: HeldOut) -> None:
        columns, scores, weights, count = (
            held.columns,
            held.scores,
            held.weights,
            len(self.classes_),
        )
        assert columns is not None
        present = to_numpy(held.labels.by_row[np.arange(len(columns))[:, None], columns])
        true = held.labels.class_totals(weights)[:, 1]
        unseen = np.ravel(held.labels.by_row.sum(axis=1)) - present.sum(axis=1)
        neutral = 0.5 * self._on_probabilities()
        cut = shared_threshold(present, scores, weights, weights @ unseen, neutral)
        self.thresholds_, decided = np.full(count, cut), scores > cut
        decided[:, 0] |= self.keep_top_label
        hits, predicted = (
            np.bincount(columns.ravel(), (x * weights[:, None]).ravel(), count)
            for x in (decided & present, decided)
        )
        totals = np.maximum([predicted, true, (predicted + true) / 2], 1e-300)
        self.precision_, self.recall_, self.f1_ = hits / totals
        right = (decided == present).all(axis=1) & (unseen == 0)
        self.coverage_, self.answered_precision_ = (
            1.0,
            float(weights @ right / (weights.sum() or 1)),
        )

    def _choose_thresholds(self, held: HeldOut) -> None:
        if self.average == "micro":
            return self._choose_shared_threshold(held)
        present, weights = held.labels.encoded() > 0, held.weights
        present = ~present if self._is_for_first_class else present
        repeats = len(held.rows) / len(np.unique(held.rows))
        aim = Aim(self.min_precision, self.min_recall, self.confidence, repeats)
        if self._has_one_cutoff:
            best, sureness = self._best(np, held.scores)
            cutoff = answer_cutoff(best == held.labels.codes, sureness, weights, aim)
            self.thresholds_ = np.full(held.labels.outputs, cutoff)
        elif self.threshold is None:
            given = (present, self._for_positive(held.scores), weights, aim)
            if self._multilabel or held.labels.outputs == 1:
                self.thresholds_ = label_thresholds(*given, probabilities=self._on_probabilities())
            else:
                self.thresholds_ = class_thresholds(*given, may_abstain=self.fallback is not None)
        self._measure(held, present, aim)

    def _measure(self, held: HeldOut, present: np.ndarray, aim: Aim) -> None:
        decided, weights = self._decide(np, held.scores, len(self.classes_)), held.weights
        right = (decided == held.labels.codes).reshape(len(weights), -1).all(axis=1)
        answered = weights if self._multilabel else weights * (decided < len(self.classes_))
        self.coverage_ = float(answered.sum() / (weights.sum() or 1))
        self.answered_precision_ = float(answered @ right / (answered.sum() or 1))
        judged = np.arange(len(self.classes_))[-held.labels.outputs :] - self._is_for_first_class
        if not self._multilabel:
            decided = self._decide(np, held.scores)[:, None] == judged
        options: dict[str, Any] = {"average": None, "sample_weight": weights, "zero_division": 0}
        options |= {"labels": [True]} if held.labels.outputs == 1 else {}
        self.precision_, self.recall_, self.f1_ = (
            metric(present, decided, **options)
            for metric in (metrics.precision_score, metrics.recall_score, metrics.f1_score)
        )
        if self._has_one_cutoff:
            reached = aim.assured(self.answered_precision_, answered.sum(), answered @ answered)
            self._warn_if_short("precision", np.array([reached]), None)
        elif self.min_precision is not None:
            reached = aim.assured(self.precision_, weights @ decided, weights**2 @ decided)
            self._warn_if_short("precision", reached, self.classes_[judged])
        elif self.min_recall is not None:
            reached = aim.assured(self.recall_, weights @ present, weights**2 @ present)
            self._warn_if_short("recall", reached, self.classes_[judged])

    def _warn_if_short(self, name: str, reached: np.ndarray, classes: np.ndarray | None) -> None:
        wanted = getattr(self, f"min_{name}")
        if not (missed := reached < wanted - 1e-9).any():
            return
        which = "" if classes is None else f" for {classes[missed].tolist()[:10]}"
        must_answer = len(missed) > 1 and not self._multilabel and self.fallback is None
        advice = f"See {name}_" + ", and fallback" * (must_answer and name == "precision")
        if self.confidence is not None:
            advice = (
                f"They assure only {reached.min():.3f} with a confidence of {self.confidence}. Add "
                f"rows, or lower the aim or {rules.option('confidence')}"
            )
        rules.warn(f"min_{name}={wanted} was not reached on held-out rows{which}. {advice}.")

    def _for_positive(self, scores: Array) -> Array:
        """From the scores of `classes_[1]`."""
        return self._on_probabilities() - scores if self._is_for_first_class else scores

    def _best(self, xp: Any, scores: Array) -> tuple[Array, Array]:
        """Each row's best class, and its probability or its lead over the next."""
        if scores.shape[1] == 1:
            middle = 0.5 * self._on_probabilities()
            return (scores[:, 0] > middle).astype(np.int64), middle + abs(scores[:, 0] - middle)
        if self._on_probabilities():
            return scores.argmax(axis=1), scores.max(axis=1)
        top = xp.sort(scores, axis=1)[:, -2:]
        return scores.argmax(axis=1), top[:, 1] - top[:, 0]

    def _decide(self, xp: Any, scores: Array, fallback: int | None = None) -> Array:
        """An indicator matrix, or positions in `classes_`, where one past the end is `fallback`."""
        if fallback is None:  # which may be one of the classes
            fallback = [*self.classes_.tolist(), self.fallback].index(self.fallback)
        if self._has_one_cutoff:
            best, sureness = self._best(xp, scores)
            return xp.where(sureness > self.thresholds_[0], best, fallback)
        margins = self._for_positive(scores) - xp.asarray(self.thresholds_)
        if self._multilabel:
            top = scores.argmax(axis=1)[:, None] == xp.arange(scores.shape[1])
            return ((margins > 0) | (top & bool(self.keep_top_label))).astype(np.int64)
        if scores.shape[1] == 1:
            return ((margins[:, 0] > 0) ^ self._is_for_first_class).astype(np.int64)
        undecided = (margins.max(axis=1) <= 0) & (self.fallback is not None)
        return xp.where(undecided, fallback, margins.argmax(axis=1))

    def _scores(self, X: Any) -> tuple[Place, Array]:
        """(n, outputs), in float64."""
        check_is_fitted(self)
        scores = getattr(self.estimator_, self._method)(X)
        place = Place(scores)
        with place.active():
            table = place.put(scores).reshape(len(scores), -1)
            return place, table[:, -len(self.thresholds_) :].astype(np.float64)

    @lazy_on_dask
    def decision_function(self, X: Any) -> Any:
        """Return the estimator's scores less the thresholds, or under one cutoff as they are.

        Of two classes, above 0 speaks for `classes_[1]`, whichever is the positive one.
        """
        place, scores = self._scores(X)
        is_binary = scores.shape[1] == 1
        with place.active():
            if not self._has_one_cutoff:
                scores = self._for_positive(scores) - place.put(self.thresholds_)
                scores = -scores if self._is_for_first_class else scores
            elif is_binary and self._on_probabilities():
                scores = scores - 0.5
            return place.hand_back(scores[:, 0] if is_binary else scores)

    def _ranked(self, X: Any, rank: Callable[[Array], Array]) -> tuple[Array, Features]:
        parts = []
        for own in in_runs(X, len(self.classes_)):
            scores = unwrapped(self.decision_function(own))
            with scores.device():
                parts.append(rank(scores.values.reshape(len(scores.values), -1)))
        with scores.device():
            return np.concatenate(parts), scores

    @available_if(_on_probabilities)
    def predict_proba(self, X: Any) -> Any:
        """Return the estimator's probabilities, if the thresholds apply to them."""
        check_is_fitted(self)
        return self.estimator_.predict_proba(X)

    @lazy_on_dask
    def predict(self, X: Any) -> Any:
        """Return each row's class or, with several labels a row, an indicator matrix."""
        place, scores = self._scores(X)
        with place.active():
            decided = self._decide(place.xp, scores)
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
