"""A classifier with its own threshold for each label."""

import copy
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpulin import _validation as rules
from gpulin import metrics
from gpulin._arrays import Array, Features, Place, is_dask, to_host_matrix, to_numpy, unwrapped
from gpulin._estimators.core.base import LinearClassifier
from gpulin._estimators.core.labels import Labels, label_array, read_labels, row_count
from gpulin._estimators.core.on_dask import lazy_on_dask
from gpulin._estimators.core.ranking import Rank, Ranks
from gpulin._estimators.core.weights import host_weights
from gpulin._estimators.selection.calibration import calibrated_scores, warn_if_misread
from gpulin._estimators.selection.cut_points import (
    Aim,
    answer_cutoff,
    class_thresholds,
    label_thresholds,
    shared_threshold,
)
from gpulin._estimators.selection.folds import (
    Given,
    HeldOut,
    development_set,
    in_runs,
    with_requests,
)
from gpulin._estimators.selection.held_out import fitted_copy, held_out_scores
from gpulin._estimators.selection.scorers import positive_label
from gpulin._estimators.selection.wrappers import innermost, transformed, unknown_rows
from gpulin._state import Stateful

# Of each row's labels, those that a shared threshold is chosen on.
BEST_LABELS = 64
# `decision_function` takes an infinite threshold for this one, so that it still ranks the rows.
_FAR = 1e9
CONFIDENCE = rules.Rule(
    "a number from 0.5 up to but not 1", lambda x: rules.FRACTION.accepts(x) and x >= 0.5
)


class ThresholdClassifier(Stateful, Ranks, ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Predict a label where a classifier's score is above that label's threshold.

    Thresholds are given, or chosen on held-out scores: by default for the best F1. Of several
    classes, the one furthest above its own threshold wins. Pass at most one of `threshold`,
    `min_precision` and `min_recall`. A minimum holds on new rows, with the given `confidence`.
    With `min_precision` and a `fallback`, it answers a row's best class or nothing.

    Parameters
    ----------
    estimator : classifier
        Any that has `decision_function` or `predict_proba`, or a pipeline that ends in one. Only
        copies are trained, and scikit-learn's `FrozenEstimator` is not trained at all.
    threshold : float, array of shape (n_outputs,), or None, default=None
        Fixed thresholds, in the units of `response_method`.
    min_precision : float or None, default=None
        Choose the best recall that has this precision. If the held-out rows assure it at no
        threshold, the label is never predicted, with a warning.
    min_recall : float or None, default=None
        Choose the best precision that has this recall. If too few held-out rows have the label to
        assure it, the label is always predicted, with a warning.
    confidence : float or None, default=0.95
        The chance that a minimum holds for new rows like the held-out ones, for each label. Where
        three classes or more compete for every row, a minimum that it cannot assure is refused.
        With `min_precision` and a `fallback`, one cutoff decides whether the best class is
        answered, and the precision is that of all the answers together. The cutoff is on the best
        class's lead over the next or, with probabilities, on its own. None promises nothing: each
        class's threshold comes as near to the minimum as it can on the held-out rows.
    average : "macro" or "micro", default="macro"
        For multilabel data, "micro" chooses one threshold for all labels, for the best micro-F1.
        That suits many rare labels. It goes by each row's 64 best, and takes no other aim.
    pos_label : label or None, default=None
        Of two classes, the one that the threshold and the aim are for. None is the rarer one,
        or 1 of 0 and 1, of -1 and 1, or of booleans.
    response_method : "auto", "decision_function" or "predict_proba", default="auto"
        The scores that thresholds apply to. "auto" is the first of the two that `estimator` has.
    keep_top_label : bool, default=False
        For multilabel data: always predict the label with the highest score too.
    fallback : label or None, default=None
        The prediction for a row that is above no threshold. Two classes take it only with
        `min_precision`. With that, a row that has no known feature gets it too.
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
        With `min_precision` and `fallback`, each is the one cutoff. Infinity stands for never.
    pos_label_ : int, str, another label or None
        The positive class of two, and otherwise None.
    abstains_on_unknown_ : bool
        Whether a row that has no feature with a weight gets the fallback.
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
    >>> model = ThresholdClassifier(LogisticRegression(), min_recall=0.98, pos_label=0).fit(X, y)
    >>> bool(model.recall_[0] >= 0.98), bool(model.thresholds_[0] < 0)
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
        confidence: float | None = 0.95,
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
        return all(x is not None for x in (self.min_precision, self.confidence, self.fallback))

    @property
    def _is_for_first_class(self) -> bool:
        return bool(self.pos_label_ == self.classes_.tolist()[0])

    def get_metadata_routing(self) -> Any:
        """Return scikit-learn's metadata request, with what `cv` and `estimator` ask for."""
        return with_requests(super().get_metadata_routing(), self.cv, self.estimator)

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
            advice = " CalibratedClassifierCV would add it." if needed == "predict_proba" else ""
            raise ValueError(f"estimator needs {needed}, which {self.estimator!r} lacks.{advice}")
        aims = sum(x is not None for x in (self.min_precision, self.min_recall))
        if aims + (self.threshold is not None) > 1:
            raise ValueError("Pass only one of threshold, min_precision and min_recall.")
        if self.average == "micro" and (aims or self.threshold is not None):
            raise ValueError('average="micro" takes no threshold, min_precision or min_recall.')
        if self.cv is None and self.threshold is None:
            raise ValueError("Choosing thresholds needs held-out scores. Pass cv, or a threshold.")

    def _adopt(self, model: Any, labels: Labels) -> None:
        """Take on a fitted estimator, with nothing measured yet."""
        self.estimator_, self.classes_, self._multilabel = model, labels.classes, labels.multilabel
        self._check_task(labels)
        self.pos_label_ = positive_label(labels, self.pos_label)
        self.abstains_on_unknown_ = self._has_one_cutoff
        for member in getattr(innermost(model), "calibrated_classifiers_", [])[:1]:
            warn_if_misread(member)
        if self.threshold is not None:
            self.thresholds_ = self._given_thresholds(labels.outputs)
        self.precision_, self.recall_, self.f1_ = np.full((3, labels.outputs), np.nan)
        self.coverage_ = self.answered_precision_ = np.nan

    def _check_task(self, labels: Labels) -> None:
        if self.keep_top_label and not labels.multilabel:
            raise ValueError("keep_top_label is for several labels a row, but y has one.")
        if self.average == "micro" and not labels.multilabel:
            raise ValueError('average="micro" is for several labels a row, but y has one.')
        is_lone = labels.outputs == 1 and not self._has_one_cutoff
        if self.fallback is not None and (labels.multilabel or is_lone):
            raise ValueError(
                "fallback is for one class a row: of three classes or more, or with min_precision "
                "and a confidence."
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
                return calibrated_scores(model, held_out_scores(inner, given, self.cv))
        best = min(BEST_LABELS, len(self.classes_)) if self.average == "micro" else 0
        return held_out_scores(model, given, self.cv, self._method, best)

    def _choose_shared_threshold(self, held: HeldOut) -> None:
        columns, scores, weights = held.columns, held.scores, held.weights
        assert columns is not None
        present = to_numpy(held.labels.by_row[np.arange(len(columns))[:, None], columns])
        unseen = np.ravel(held.labels.by_row.sum(axis=1)) - present.sum(axis=1)
        neutral, count = 0.5 * self._on_probabilities(), len(self.classes_)
        cut = shared_threshold(present, scores, weights, weights @ unseen, neutral)
        self.thresholds_, decided = np.full(count, cut), scores > cut
        decided[:, 0] |= self.keep_top_label
        hits, predicted = (
            np.bincount(columns.ravel(), (x * weights[:, None]).ravel(), count)
            for x in (decided & present, decided)
        )
        self._store_rates(hits, predicted, held.labels.class_totals(weights)[:, 1])
        self._store_answers((decided == present).all(axis=1) & (unseen == 0), weights, weights)

    def _store_rates(self, hits: np.ndarray, predicted: np.ndarray, true: np.ndarray) -> None:
        totals = np.maximum([predicted, true, (predicted + true) / 2], 1e-300)
        self.precision_, self.recall_, self.f1_ = hits / totals

    def _store_answers(self, right: np.ndarray, answered: np.ndarray, weights: np.ndarray) -> None:
        self.coverage_ = float(answered.sum() / (weights.sum() or 1))
        self.answered_precision_ = float(answered @ right / (answered.sum() or 1))

    def _choose_thresholds(self, held: HeldOut) -> None:
        if self.average == "micro":
            return self._choose_shared_threshold(held)
        present, weights = held.labels.encoded() > 0, held.weights
        present = ~present if self._is_for_first_class else present
        with_copies = np.bincount(held.originals, weights)[held.originals]
        aim = Aim(self.min_precision, self.min_recall, self.confidence, with_copies)
        if self._has_one_cutoff:
            best, sureness = self._best(np, held.scores)
            sureness[held.is_unknown] = -np.inf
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
        scored, weights = (np, held.scores, held.is_unknown), held.weights
        decided = self._decide(*scored, len(self.classes_))
        right = (decided == held.labels.codes).reshape(len(weights), -1).all(axis=1)
        answered = weights if self._multilabel else weights * (decided < len(self.classes_))
        self._store_answers(right, answered, weights)
        judged = np.arange(len(self.classes_))[-held.labels.outputs :] - self._is_for_first_class
        decided = decided > 0 if self._multilabel else self._decide(*scored)[:, None] == judged
        hits = weights @ (present & decided)
        self._store_rates(hits, weights @ decided, weights @ present)
        if aim.minimum is None:
            return
        name, counted = ("recall", present) if aim.min_precision is None else ("precision", decided)
        competes = len(judged) > 1 and not (self._multilabel or self._has_one_cutoff)
        missed = ~aim.is_met(hits, weights @ counted, aim.squares(weights) @ counted)
        if aim.is_promised and not competes:
            missed = np.isinf(self.thresholds_)
        if missed.any() and (aim.is_promised or not self._has_one_cutoff):
            labels = [] if self._has_one_cutoff else self.classes_[judged][missed].tolist()
            _fall_short(aim, name, labels, len(weights), competes)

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

    def _decide(
        self, xp: Any, scores: Array, is_unknown: Array, fallback: int | None = None
    ) -> Array:
        """An indicator matrix, or positions in `classes_`, where one past the end is `fallback`."""
        if fallback is None:  # which may be one of the classes
            fallback = [*self.classes_.tolist(), self.fallback].index(self.fallback)
        if self._has_one_cutoff:
            best, sureness = self._best(xp, scores)
            return xp.where((sureness > self.thresholds_[0]) & ~is_unknown, best, fallback)
        margins = self._for_positive(scores) - xp.asarray(self.thresholds_)
        if self._multilabel:
            top = scores.argmax(axis=1)[:, None] == xp.arange(scores.shape[1])
            return ((margins > 0) | (top & bool(self.keep_top_label))).astype(np.int64)
        if scores.shape[1] == 1:
            return ((margins[:, 0] > 0) ^ self._is_for_first_class).astype(np.int64)
        undecided = (margins.max(axis=1) <= 0) & (self.fallback is not None)
        return xp.where(undecided, fallback, margins.argmax(axis=1))

    def _scores(self, X: Any) -> tuple[Place, Array, Array]:
        """(n, outputs) in float64, and flags for the rows to abstain on whatever they score."""
        check_is_fitted(self)
        model, X = transformed(self.estimator_, X)
        scores, is_unknown = getattr(model, self._method)(X), np.False_
        place = Place(scores)
        with place.active():
            if self.abstains_on_unknown_:
                is_unknown = place.put(unknown_rows(model, X, scores, self._method))
            table = place.put(scores).reshape(len(scores), -1)
            return place, table[:, -len(self.thresholds_) :].astype(np.float64), is_unknown

    @lazy_on_dask
    def decision_function(self, X: Any) -> Any:
        """Return the estimator's scores less the thresholds, or under one cutoff as they are.

        Of two classes, above 0 speaks for `classes_[1]`, whichever is the positive one.
        """
        place, scores, _ = self._scores(X)
        is_binary = scores.shape[1] == 1
        with place.active():
            if not self._has_one_cutoff:
                scores = self._for_positive(scores) - place.put(self.thresholds_.clip(-_FAR, _FAR))
                scores = -scores if self._is_for_first_class else scores
            elif is_binary and self._on_probabilities():
                scores = scores - 0.5
            return place.hand_back(scores[:, 0] if is_binary else scores)

    def _ranked(self, X: Any, rank: Rank) -> tuple[Array, Features]:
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
        place, *scored = self._scores(X)
        with place.active():
            decided = self._decide(place.xp, *scored)
            if self._multilabel:
                return place.hand_back(decided)
            names = place.put(self._names())
            decided = to_numpy(decided) if isinstance(names, np.ndarray) else decided
            return place.hand_back(names[decided])

    def _names(self) -> np.ndarray:
        if self.fallback is None:
            return self.classes_
        alike = isinstance(self.fallback, str) == (self.classes_.dtype.kind == "U")
        names = self.classes_ if alike else self.classes_.astype(object)
        return np.append(names, self.fallback)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. A multilabel row counts only if all its labels are right."""
        predicted = self.predict(X)
        if self.fallback is None:
            return metrics.accuracy_score(y, predicted, sample_weight=sample_weight)
        # The fallback need not be of the classes' type.
        truth = to_numpy(label_array(y, len(predicted)))
        right = to_numpy(predicted).astype(object) == truth.astype(object)
        return float(np.average(right, weights=host_weights(sample_weight, len(right))))


def _fall_short(aim: Aim, name: str, labels: list[Any], rows: int, competes: bool) -> None:
    """Where classes compete for every row, no threshold is safe."""
    whom = f" for {labels[:10]}" if labels else ""
    where = f"{whom} on {rows:,} held-out rows"
    if not aim.is_promised:
        return rules.warn(f"min_{name}={aim.minimum} was not reached{where}. See {name}_.")
    cause = f"min_{name}={aim.minimum} cannot be assured{where}"
    advice = "Add rows, or lower the aim or the confidence."
    if competes:
        way_out = (
            " With a fallback, only the sure rows are answered." if name == "precision" else ""
        )
        raise ValueError(f"{cause}. {advice}{way_out}")
    result = f"{'every' if name == 'recall' else 'no'} row gets the label"
    return rules.warn(f"{cause}, so {result if labels else 'no row is answered'}. {advice}")
