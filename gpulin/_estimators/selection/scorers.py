"""scikit-learn's names for gpulin's metrics, as functions of a fold's scores."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpulin import metrics
from gpulin._estimators.core.labels import Labels
from gpulin._estimators.core.probabilities import log_probabilities
from gpulin._losses import Loss
from gpulin.metrics._regression import r2_score

Metric = Callable[..., float]
"""Of `(truth, scores, sample_weight=...)`, where a class is its position and scores are (n, k)."""

_BY_PREDICTION = {
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "f1": metrics.f1_score,
}
OF_ONE_CLASS = (*_BY_PREDICTION, "average_precision")
"""Of two classes, these judge the positive one."""
_SKLEARNS_OF_ONE_CLASS = ("jaccard", "positive_likelihood_ratio", "neg_negative_likelihood_ratio")


def _label_likelihood(truth: np.ndarray, scores: np.ndarray, sample_weight: Any = None) -> float:
    """Absent labels count too, or predicting every label would score best."""
    losses = np.logaddexp(0, np.where(truth, -scores, scores), dtype=float)
    return -float(np.average(losses.sum(axis=1), weights=sample_weight))


def regression_metric(name: str | None) -> Metric | None:
    if name == "neg_mean_squared_error":
        return lambda *pair, **weights: -metrics.mean_squared_error(*pair, **weights)
    return r2_score if name in (None, "r2") else None


def positive_class(labels: Labels, pos_label: Any) -> int:
    """The position of the class that matters, of two: by default the rarer, or the one for yes."""
    if pos_label is not None or labels.outputs > 1:
        return labels.positive(pos_label)
    names = [str(name).lower().removesuffix(".0").lstrip("+") for name in labels.classes.tolist()]
    for no, yes in (("0", "1"), ("-1", "1"), ("false", "true")):
        if {no, yes} == set(names):
            return names.index(yes)
    return int(2 * int(labels.codes.sum()) <= len(labels.codes))


def positive_label(labels: Labels, pos_label: Any) -> Any:
    """That class itself, or None unless there are two."""
    position = positive_class(labels, pos_label)
    return labels.classes.tolist()[position] if labels.outputs == 1 else None


def score_name(search: Any, scoring: str) -> str:
    """With the class that it judges, if it is of one."""
    judged = getattr(search, "pos_label_", None)
    return f"{scoring} of {judged}" if scoring in OF_ONE_CLASS and judged is not None else scoring


def refuse_unheeded_class(scoring: Any, pos_label: Any) -> None:
    """scikit-learn's scorers hold their own positive class."""
    if pos_label is not None and (callable(scoring) or scoring in _SKLEARNS_OF_ONE_CLASS):
        raise ValueError(
            f"pos_label cannot reach scoring={scoring!r}. Give it to sklearn.metrics.make_scorer "
            f"instead, or use one of {OF_ONE_CLASS}."
        )


def classification_metric(
    name: str | None, labels: Labels, loss: Loss, pos_label: Any
) -> Metric | None:
    """None for a name that only scikit-learn knows."""
    every = np.arange(len(labels.classes))
    positive = positive_class(labels, pos_label)

    def predict(scores: np.ndarray) -> np.ndarray:
        if labels.multilabel:
            return scores > 0
        return (scores[:, 0] > 0).view(np.int8) if labels.outputs == 1 else scores.argmax(axis=1)

    def rank(scores: np.ndarray) -> np.ndarray:
        return scores[:, 0] if labels.outputs == 1 else scores

    def of(metric: Any, convert: Any, sign: int = 1, **options: Any) -> Metric:
        return lambda truth, scores, **weights: (
            sign * metric(truth, convert(scores), **options, **weights)
        )

    stem, _, average = (name or "accuracy").partition("_")
    if stem in _BY_PREDICTION and average in ("", "micro", "macro", "weighted", "samples"):
        if not average and labels.outputs > 1:
            raise ValueError(f'scoring="{name}" needs two classes. Use "{name}_macro" or "_micro".')
        return of(_BY_PREDICTION[stem], predict, average=average or "binary", pos_label=positive)
    if name == "neg_log_loss":
        if not loss.log_probability:
            raise ValueError(
                'scoring="neg_log_loss" needs probabilities: use LogisticRegressionCV.'
            )
        return (
            _label_likelihood
            if labels.multilabel
            else of(
                metrics.log_loss,
                lambda x: np.exp(log_probabilities(x, loss, False)),
                -1,
                labels=every,
            )
        )
    if name == "average_precision":
        towards = rank if positive else lambda scores: -rank(scores)
        return of(metrics.average_precision_score, towards, pos_label=positive, labels=every)
    if name == "roc_auc":
        return of(metrics.roc_auc_score, rank, multi_class="ovr", labels=every)
    if name == "top_k_accuracy":
        return of(metrics.top_k_accuracy_score, rank, labels=every)
    return of(metrics.accuracy_score, predict) if name in (None, "accuracy") else None
