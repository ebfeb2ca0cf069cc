"""Each row's best classes or labels, without the scores of all the rows at once."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpulin import _validation as rules
from gpulin._arrays import Array, Features, is_dask, namespace, to_numpy
from gpulin._estimators.core.labels import Labels
from gpulin._estimators.core.on_dask import lazy_top_k
from gpulin._estimators.core.weights import read_sample_weight, require_weight
from gpulin._scoring import top_k


class Ranks:
    """A mixin for a classifier."""

    classes_: np.ndarray

    def _ranked(self, X: Any, rank: Callable[[Array], Array]) -> tuple[Array, Features]:
        """`rank` of the scores of each run of rows, and where they live."""
        raise NotImplementedError

    def predict_top_k(self, X: Any, k: int) -> tuple[Any, Any]:
        """Return each row's `k` best classes or labels, and their scores, best first.

        Both are (n_samples, k). The scores are those of `decision_function`, whose one score `s`
        for two classes stands for `-s` and `s`. Earlier classes win ties.
        """
        check_is_fitted(self)
        rules.require("k", k, rules.COUNT)
        if k > len(self.classes_):
            raise ValueError(f"k={k} is more than the {len(self.classes_)} classes or labels.")
        if is_dask(X):
            return lazy_top_k(self, X, k)
        ranked, home = self._ranked(X, functools.partial(_rank, k=int(k)))
        with home.device():
            labels = home.look_up(self.classes_, ranked[:, :k].astype(np.int64))
            scores = ranked[:, k:].copy()
            return home.in_callers_library(labels), home.in_callers_library(scores)


def _rank(scores: Array, k: int) -> Array:
    """The best columns and then their scores, side by side in a float type that holds both."""
    xp = namespace(scores)
    scores = xp.concatenate([-scores, scores], axis=1) if scores.shape[1] == 1 else scores
    dtype = scores.dtype if scores.shape[1] <= 2**24 else np.float64
    return xp.concatenate([x.astype(dtype) for x in top_k(scores, k)], axis=1)


def exact_matches(model: Ranks, X: Any, labels: Labels, sample_weight: Any) -> float:
    """The share of rows whose labels are all right, for a sparse indicator matrix."""
    truth = labels.stored.tocsr()
    counts = np.diff(truth.indptr)
    # A row that gets one label more than any row has is wrong, whatever else it gets.
    most = min(int(counts.max()) + 1, len(model.classes_))
    best, scores = map(to_numpy, model.predict_top_k(X, most))
    if truth.shape != (shape := (len(best), len(model.classes_))):
        raise ValueError(f"y has shape {truth.shape}, but predictions have {shape}.")
    hits = truth[np.arange(len(best))[:, None], best].toarray() & (scores > 0)
    right = (hits.sum(axis=1) == counts) & ((scores > 0).sum(axis=1) == counts)
    require_weight(weights := to_numpy(read_sample_weight(sample_weight, counts)))
    return float(np.average(right, weights=weights))
