"""The features that a fold would have, had the vectorizers never met its held-out rows."""

import copy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.preprocessing import normalize

from gpulin._arrays.unused import on_used_features
from gpulin._tables import TableVectorizer
from gpulin._workflow.models import smooth_idf


def fold_vectorizer(steps: list[Any], inputs: Any, X: Any) -> tuple[Any, Any]:
    """A transformer to fit again on each fold, or None if there is nothing to learn, and its rows.

    The fitted `steps` made `X` from the `inputs`.
    """
    if steps and isinstance(table := steps[0], TableVectorizer):
        return copy.copy(table).set_params(kinds=dict(table.kinds_)), inputs
    if not steps or not (hasattr(steps[-1], "idf_") or hasattr(steps[0], "min_df")):
        return None, X
    used, X = on_used_features(X)
    idf = steps[-1].idf_[used] if hasattr(steps[-1], "idf_") else None
    return _Reweighted(idf, getattr(steps[0], "min_df", 1)).fit(X), X


class _Reweighted(BaseEstimator):
    """A fold's terms are among those of all the rows, so no document need be read again."""

    def __init__(self, idf: np.ndarray | None, min_count: int) -> None:
        self.idf, self.min_count = idf, min_count

    def __sklearn_clone__(self) -> Self:
        return copy.copy(self)

    def fit(self, X: Any, y: Any = None) -> Self:
        counts = np.bincount(X.indices, minlength=X.shape[1])
        self.factors_ = (counts >= self.min_count).astype(np.float32)
        if self.idf is not None:
            self.factors_ *= smooth_idf(counts, X.shape[0]) / np.maximum(self.idf, 1)
        return self

    def transform(self, X: Any) -> Any:
        X = type(X)((X.data * self.factors_[X.indices], X.indices.copy(), X.indptr.copy()), X.shape)
        X.eliminate_zeros()
        return X if self.idf is None else normalize(X, copy=False)
