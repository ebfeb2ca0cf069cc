"""Metrics of the order in which scores put rows or classes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpulin import _validation as rules
from gpulin._arrays import Array, namespace, to_numpy
from gpulin.metrics._sample import Sample, read_sample, warn_undefined


def top_k_accuracy_score(
    y_true: Any,
    y_score: Any,
    *,
    k: int = 2,
    normalize: bool = True,
    sample_weight: Any = None,
    labels: Any = None,
) -> float:
    """The share of rows whose class has one of the `k` highest scores. Later classes win ties.

    Parameters
    ----------
    y_true : array of shape (n_samples,)
        The true classes.
    y_score : array of shape (n_samples, n_classes) or (n_samples,)
        A score for each sorted class or, for two, for the second alone. That one wins above 0 or,
        if all scores lie from 0 to 1, above 0.5.
    k : int, default=2
        How many of a row's best classes count as right.
    normalize : bool, default=True
        Return the mean over the rows. False returns the sum.
    sample_weight : array of shape (n_samples,), or None, default=None
        Each row's weight, from 0 up. None weighs them all as 1.
    labels : sequence or None, default=None
        Every class that the scores stand for, should `y_true` lack some.
    """
    rules.require("k", k, rules.COUNT)
    with read_sample(y_true, y_score, sample_weight, "y_score") as sample:
        (classes, codes), scores = sample.class_columns(labels), sample.scores()
        if k >= len(classes):
            warn_undefined(f"With k={k} and {len(classes)} classes, every row counts as right.")
        if scores.ndim == 1:
            are_probabilities = scores.min() >= 0 and scores.max() <= 1
            right = (scores > (0.5 if are_probabilities else 0)) == codes
            return sample.total(right | (k > 1), normalize)
        return sample.total(rivals_above(codes, scores) < k, normalize)


def rivals_above(codes: Array, scores: Array) -> Array:
    """How many classes beat each row's own. Later classes win ties."""
    xp = namespace(scores)
    own = scores[xp.arange(len(codes)), codes][:, None]
    later = xp.arange(scores.shape[1]) > codes[:, None]
    return ((scores > own) | ((scores == own) & later)).sum(axis=1)


def precision_recall_curve(
    y_true: Any, y_score: Any, *, pos_label: Any = None, sample_weight: Any = None
) -> tuple[Any, Any, Any]:
    """Precision and recall of `y_score >= threshold`, at each distinct score.

    Parameters
    ----------
    y_true : array of shape (n_samples,)
        The true classes, of which there are two.
    y_score : array of shape (n_samples,)
        Each row's score for the positive class.
    pos_label : label or None, default=None
        The positive class. None is 1, and needs classes of 0 and 1, or of -1 and 1.
    sample_weight : array of shape (n_samples,), or None, default=None
        Each row's weight, from 0 up. None weighs them all as 1.

    Returns
    -------
    tuple of three arrays
        Precision, recall, and the rising thresholds. A last point, with precision 1 and recall 0,
        has no threshold.

    Examples
    --------
    >>> from gpulin.metrics import precision_recall_curve
    >>> [x.tolist() for x in precision_recall_curve([0, 1], [-0.5, 2.0])]
    [[0.5, 1.0, 1.0], [1.0, 1.0, 0.0], [-0.5, 2.0]]
    """
    with read_sample(y_true, y_score, sample_weight, "y_score") as sample:
        xp, present = sample.xp, _positives(sample, pos_label)
        hits, misses, thresholds = _sweep(xp, present, sample.scores(), sample.weights)
        if not hits[-1]:
            warn_undefined("Recall is undefined and counts as 1: y_true has no positive row.")
        recall = hits / hits[-1] if hits[-1] else xp.ones(len(hits))
        precision = xp.concatenate([(hits / (hits + misses))[::-1], xp.ones(1)])
        recall = xp.concatenate([recall[::-1], xp.zeros(1)])
        back = sample.place.hand_back
        return back(precision), back(recall), back(thresholds[::-1].copy())


def average_precision_score(
    y_true: Any,
    y_score: Any,
    *,
    average: str | None = "macro",
    pos_label: Any = 1,
    sample_weight: Any = None,
    labels: Any = None,
) -> Any:
    """The mean, over the positive rows, of the precision at their scores.

    Parameters
    ----------
    y_true : array of shape (n_samples,) or (n_samples, n_labels)
        The true classes or, for multilabel data, an indicator matrix.
    y_score : array of shape (n_samples,) or (n_samples, n_classes)
        A score for each sorted class or each label or, for two classes, for the positive one alone.
    average : "macro", "micro", "weighted" or None, default="macro"
        For several scores a row: the mean over labels, all decisions together, or the mean weighted
        by true rows. None gives an array, with a value for each label.
    pos_label : label, default=1
        The positive class, where a row has one score.
    sample_weight : array of shape (n_samples,), or None, default=None
        Each row's weight, from 0 up. None weighs them all as 1.
    labels : sequence or None, default=None
        Every class that the scores stand for, should `y_true` lack some.
    """
    with read_sample(y_true, y_score, sample_weight, "y_score") as sample:
        if sample.answers.ndim == 1:
            return _averaged(_average_precision, sample, _positives(sample, pos_label), "micro")
        return _averaged(_average_precision, sample, _columns(sample, labels), average)


def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    average: str | None = "macro",
    sample_weight: Any = None,
    multi_class: str = "raise",
    labels: Any = None,
) -> Any:
    """The chance that a positive row outscores a negative one, or NaN if either kind is absent.

    A tie counts as half. Of two classes, the greater is positive.

    Parameters
    ----------
    y_true : array of shape (n_samples,) or (n_samples, n_labels)
        The true classes or, for multilabel data, an indicator matrix.
    y_score : array of shape (n_samples,) or (n_samples, n_classes)
        A score for each sorted class or each label or, for two classes, for the positive one alone.
    average : "macro", "micro", "weighted" or None, default="macro"
        For several scores a row: the mean over labels, all decisions together, or the mean weighted
        by true rows. None gives an array, with a value for each label.
    sample_weight : array of shape (n_samples,), or None, default=None
        Each row's weight, from 0 up. None weighs them all as 1.
    multi_class : "raise" or "ovr", default="raise"
        A score for each class needs "ovr", which judges each against the rest. The scores need not
        be probabilities.
    labels : sequence or None, default=None
        Every class that the scores stand for, should `y_true` lack some.

    Examples
    --------
    >>> from gpulin.metrics import roc_auc_score
    >>> roc_auc_score(["neg", "pos", "neg", "pos"], [-2.0, -0.5, 0.5, 3.0])
    0.75
    """
    rules.require("multi_class", multi_class, rules.one_of("raise", "ovr"))
    with read_sample(y_true, y_score, sample_weight, "y_score") as sample:
        if sample.answers.ndim == 1:
            greater = sample.classes(sample.truth).tolist()[-1]
            return _averaged(_area_under_roc, sample, _positives(sample, greater), "micro")
        if sample.truth.ndim == 1 and multi_class == "raise":
            raise ValueError(
                'y_score has a column for each class. Pass multi_class="ovr" or, for two classes, '
                "the second column alone."
            )
        return _averaged(_area_under_roc, sample, _columns(sample, labels), average)


def _positives(sample: Sample, pos_label: Any) -> Array:
    if max(sample.truth.ndim, sample.answers.ndim) > 1:
        raise ValueError("y_true and y_score must both be vectors, or both have several columns.")
    classes = sample.classes(sample.truth)
    names = classes.tolist()
    if len(names) > 2:
        raise ValueError(f"One score for each row needs two classes, but y_true has {len(names)}.")
    if pos_label is None and not (set(names) <= {0, 1} or set(names) <= {-1, 1}):
        raise ValueError(f"Pass pos_label, to say which of {names} is positive.")
    pos_label = 1 if pos_label is None else pos_label
    if len(names) == 2 and pos_label not in names:
        raise ValueError(f"pos_label={pos_label!r} is not one of the classes, {names}.")
    position = names.index(pos_label) if pos_label in names else -1
    return sample.positions(sample.truth, classes) == position


def _columns(sample: Sample, labels: Any) -> Array:
    if sample.truth.ndim == 2:
        return sample.indicator(sample.truth, "y_true")
    classes, codes = sample.class_columns(labels)
    return codes[:, None] == sample.xp.arange(len(classes))


def _sweep(xp: Any, present: Array, scores: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The weights of positive and negative rows down to each distinct score, and those scores."""
    order = xp.argsort(-scores)
    order = order[weights[order] > 0]
    present, scores, weights = present[order], scores[order], weights[order]
    ends = xp.flatnonzero(xp.concatenate([scores[1:] != scores[:-1], xp.ones(1, bool)]))
    return xp.cumsum(weights * present)[ends], xp.cumsum(weights * ~present)[ends], scores[ends]


def _steps(xp: Any, totals: Array) -> Array:
    return totals - xp.concatenate([xp.zeros(1), totals[:-1]])


def _average_precision(xp: Any, hits: Array, misses: Array) -> float:
    if not hits[-1]:
        warn_undefined("Average precision is undefined and counts as 0: a label is never true.")
        return 0.0
    return float((_steps(xp, hits) * hits / (hits + misses)).sum() / hits[-1])


def _area_under_roc(xp: Any, hits: Array, misses: Array) -> float:
    if not (hits[-1] and misses[-1]):
        warn_undefined("ROC AUC is undefined, and NaN: a label is never true, or always.")
        return np.nan
    area = (_steps(xp, misses) * (hits - 0.5 * _steps(xp, hits))).sum()
    return float(area / (hits[-1] * misses[-1]))


def _averaged(
    measure: Callable[[Any, Array, Array], float], sample: Sample, present: Array, average: Any
) -> Any:
    rules.require("average", average, rules.NONE | rules.one_of("macro", "micro", "weighted"))
    xp, scores, weights = sample.xp, sample.scores(), sample.weights
    if average == "micro":
        weights = xp.repeat(weights, scores.size // len(scores))
        return measure(xp, *_sweep(xp, present.ravel(), scores.ravel(), weights)[:2])
    sweeps = (_sweep(xp, present[:, i], scores[:, i], weights) for i in range(scores.shape[1]))
    values = np.array([measure(xp, hits, misses) for hits, misses, _ in sweeps])
    if average is None:
        return sample.place.hand_back(xp.asarray(values))
    if average == "macro":
        return float(values.mean())
    support = to_numpy(weights @ present.astype(np.float64))
    return float(support[support > 0] @ values[support > 0] / (support.sum() or 1))
