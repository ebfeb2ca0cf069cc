"""Each row's best classes or labels, without the scores of all the rows at once."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpulin import _validation as rules
from gpulin._arrays import Array, Features, is_dask, namespace, to_numpy
from gpulin._estimators.core.labels import Labels
from gpulin._estimators.core.on_dask import lazy_top_k
from gpulin._estimators.core.weights import host_weights, require_weight
from gpulin._scoring import top_k


class Rank(NamedTuple):
    """Gives the best columns and then their scores, side by side in a type that holds both."""

    k: int
    classes: int

    def __call__(self, scores: Array) -> Array:
        xp = namespace(scores)
        if scores.shape[1] == 1 and self.classes == 2:
            scores = xp.concatenate([-scores, scores], axis=1)
        dtype = scores.dtype if self.classes <= 2**24 else np.float64
        best = top_k(scores, min(self.k, scores.shape[1]))
        return xp.concatenate([x.astype(dtype) for x in best], axis=1)

    def merged(self, earlier: np.ndarray, later: np.ndarray, start: int) -> np.ndarray:
        """Of two results on the host. The later one's columns count from `start`."""
        (columns, scores), (others, their) = np.hsplit(earlier, 2), np.hsplit(later, 2)
        columns = np.hstack([columns, others + start])
        places, scores = top_k(np.hstack([scores, their]), min(self.k, columns.shape[1]))
        return np.hstack([np.take_along_axis(columns, places, axis=1), scores])


class Ranks:
    """A mixin for a classifier."""

    classes_: np.ndarray

    def _ranked(self, X: Any, rank: Rank) -> tuple[Array, Features]:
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
        ranked, home = self._ranked(X, Rank(int(k), len(self.classes_)))
        with home.device():
            labels = home.look_up(self.classes_, ranked[:, :k].astype(np.int64))
            scores = ranked[:, k:].copy()
            return home.in_callers_library(labels), home.in_callers_library(scores)


def exact_matches(model: Ranks, X: Any, labels: Labels, sample_weight: Any) -> float:
    """The share of rows whose labels are all right, for a sparse indicator matrix."""
    truth = labels.by_row.tocsr()
    counts = np.diff(truth.indptr)
    # A row that gets one label more than any row has is wrong, whatever else it gets.
    most = min(int(counts.max()) + 1, len(model.classes_))
    best, scores = map(to_numpy, model.predict_top_k(X, most))
    if truth.shape != (shape := (len(best), len(model.classes_))):
        raise ValueError(f"y has shape {truth.shape}, but predictions have {shape}.")
    hits = truth[np.arange(len(best))[:, None], best].toarray() & (scores > 0)
    right = (hits.sum(axis=1) == counts) & ((scores > 0).sum(axis=1) == counts)
    weights = host_weights(sample_weight, len(counts))
    require_weight(weights)
    return float(np.average(right, weights=weights))
