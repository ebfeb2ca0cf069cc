"""Metrics of predicted labels."""

from typing import Any

import numpy as np

from gpulin import _validation as rules
from gpulin._arrays import Array, to_numpy
from gpulin.metrics._sample import Sample, given_labels, read_sample, warn_undefined

# The share of the denominator that is predictions, and not true labels; and what makes it zero.
_KINDS = {
    "Precision": (1.0, "never predicted"),
    "Recall": (0.0, "never true"),
    "F1": (0.5, "neither true nor predicted"),
}
_AVERAGE = rules.NONE | rules.one_of("binary", "micro", "macro", "weighted", "samples")


def accuracy_score(
    y_true: Any, y_pred: Any, *, normalize: bool = True, sample_weight: Any = None
) -> float:
    """The share of rows that are right. A multilabel row must be wholly right.

    Parameters
    ----------
    y_true : array of shape (n_samples,) or (n_samples, n_labels)
        The true classes or, for multilabel data, an indicator matrix.
    y_pred : array, shaped like y_true
        The predictions.
    normalize : bool, default=True
        Return the mean over the rows. False returns the sum.
    sample_weight : array of shape (n_samples,), or None, default=None
        Each row's weight, from 0 up. None weighs them all as 1.
    """
    with read_sample(y_true, y_pred, sample_weight, "y_pred") as sample:
        if _is_multilabel(sample):
            right = (_indicators(sample)[0] == sample.answers).all(axis=1)
        else:
            _, truth, predicted = _encode(sample, None)
            right = truth == predicted
        return sample.total(right, normalize)


def balanced_accuracy_score(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """The mean per-class accuracy: the recall of each class that `y_true` has, averaged.

    Parameters
    ----------
    y_true : array of shape (n_samples,)
        The true classes.
    y_pred : array, shaped like y_true
        The predictions.
    sample_weight : array of shape (n_samples,), or None, default=None
        Each row's weight, from 0 up. None weighs them all as 1.
    """
    with read_sample(y_true, y_pred, sample_weight, "y_pred") as sample:
        if _is_multilabel(sample):
            raise ValueError("Balanced accuracy needs one label for each row.")
        return _hit_rate("Recall", sample, None, None, "macro", np.nan)


def confusion_matrix(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    sample_weight: Any = None,
    normalize: str | None = None,
) -> Any:
    """Count the rows of each true class (down) and predicted class (across).

    Parameters
    ----------
    y_true : array of shape (n_samples,)
        The true classes.
    y_pred : array, shaped like y_true
        The predictions.
    labels : sequence or None, default=None
        The classes to count, in order. None is all of them, sorted.
    sample_weight : array of shape (n_samples,), or None, default=None
        Each row's weight, from 0 up. None weighs them all as 1.
    normalize : "true", "pred", "all" or None, default=None
        Divide by the total of each true class, of each predicted class, or of the whole matrix.

    Examples
    --------
    >>> from gpulin.metrics import confusion_matrix
    >>> confusion_matrix(["neg", "neg", "pos"], ["neg", "pos", "pos"]).tolist()
    [[1, 1], [0, 1]]
    """
    rules.require("normalize", normalize, rules.NONE | rules.one_of("true", "pred", "all"))
    with read_sample(y_true, y_pred, sample_weight, "y_pred") as sample:
        if _is_multilabel(sample):
            raise ValueError("A confusion matrix needs one label for each row.")
        classes, truth, predicted = _encode(sample, labels)
        size, weights = len(classes) + 1, sample.weights if sample.is_weighted else None
        if (truth == len(classes)).all():
            raise ValueError(f"None of labels={classes.tolist()} is in y_true.")
        cells = sample.xp.bincount(truth * size + predicted, weights, size * size)
        table = cells.reshape(size, size)[:-1, :-1].copy()
        if normalize:
            totals = table.sum(axis={"true": 1, "pred": 0}.get(normalize), keepdims=True)
            table = table / sample.xp.where(totals > 0, totals, 1)
        return sample.place.hand_back(table)


def precision_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """The share of a label's predictions that are right.

    Parameters
    ----------
    y_true : array of shape (n_samples,) or (n_samples, n_labels)
        The true classes or, for multilabel data, an indicator matrix.
    y_pred : array, shaped like y_true
        The predictions.
    labels : sequence or None, default=None
        The classes, or labels' numbers, to judge, in order. None is all of them, sorted.
        `average="binary"` ignores it.
    pos_label : label, default=1
        The class that `average="binary"` judges.
    average : "binary", "micro", "macro", "weighted", "samples" or None, default="binary"
        "binary" judges `pos_label` alone, and "micro" all decisions together. "macro" is the mean
        over labels, "weighted" weighs them by their true rows, and "samples" is the mean over
        multilabel rows. None gives an array, with a value for each label.
    sample_weight : array of shape (n_samples,), or None, default=None
        Each row's weight, from 0 up. None weighs them all as 1.
    zero_division : "warn", 0, 1 or NaN, default="warn"
        What an undefined value counts as. "warn" is 0 with a warning, and NaN is left out of
        averages.

    Examples
    --------
    >>> from gpulin.metrics import precision_score
    >>> precision_score(["neg", "neg", "pos"], ["neg", "pos", "pos"], pos_label="pos")
    0.5
    """
    with read_sample(y_true, y_pred, sample_weight, "y_pred") as sample:
        return _hit_rate("Precision", sample, labels, pos_label, average, zero_division)


def recall_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """The share of a label's true rows that are found.

    Parameters
    ----------
    y_true : array of shape (n_samples,) or (n_samples, n_labels)
        The true classes or, for multilabel data, an indicator matrix.
    y_pred : array, shaped like y_true
        The predictions.
    labels : sequence or None, default=None
        The classes, or labels' numbers, to judge, in order. None is all of them, sorted.
        `average="binary"` ignores it.
    pos_label : label, default=1
        The class that `average="binary"` judges.
    average : "binary", "micro", "macro", "weighted", "samples" or None, default="binary"
        "binary" judges `pos_label` alone, and "micro" all decisions together. "macro" is the mean
        over labels, "weighted" weighs them by their true rows, and "samples" is the mean over
        multilabel rows. None gives an array, with a value for each label.
    sample_weight : array of shape (n_samples,), or None, default=None
        Each row's weight, from 0 up. None weighs them all as 1.
    zero_division : "warn", 0, 1 or NaN, default="warn"
        What an undefined value counts as. "warn" is 0 with a warning, and NaN is left out of
        averages.
    """
    with read_sample(y_true, y_pred, sample_weight, "y_pred") as sample:
        return _hit_rate("Recall", sample, labels, pos_label, average, zero_division)


def f1_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """The harmonic mean of precision and recall.

    Parameters
    ----------
    y_true : array of shape (n_samples,) or (n_samples, n_labels)
        The true classes or, for multilabel data, an indicator matrix.
    y_pred : array, shaped like y_true
        The predictions.
    labels : sequence or None, default=None
        The classes, or labels' numbers, to judge, in order. None is all of them, sorted.
        `average="binary"` ignores it.
    pos_label : label, default=1
        The class that `average="binary"` judges.
    average : "binary", "micro", "macro", "weighted", "samples" or None, default="binary"
        "binary" judges `pos_label` alone, and "micro" all decisions together. "macro" is the mean
        over labels, "weighted" weighs them by their true rows, and "samples" is the mean over
        multilabel rows. None gives an array, with a value for each label.
    sample_weight : array of shape (n_samples,), or None, default=None
        Each row's weight, from 0 up. None weighs them all as 1.
    zero_division : "warn", 0, 1 or NaN, default="warn"
        What an undefined value counts as. "warn" is 0 with a warning, and NaN is left out of
        averages.

    Examples
    --------
    >>> from gpulin.metrics import f1_score
    >>> f1_score([[1, 0], [1, 1]], [[1, 0], [0, 1]], average="micro")
    0.8
    """
    with read_sample(y_true, y_pred, sample_weight, "y_pred") as sample:
        return _hit_rate("F1", sample, labels, pos_label, average, zero_division)


def _is_multilabel(sample: Sample) -> bool:
    return max(sample.truth.ndim, sample.answers.ndim) == 2


def _indicators(sample: Sample) -> tuple[Array, Array]:
    return sample.indicator(sample.truth, "y_true"), sample.indicator(sample.answers, "y_pred")


def _encode(sample: Sample, labels: Any) -> tuple[np.ndarray, Array, Array]:
    classes = sample.classes(sample.truth, sample.answers)
    classes = classes if labels is None else given_labels(labels)
    truth, predicted = (sample.positions(x, classes) for x in (sample.truth, sample.answers))
    return classes, truth, predicted


def _positive_class(sample: Sample, pos_label: Any) -> list[Any]:
    found = [] if _is_multilabel(sample) else sample.classes(sample.truth, sample.answers).tolist()
    if not 0 < len(found) <= 2:
        raise ValueError('average="binary" needs two classes. Pass "micro", "macro" or None.')
    if pos_label not in found and (
        len(found) == 2 or isinstance(found[0], str) != isinstance(pos_label, str)
    ):
        raise ValueError(f"pos_label={pos_label!r} is not one of the classes, {found}.")
    return [pos_label]


def _tallies(sample: Sample, labels: Any, by_row: bool) -> tuple[np.ndarray, Array]:
    """The classes, and three rows of sums: right predictions, all predictions, and true labels."""
    xp = sample.xp
    if not _is_multilabel(sample):
        if by_row:
            raise ValueError('average="samples" needs several labels a row.')
        classes, truth, predicted = _encode(sample, labels)
        hits = xp.where(truth == predicted, truth, len(classes))
        sums = [xp.bincount(x, sample.weights, len(classes) + 1) for x in (hits, predicted, truth)]
        return classes, xp.stack(sums)[:, :-1]
    truth, predicted = _indicators(sample)
    classes = np.arange(truth.shape[1])
    if labels is not None:
        if not np.isin(given_labels(labels), classes).all():
            raise ValueError(f"labels must be column numbers below {len(classes)}, not {labels!r}.")
        classes = given_labels(labels).astype(int)
        truth, predicted = (x[:, xp.asarray(classes)] for x in (truth, predicted))
    parts = (truth & predicted, predicted, truth)
    if by_row:
        return np.arange(len(truth)), xp.stack([x.sum(axis=1) for x in parts])
    return classes, xp.stack([sample.weights @ x.astype(np.float64) for x in parts])


def _hit_rate(
    kind: str, sample: Sample, labels: Any, pos_label: Any, average: str | None, zero_division: Any
) -> Any:
    rules.require("average", average, _AVERAGE)
    if zero_division == zero_division:
        rules.require("zero_division", zero_division, rules.one_of("warn", 0, 1))
    labels = _positive_class(sample, pos_label) if average == "binary" else labels
    classes, sums = _tallies(sample, labels, average == "samples")
    sums = sums.sum(axis=1, keepdims=True) if average == "micro" else sums
    hits, predicted, true = to_numpy(sums)
    share, cause = _KINDS[kind]
    sizes = share * predicted + (1 - share) * true
    values = np.full(len(sizes), 0.0 if zero_division == "warn" else float(zero_division))
    np.divide(hits, sizes, out=values, where=sizes > 0)
    if zero_division == "warn" and not sizes.all():
        named = classes[np.broadcast_to(sizes == 0, classes.shape)].tolist()[:10]
        what = f"in rows {named}, labels are" if average == "samples" else f"the labels {named} are"
        warn_undefined(f"{kind} is undefined and counts as 0: {what} {cause}. See zero_division.")
    if average is None:
        return sample.place.hand_back(sample.xp.asarray(values))
    weights = to_numpy(sample.weights) if average == "samples" else true
    known = ~np.isnan(values)
    if average in ("weighted", "samples") and weights[known].any():
        return float(np.average(values[known], weights=weights[known]))
    return float(values[known].mean()) if known.any() else np.nan
