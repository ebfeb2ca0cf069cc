"""Weights that are mostly zero, as a CSR matrix with a row for each output, and their products."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse

from gpulin import _jit
from gpulin._arrays.checks import unscorable
from gpulin._arrays.intake import Features
from gpulin._arrays.interface import Array, Backend, CsrParts
from gpulin._jit.threads import spans

Product: TypeAlias = Callable[[Backend, Any, Array], None]
"""Sets its last argument to the product of some `Features.values` and the weights."""

# Entries times outputs, below which nobody should wait for the compiler.
_MIN_COMPILED_WORK = 1 << 26
# A feature with a weight in this share of the outputs is read faster as a dense row.
_DENSE_SHARE, _DENSE_ROWS_AT_ONCE = 0.2, 64

_kernels = _jit.LazyModule("gpulin._arrays.host.kernels")
_indexes: "weakref.WeakKeyDictionary[Any, _Index]" = weakref.WeakKeyDictionary()


def large_weights(table: np.ndarray, threshold: float) -> Any:
    """Those of a (k, d) array that have at least this size, and are not zero."""
    flags = np.ascontiguousarray(np.abs(table) >= threshold if threshold else table != 0)
    outputs, features = np.divmod(np.flatnonzero(flags), table.shape[1])
    indptr = np.searchsorted(outputs, np.arange(len(table) + 1))
    return scipy.sparse.csr_matrix((table[outputs, features], features, indptr), table.shape)


def stacked(blocks: Sequence[Any]) -> Any:
    return scipy.sparse.vstack(blocks, "csr")


def product_by_feature(weights: Any, features: Features, owner: Any) -> Product:
    """For CSR rows on the host. It reads only the weights of the features that a row has."""
    index = _Index.of(weights, owner)
    places, dtype = index.places, features.dtype

    def of_features(chosen: np.ndarray) -> Any:
        picked = places[chosen]
        picked.data = weights.data[picked.data].astype(dtype, copy=False)
        return picked

    def checked(values: CsrParts) -> np.ndarray:
        data = values.data.astype(dtype)
        if not np.isfinite(data).all():  # without a weight, it would not reach the scores
            raise unscorable()
        return data

    def by_scipy(_backend: Backend, values: CsrParts, out: np.ndarray) -> None:
        used, indices = np.unique(index.rows_of(values.indices), return_inverse=True)
        parts = (checked(values), indices, values.indptr)
        (scipy.sparse.csr_array(parts, (len(out), len(used))) @ of_features(used)).toarray(out=out)

    if features.entries * len(weights.indptr) < _MIN_COMPILED_WORK or not _jit.available():
        return by_scipy

    is_used = np.zeros(places.shape[0], bool)
    is_used[index.rows_of(features.values.indices)] = True
    is_dense = np.diff(places.indptr) >= _DENSE_SHARE * weights.shape[0]
    head, tail = np.flatnonzero(is_used & is_dense), np.flatnonzero(is_used & ~is_dense)
    slots = np.zeros(places.shape[0], np.int64)
    slots[head], slots[tail] = np.arange(len(head)), len(head) + np.arange(len(tail))
    dense, rest = np.empty((len(head), weights.shape[0]), dtype), of_features(tail)
    for run in spans(len(head), _DENSE_ROWS_AT_ONCE):
        of_features(head[run]).toarray(out=dense[run])
    lists = (
        rest.data,
        rest.indices.astype(np.int32, copy=False).view(np.uint32),
        rest.indptr.astype(np.uint64),
    )

    def by_kernel(_backend: Backend, values: CsrParts, out: np.ndarray) -> None:
        rows = (
            checked(values),
            slots[index.rows_of(values.indices)],
            values.indptr.astype(np.int64),
        )
        _kernels.product_with_sparse(rows, dense, lists, out)

    return by_kernel


class _Index:
    """The weights by feature, as places in `weights.data`, since a caller may edit the values."""

    def __init__(self, weights: Any) -> None:
        # Holding these keeps their address from being used again.
        self._indices, self._shape = weights.indices, weights.shape
        self._known, indices, width = None, weights.indices, weights.shape[1]
        if width > weights.nnz:  # all the features without a weight then share the last row
            known, indices = np.unique(indices, return_inverse=True)
            self._known, width = np.append(known, width), len(known) + 1
        parts = (np.arange(weights.nnz, dtype=weights.indptr.dtype), indices, weights.indptr)
        self.places = scipy.sparse.csc_array(parts, (width, weights.shape[0])).tocsr()

    def rows_of(self, features: np.ndarray) -> np.ndarray:
        if self._known is None:
            return features
        rows = np.searchsorted(self._known, features)
        return np.where(self._known[rows] == features, rows, len(self._known) - 1)

    @classmethod
    def of(cls, weights: Any, owner: Any) -> "_Index":
        index, memory = _indexes.get(owner), weights.indices.__array_interface__
        if index and (index._indices.__array_interface__, index._shape) == (memory, weights.shape):
            return index
        index = cls(weights)
        if weights.has_sorted_indices:  # or else SciPy may yet sort them in place
            _indexes[owner] = index
        return index


def product_by_groups(weights: Any, dtype: np.dtype, size: int) -> Product:
    """For any rows and device, and dense weights too: it holds `size` outputs' weights at once."""

    @functools.lru_cache(1)
    def placed(backend: Backend, start: int, stop: int) -> Array:
        group = weights[start:stop]
        if not scipy.sparse.issparse(group):
            return backend.from_host(group.T, dtype)
        group.sum_duplicates()
        entries, dense = group.tocoo(), backend.xp.zeros(group.shape[::-1], dtype=dtype)
        cells = backend.from_host(entries.col.astype(np.int64) * (stop - start) + entries.row)
        dense.ravel()[cells] = backend.from_host(entries.data, dtype)
        return dense

    def product(backend: Backend, values: Any, out: Array) -> None:
        matrix = backend.matrix(values, reused=False)
        for group in spans(out.shape[1], size):
            part = backend.xp.empty((len(out), group.stop - group.start), dtype=dtype)
            matrix.product(placed(backend, group.start, group.stop), part)
            out[:, group] = part

    return product
