"""Products of pairs of features."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gpulin import _validation as rules
from gpulin._state import Stateful
from gpulin.text._matrices import (
    beside,
    host_copy,
    read_matrix,
    require_finite,
    sparse_stays_sparse,
)

_BLOCK_PAIRS = 1 << 21
_RULES = {"max_pairs": rules.COUNT, "hashed": rules.FLAG, "max_row_features": rules.COUNT}


@sparse_stays_sparse
class FeatureCrosser(Stateful, TransformerMixin, BaseEstimator):
    """Append the products of pairs of a row's features, so that a linear model sees them together.

    The result is CSR, on the device where the input lives. Its first features are the input's.

    Parameters
    ----------
    max_pairs : int, default=2**20
        The most features to add. If more pairs occur in `fit`, those in the most rows are kept.
    hashed : bool, default=False
        Add exactly `max_pairs` features, and let a hash pick each pair's. Nothing is then stored,
        and pairs that `fit` never saw count too, but the features have no meaningful names.
    max_row_features : int, default=32
        Only this many of a row's features are paired: the largest in size, and among equals the
        first. The default gives a row at most 496 pairs.

    Attributes
    ----------
    pairs_ : ndarray of shape (n_pairs, 2), or None
        The two input features behind each added one. None if `hashed`.
    n_features_in_ : int
        The number of features seen in training.
    feature_names_in_ : ndarray of shape (n_features,)
        The features' names. It exists only if `X` was a data frame whose column names are strings.

    Examples
    --------
    >>> from gpulin.text import FeatureCrosser
    >>> crosser = FeatureCrosser()
    >>> crosser.fit_transform([[2, 3, 0], [0, 1, 5]]).toarray().tolist()
    [[2.0, 3.0, 0.0, 6.0, 0.0], [0.0, 1.0, 5.0, 0.0, 5.0]]
    >>> crosser.get_feature_names_out(["a", "b", "c"]).tolist()
    ['a', 'b', 'c', 'a & b', 'b & c']
    """

    _rules = _RULES

    def __init__(
        self, max_pairs: int = 2**20, *, hashed: bool = False, max_row_features: int = 32
    ) -> None:
        rules.store_arguments(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn which pairs occur."""
        with self._draft() as draft:
            matrix = host_copy(read_matrix(draft, X, reset=True))
            require_finite(matrix)
            if matrix.shape[1] + self.max_pairs >= 2**31 - 1:
                raise ValueError("The features and max_pairs must add up to less than 2**31.")
            draft.pairs_ = None if self.hashed else self._commonest_pairs(matrix)
            draft._added = self.max_pairs if draft.pairs_ is None else len(draft.pairs_)
        return self

    def _commonest_pairs(self, matrix: Any) -> np.ndarray:
        keys = np.concatenate([keys for keys, _, _ in _pairs(matrix, self.max_row_features)])
        keys, frequencies = np.unique(keys, return_counts=True)
        if len(keys) > self.max_pairs:
            keys = keys[np.sort(np.argsort(-frequencies, kind="stable")[: self.max_pairs])]
        return np.column_stack([keys >> 32, keys & 0xFFFFFFFF])

    def transform(self, X: Any) -> Any:
        """Return `X` with the products after it."""
        features = read_matrix(self, X, reset=False)
        matrix, blocks = host_copy(features), []
        # A last key that no pair has keeps every search in range.
        known = None if self.pairs_ is None else np.append(self.pairs_ @ [1 << 32, 1], 2**63 - 1)
        for keys, products, indptr in _pairs(matrix, self.max_row_features):
            if known is None:
                columns = _scramble(keys) % np.uint64(self._added)
            else:
                columns = np.searchsorted(known, keys)
                kept = known[columns] == keys
                columns, products = columns[kept], products[kept]
                indptr = np.append(0, np.cumsum(kept))[indptr]
            parts = (products, columns.astype(np.int32), indptr)
            blocks.append(scipy.sparse.csr_matrix(parts, (len(indptr) - 1, self._added)))
        crossed = scipy.sparse.hstack([matrix, scipy.sparse.vstack(blocks)], format="csr")
        require_finite(crossed)
        return beside(features, crossed)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the input's names, then `"a & b"` for each pair, or `"pair0"` and so on."""
        check_is_fitted(self)
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features).tolist()
        if self.pairs_ is None:
            added = [f"pair{column}" for column in range(self._added)]
        else:
            added = [f"{names[left]} & {names[right]}" for left, right in self.pairs_.tolist()]
        return np.array(names + added, dtype=object)


def _pairs(matrix: Any, limit: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For blocks of rows: each pair's two columns as one key, its product, and the `indptr`."""
    longest = min(limit, int(np.diff(matrix.indptr).max()))
    height = max(1, _BLOCK_PAIRS // max(longest * longest // 2, 1))
    for first in range(0, matrix.shape[0], height):
        values, columns, lengths = _largest(matrix[first : first + height], longest)
        partners = np.repeat(np.cumsum(lengths), lengths) - 1 - np.arange(len(values))
        left = np.repeat(np.arange(len(values)), partners)
        right = left + 1 + _ranks(partners)
        with np.errstate(all="ignore"):
            products = values[left] * values[right]
        indptr = np.append(0, np.cumsum(lengths * (lengths - 1) // 2))
        yield columns[left] << 32 | columns[right], products, indptr


def _largest(block: Any, limit: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    lengths = np.diff(block.indptr).astype(np.int64)
    kept: Any = slice(None)
    if lengths.max() > limit:
        order = np.lexsort((-np.abs(block.data), np.repeat(np.arange(len(lengths)), lengths)))
        kept = np.sort(order[_ranks(lengths) < limit])
    return block.data[kept], block.indices[kept].astype(np.int64), np.minimum(lengths, limit)


def _ranks(lengths: np.ndarray) -> np.ndarray:
    """0, 1, 2 and so on within each of a series of runs."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def _scramble(keys: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64. Fitted models depend on it, so it may never change."""
    mixed = keys.astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return mixed
