"""scikit-learn's names for gpulin's metrics, as functions of a fold's scores."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpulin import metrics
from gpulin._arrays import Array, namespace
from gpulin._estimators.core.base import decided
from gpulin._estimators.core.labels import Labels
from gpulin._estimators.core.probabilities import log_probabilities
from gpulin._losses import Loss
from gpulin.metrics._rankings import rivals_above
from gpulin.metrics._regression import r2_score

_BY_PREDICTION = {
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "f1": metrics.f1_score,
}
OF_ONE_CLASS = (*_BY_PREDICTION, "average_precision")
"""Of two classes, these judge the positive one."""
_SKLEARNS_OF_ONE_CLASS = ("jaccard", "positive_likelihood_ratio", "neg_negative_likelihood_ratio")


def _mean(_truth: Array, values: Array, weights: Array | None) -> float:
    if weights is None:
        return float(values.mean(dtype=float))
    return float((weights * values).sum() / weights.sum())


class Metric(NamedTuple):
    """In two steps on any device, where a class is its position and scores are (n, k)."""

    answer: Callable[[Array, Array], Array]
    """From the truth and the scores of some rows, as little for each as the metric needs."""
    measure: Callable[[Array, Array, Array | None], float] = _mean
    """From the truth, the answers and the weights of all of them."""


def _of(metric: Any, convert: Any = None, sign: int = 1, **options: Any) -> Metric:
    return Metric(
        lambda _, scores: convert(scores) if convert else scores,
        lambda truth, own, weights: sign * metric(truth, own, sample_weight=weights, **options),
    )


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


def own_metric(scoring: Any, targets: Any, loss: Loss, pos_label: Any) -> Metric | None:
    """None for a callable, or a name that only scikit-learn knows."""
    if pos_label is not None and (callable(scoring) or scoring in _SKLEARNS_OF_ONE_CLASS):
        raise ValueError(
            f"pos_label cannot reach scoring={scoring!r}. Give it to sklearn.metrics.make_scorer "
            f"instead, or use one of {OF_ONE_CLASS}."
        )
    if callable(scoring):
        return None
    if isinstance(targets, Labels):
        return _of_classes(scoring or "accuracy", targets, loss, positive_class(targets, pos_label))
    if scoring == "neg_mean_squared_error":
        return _of(metrics.mean_squared_error, sign=-1)
    return _of(r2_score) if scoring in (None, "r2") else None


def _of_classes(name: str, labels: Labels, loss: Loss, positive: int) -> Metric | None:
    every = np.arange(len(labels.classes))

    def predict(scores: Array) -> Array:
        return decided(scores, labels.multilabel)

    def is_right(truth: Array, scores: Array) -> Array:
        matches = predict(scores) == truth
        return matches.all(axis=1) if labels.multilabel else matches

    def likelihood(truth: Array, scores: Array) -> Array:
        xp = namespace(scores)
        if labels.multilabel:  # absent labels count too, or predicting every label would be best
            return -xp.logaddexp(0, xp.where(truth, -scores, scores)).sum(axis=1, dtype=float)
        logs = log_probabilities(scores, loss, False)[xp.arange(len(truth)), truth]
        return xp.maximum(logs, float(np.log(np.finfo(scores.dtype).eps)))

    stem, _, average = name.partition("_")
    if stem in _BY_PREDICTION and average in ("", "micro", "macro", "weighted", "samples"):
        if not average and labels.outputs > 1:
            raise ValueError(f'scoring="{name}" needs two classes. Use "{name}_macro" or "_micro".')
        return _of(_BY_PREDICTION[stem], predict, average=average or "binary", pos_label=positive)
    if name == "neg_log_loss" and not loss.log_probability:
        raise ValueError('scoring="neg_log_loss" needs probabilities: use LogisticRegressionCV.')
    if top := re.fullmatch(r"top_(k|[1-9]\d*)_accuracy", name):
        k = 2 if top[1] == "k" else int(top[1])
        if labels.multilabel or k >= len(every):
            raise ValueError(f'scoring="{name}" needs over {k} classes, with one to a row.')
        return Metric(is_right if k == 1 else lambda *pair: rivals_above(*pair) < k)
    towards = None if positive else lambda scores: -scores
    return {
        "accuracy": Metric(is_right),
        "balanced_accuracy": _of(metrics.balanced_accuracy_score, predict),
        "neg_log_loss": Metric(likelihood),
        "average_precision": _of(
            metrics.average_precision_score, towards, pos_label=positive, labels=every
        ),
        "roc_auc": _of(metrics.roc_auc_score, multi_class="ovr", labels=every),
    }.get(name)
