"""scikit-learn's `CalibratedClassifierCV`, from held-out scores or from plain numbers.

The classes of its parts are private, so one of its own fits always makes them.
"""

import copy
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV

from gpulin._estimators.core.labels import Labels
from gpulin._estimators.core.weights import class_factors, row_weights
from gpulin._estimators.selection.folds import HeldOut
from gpulin._estimators.selection.wrappers import innermost
from gpulin._validation import warn


class _Scores(ClassifierMixin, BaseEstimator):
    """A classifier whose input is its scores."""

    def __init__(self, classes: int) -> None:
        self.classes = classes

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "_Scores":
        self.classes_ = np.arange(self.classes)
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return X[:, 0] if self.classes == 2 else X


def _fit_to_scores(
    scores: np.ndarray, codes: np.ndarray, weights: np.ndarray, classes: int, method: str
) -> Any:
    """A member of `calibrated_classifiers_`."""
    # It takes its classes from `y`, so each gets one more row, which is not held out.
    every, rows = np.arange(classes), classes + np.arange(len(codes))
    X = np.vstack([np.zeros((classes, scores.shape[1])), scores])
    found = CalibratedClassifierCV(_Scores(classes), method=method, cv=[(every, rows)])
    found.fit(X, np.append(every, codes), np.append(np.ones(classes), weights))
    member = found.calibrated_classifiers_[0]
    member._saw_positions = True
    return member


def warn_if_misread(member: Any) -> None:
    """scikit-learn's temperature scaling takes classes that are numbers for their positions."""
    classes = np.asarray(member.classes).tolist()
    is_safe = isinstance(classes[0], str) or classes == list(range(len(classes)))
    if member.method == "temperature" and not is_safe and not hasattr(member, "_saw_positions"):
        warn(
            "These probabilities are likely wrong: scikit-learn's temperature scaling reads the "
            f"classes {classes[:10]} as positions. Fit it on strings or on the numbers from 0, or "
            'pass method="sigmoid".'
        )


def _finite(scores: np.ndarray) -> np.ndarray:
    """A class that a fold never saw scores as low as the row's worst."""
    is_known = np.isfinite(scores)
    return np.where(is_known, scores, np.where(is_known, scores, np.inf).min(axis=1, keepdims=True))


def fitted_member(model: Any, held: HeldOut, method: str) -> Any:
    """One of `calibrated_classifiers_`, from the held-out scores of a fitted `model`."""
    scores, classes = _finite(held.scores), model.classes_
    if method == "temperature" and len(classes) == 2 and not hasattr(model, "decision_function"):
        scores = np.log((scores + 1e-12) / (1 - scores + 1e-12)) / 2  # as the logits -s and s
    member = _fit_to_scores(scores, held.labels.codes, held.weights, len(classes), method)
    member.estimator, member.classes = model, classes
    return member


def with_members(model: CalibratedClassifierCV, members: list[Any]) -> CalibratedClassifierCV:
    model.calibrated_classifiers_, model.classes_ = members, members[0].classes
    for name in ("n_features_in_", "feature_names_in_"):
        if hasattr(members[0].estimator, name):
            setattr(model, name, getattr(members[0].estimator, name))
    return model


def calibrate(model: Any, held: HeldOut, method: str, cv: Any) -> CalibratedClassifierCV:
    """Around a fitted `model`, as a fit with `ensemble=False` would give.

    The model's class weights count here too, or a sigmoid's offset would undo them.
    """
    labels, class_weight = held.labels, getattr(innermost(model), "class_weight", None)
    factors = class_factors(labels, labels.class_totals(held.weights), class_weight)
    held = held._replace(weights=row_weights(labels, held.weights, factors)[:, 0])
    result = CalibratedClassifierCV(clone(model), method=method, cv=cv, ensemble=False)
    return with_members(result, [fitted_member(model, held, method)])


def calibrated_scores(model: CalibratedClassifierCV, held: HeldOut) -> HeldOut:
    """What a `model` of one member makes of its estimator's held-out scores."""
    member, count = copy.copy(model.calibrated_classifiers_[0]), len(model.classes_)
    member.estimator, member.classes = _Scores(count).fit(None, None), np.arange(count)
    probabilities = member.predict_proba(_finite(held.scores))[:, -held.labels.outputs :]
    return held._replace(scores=probabilities, labels=Labels(model.classes_, held.labels.by_row))


class Member(NamedTuple):
    """One of `calibrated_classifiers_`, as a model file keeps it."""

    estimator: Any
    classes: np.ndarray
    method: str
    numbers: list[tuple[Any, ...]]
    """For each calibrator, the values of its `_NUMBERS`."""

    @classmethod
    def of(cls, member: Any) -> "Member":
        warn_if_misread(member)
        names = _NUMBERS[member.method]
        numbers = [tuple(getattr(x, name) for name in names) for x in member.calibrators]
        return cls(member.estimator, member.classes, member.method, numbers)

    def rebuilt(self) -> Any:
        outputs = len(self.estimator.classes_)
        if len(self.numbers) != (1 if self.method == "temperature" or outputs == 2 else outputs):
            raise ValueError("its calibrators are not those of its classes")
        member = _fit_to_scores(np.eye(2)[:, 1:], np.arange(2), np.ones(2), 2, self.method)
        member.estimator, member.classes = self.estimator, self.classes
        member.calibrators = [copy.copy(member.calibrators[0]) for _ in self.numbers]
        for calibrator, values in zip(member.calibrators, self.numbers, strict=True):
            if self.method == "isotonic":
                calibrator.fit(*values)
            else:
                vars(calibrator).update(zip(_NUMBERS[self.method], values, strict=True))
        return member


_NUMBERS = {
    "temperature": ("beta_",),
    "sigmoid": ("a_", "b_"),
    "isotonic": ("X_thresholds_", "y_thresholds_"),
}
