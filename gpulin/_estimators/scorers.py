"""scikit-learn's names for gpulin's metrics, as functions of a fold's scores."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpulin import metrics
from gpulin._estimators.labels import Labels
from gpulin._estimators.probabilities import log_probabilities
from gpulin._losses import Loss
from gpulin.metrics._regression import r2_score

Metric = Callable[..., float]
"""Of `(truth, scores, sample_weight=...)`, where a class is its position and scores are (n, k)."""

_BY_PREDICTION = {
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "f1": metrics.f1_score,
}


def _label_likelihood(truth: np.ndarray, scores: np.ndarray, sample_weight: Any = None) -> float:
    """Absent labels count too, or predicting every label would score best."""
    losses = np.logaddexp(0, np.where(truth, -scores, scores), dtype=float)
    return -float(np.average(losses.sum(axis=1), weights=sample_weight))


def regression_metric(name: str | None) -> Metric | None:
    if name == "neg_mean_squared_error":
        return lambda *pair, **weights: -metrics.mean_squared_error(*pair, **weights)
    return r2_score if name in (None, "r2") else None


def classification_metric(name: str | None, labels: Labels, loss: Loss) -> Metric | None:
    """None for a name that only scikit-learn knows."""
    classes, every = labels.classes.tolist(), np.arange(len(labels.classes))
    # As in scikit-learn, a class named 1 is the positive one.
    positive = classes.index(1) if labels.outputs == 1 and 1 in classes else 1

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
