"""Metrics of the first few labels of each row's ranking. They need no array of rows x labels."""

from typing import Any, NamedTuple

import numpy as np

from gpulin import _validation as rules
from gpulin._arrays import dense_array, device_of, sparse_columns, to_csr, to_numpy
from gpulin._jit.threads import spans
from gpulin._scoring import top_k

_SCORES_AT_ONCE = 1 << 22


def precision_at_k(
    y_true: Any,
    ranking: Any,
    k: int | None = None,
    *,
    propensities: Any = None,
    sample_weight: Any = None,
) -> float:
    """The mean share of a row's `k` best labels that are true.

    Parameters
    ----------
    y_true : indicator matrix of shape (n_samples, n_labels), or array of shape (n_samples,)
        The true labels, dense or sparse, or each row's one class.
    ranking : array of shape (n_samples, k or more), or (n_samples, n_labels)
        The labels from `predict_top_k`, best first, or the pair that it returns. Floats are a score
        for each column of `y_true` instead, and earlier labels win ties.
    k : int or None, default=None
        How many of the best labels count. None is all the ranked labels; scores need a number.
    propensities : array of shape (n_labels,), or None, default=None
        From `label_propensities`. A true label then counts as 1 over its propensity, and the result
        is a share of what the best possible ranking gets.
    sample_weight : array of shape (n_samples,), or None, default=None
        Each row's weight, from 0 up. None weighs them all as 1.

    Examples
    --------
    >>> from gpulin.metrics import precision_at_k
    >>> precision_at_k([[1, 0, 1], [0, 1, 0]], [[2, 0], [0, 1]], 2)
    0.75
    """
    gains = _read(y_true, ranking, k, propensities, sample_weight)
    return gains.mean(np.ones(gains.k), np.full(len(gains.counts), gains.k))


def recall_at_k(
    y_true: Any,
    ranking: Any,
    k: int | None = None,
    *,
    propensities: Any = None,
    sample_weight: Any = None,
) -> float:
    """The mean share of a row's true labels that are among its `k` best. A row with none counts 0.

    Parameters
    ----------
    y_true : indicator matrix of shape (n_samples, n_labels), or array of shape (n_samples,)
        The true labels, dense or sparse, or each row's one class.
    ranking : array of shape (n_samples, k or more), or (n_samples, n_labels)
        The labels from `predict_top_k`, best first, or the pair that it returns. Floats are a score
        for each column of `y_true` instead, and earlier labels win ties.
    k : int or None, default=None
        How many of the best labels count. None is all the ranked labels; scores need a number.
    propensities : array of shape (n_labels,), or None, default=None
        From `label_propensities`. A true label then counts as 1 over its propensity, and the result
        is a share of what the best possible ranking gets.
    sample_weight : array of shape (n_samples,), or None, default=None
        Each row's weight, from 0 up. None weighs them all as 1.
    """
    gains = _read(y_true, ranking, k, propensities, sample_weight)
    return gains.mean(np.ones(gains.k), gains.counts)


def ndcg_at_k(
    y_true: Any,
    ranking: Any,
    k: int | None = None,
    *,
    propensities: Any = None,
    sample_weight: Any = None,
) -> float:
    """The mean normalised discounted cumulative gain. A row with no true label counts 0.

    A true label at rank `r` gains `1 / log2(1 + r)`, as a share of the most that its row can gain.

    Parameters
    ----------
    y_true : indicator matrix of shape (n_samples, n_labels), or array of shape (n_samples,)
        The true labels, dense or sparse, or each row's one class.
    ranking : array of shape (n_samples, k or more), or (n_samples, n_labels)
        The labels from `predict_top_k`, best first, or the pair that it returns. Floats are a score
        for each column of `y_true` instead, and earlier labels win ties.
    k : int or None, default=None
        How many of the best labels count. None is all the ranked labels; scores need a number.
    propensities : array of shape (n_labels,), or None, default=None
        From `label_propensities`. A true label then counts as 1 over its propensity, and the result
        is a share of what the best possible ranking gets.
    sample_weight : array of shape (n_samples,), or None, default=None
        Each row's weight, from 0 up. None weighs them all as 1.
    """
    gains = _read(y_true, ranking, k, propensities, sample_weight)
    discounts = 1 / np.log2(2 + np.arange(gains.k))
    most = np.append(0, discounts.cumsum())[np.minimum(gains.counts, gains.k)]
    return gains.mean(discounts, most)


def label_propensities(y_train: Any, *, A: float = 0.55, B: float = 1.5) -> np.ndarray:
    """Estimate each label's chance of being recorded where it applies, which is low for a rare one.

    It is `1 / (1 + (log(n) - 1) * ((B + 1) / (count + B))**A)` for `n` rows, the model of Jain,
    Prabhu and Varma (KDD 2016).

    Parameters
    ----------
    y_train : indicator matrix of shape (n_samples, n_labels)
        The labels of the training rows, dense or sparse.
    A : float, default=0.55
        How fast the chance grows with a label's count.
    B : float, default=1.5
        What is added to each count, above 0.
    """
    rules.require("A", A, rules.NON_NEGATIVE)
    rules.require("B", B, rules.POSITIVE)
    truth = _indicator(y_train, "y_train")
    counts = np.bincount(truth.indices, minlength=truth.shape[1])
    return 1 / (1 + max(np.log(truth.shape[0]) - 1, 0) * ((B + 1) / (counts + B)) ** A)


class _Gains(NamedTuple):
    found: np.ndarray
    """(n, k): what the label at each rank is worth."""
    best: np.ndarray | None
    """The same for the best ranking, if labels differ in worth."""
    counts: np.ndarray
    weights: np.ndarray

    @property
    def k(self) -> int:
        return self.found.shape[1]

    def mean(self, discounts: np.ndarray, divisors: np.ndarray) -> float:
        shares = self.weights / np.where(divisors > 0, divisors, np.inf)
        whole = self.weights.sum() if self.best is None else shares @ self.best @ discounts
        return float(shares @ self.found @ discounts / (whole or 1))


def _read(y_true: Any, ranking: Any, k: int | None, propensities: Any, weights: Any) -> _Gains:
    rules.require("k", k, rules.NONE | rules.COUNT)
    is_pair = isinstance(ranking, tuple) and len(ranking) == 2 and len(_shape(ranking[0])) == 2
    ranking = dense_array(ranking[0] if is_pair else ranking)
    if ranking.ndim != 2 or not ranking.size:
        raise ValueError(f"ranking must be a matrix with rows, not of shape {ranking.shape}.")
    if k is not None and k > ranking.shape[1]:
        raise ValueError(f"k={k}, but ranking has only {ranking.shape[1]} columns.")
    is_vector = len(_shape(y_true)) == 1
    truth: Any = to_numpy(y_true) if is_vector else _indicator(y_true, "y_true")
    if truth.shape[0] != len(ranking):
        raise ValueError(f"y_true has {truth.shape[0]} rows, but ranking has {len(ranking)}.")
    if ranking.dtype.kind == "f" and not (is_pair or is_vector):
        ranking = _best_columns(ranking, truth.shape[1], k)
    labels = to_numpy(ranking)
    ordered = np.sort(labels, axis=1)
    if (ordered[:, 1:] == ordered[:, :-1]).any():
        raise ValueError("A row of ranking repeats a label. If it holds scores, pass floats.")
    weights = _row_weights(weights, len(labels))
    if is_vector:
        hits = _matches(truth, labels[:, :k], propensities)
        return _Gains(hits, None, np.ones(len(labels), int), weights)

    width, counts = truth.shape[1], np.diff(truth.indptr)
    if labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() >= width:
        raise ValueError(f"ranking must hold column numbers of y_true, from 0 to {width - 1}.")
    labels = labels[:, :k]
    hits = truth[np.arange(len(labels))[:, None], labels].toarray()
    if propensities is None:
        return _Gains(hits, None, counts, weights)
    chances = to_numpy(propensities).astype(float)
    if chances.shape != (width,) or not ((chances > 0) & (chances <= 1)).all():
        raise ValueError(f"propensities must be {width} numbers above 0 and up to 1.")
    rows, worth = np.repeat(np.arange(len(counts)), counts), 1 / chances[truth.indices]
    ranks, worth = np.arange(len(rows)) - truth.indptr[rows], worth[np.lexsort((-worth, rows))]
    best, counted = np.zeros(hits.shape), ranks < hits.shape[1]
    best[rows[counted], ranks[counted]] = worth[counted]
    return _Gains(hits / chances[labels], best, counts, weights)


def _shape(values: Any) -> tuple[int, ...]:
    """Empty for rows of uneven length."""
    try:
        return tuple(np.shape(values))
    except ValueError:
        return ()


def _indicator(y: Any, name: str) -> Any:
    """As CSR on the host."""
    matrix = sparse_columns(y)
    matrix = to_numpy(y) if matrix is None and _shape(y) else matrix
    if (
        matrix is not None
        and matrix.ndim == 2
        and matrix.dtype.kind in "biuf"
        and 0 not in matrix.shape
    ):
        matrix = to_csr(matrix)
        if (matrix.data == 1).all():
            return matrix
    raise ValueError(
        f"{name} must be an indicator matrix of 0 and 1, with a column for each label."
    )


def _best_columns(scores: Any, width: int, k: int | None) -> np.ndarray:
    if scores.shape[1] != width or k is None:
        raise ValueError(
            f"Floats in ranking are scores, so they need k, and a column for each of the {width} "
            "labels. From predict_top_k, pass the labels."
        )
    with device_of(scores):
        runs = [scores[run] for run in spans(len(scores), max(_SCORES_AT_ONCE // width, 1))]
        if any(np.isnan(run).any() for run in runs):
            raise ValueError("ranking contains NaN.")
        return np.concatenate([to_numpy(top_k(run.copy(), k)[0]) for run in runs])


def _matches(classes: np.ndarray, labels: np.ndarray, propensities: Any) -> np.ndarray:
    if propensities is not None:
        raise ValueError("propensities need y_true as an indicator matrix.")
    if labels.dtype.kind == "f" and (labels != labels.round()).any():
        raise ValueError("With one class a row, ranking must hold the labels from predict_top_k.")
    if isinstance(classes[0], str) != isinstance(labels[0, 0], str):
        raise ValueError(f"y_true holds {classes.dtype}, but ranking holds {labels.dtype}.")
    return labels == classes[:, None]


def _row_weights(given: Any, rows: int) -> np.ndarray:
    weights = np.ones(rows) if given is None else to_numpy(given).astype(float)
    if weights.shape != (rows,) or not (0 < weights.sum() < np.inf and weights.min() >= 0):
        raise ValueError(f"sample_weight must be {rows} numbers from 0 up, not all zero.")
    return weights
