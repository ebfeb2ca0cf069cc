"""Weights that are mostly zero, as a CSR matrix with a row for each output, and their products."""

import functools
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse

from gpulin import _jit
from gpulin._arrays.checks import unscorable
from gpulin._arrays.interface import Array, Backend, CsrParts
from gpulin._arrays.unused import union
from gpulin._jit.threads import spans

Product: TypeAlias = Callable[[Backend, Any, Array], None]
"""Sets its last argument to the product of some `Features.values` and the weights."""

# No smaller batch waits for the compiler, and nor do fewer entries times outputs than these.
MIN_COMPILED_ROWS, _MIN_COMPILED_WORK = 1024, 1 << 26
# Weights that are taken at once: by a product, by the making of the index, and by a look-up.
_GROUP_WEIGHTS, _INDEXED_WEIGHTS, _LOOKED_UP_WEIGHTS = 1 << 21, 1 << 19, 1 << 18
# Beside an index, more scores than these would take much memory.
_FEW_SCORES = 1 << 22
# A feature with a weight in this share of the outputs is read faster as a dense row.
_DENSE_SHARE, _DENSE_WEIGHTS_AT_ONCE = 0.2, 1 << 19

_kernels = _jit.LazyModule("gpulin._scoring.kernels")
_indexes: "weakref.WeakKeyDictionary[Any, _Index]" = weakref.WeakKeyDictionary()


def large_weights(table: np.ndarray, threshold: float) -> Any:
    """Those of a (k, d) array that have at least this size, and are not zero."""
    flags = np.ascontiguousarray(np.abs(table) >= threshold if threshold else table != 0)
    outputs, features = np.divmod(np.flatnonzero(flags), table.shape[1])
    indptr = np.searchsorted(outputs, np.arange(len(table) + 1))
    return scipy.sparse.csr_matrix((table[outputs, features], features, indptr), table.shape)


def stacked(blocks: Sequence[Any]) -> Any:
    return scipy.sparse.vstack(blocks, "csr")


def _groups(indptr: np.ndarray, size: int) -> list[slice]:
    """Consecutive rows of a CSR matrix that have about `size` entries."""
    cuts = {0, *indptr.searchsorted(np.arange(size, indptr[-1], size)).tolist(), len(indptr) - 1}
    return list(itertools.starmap(slice, itertools.pairwise(sorted(cuts))))


def _is_few(rows: CsrParts, weights: Any) -> bool:
    """Whether looking up the rows' weights beats sorting them all by feature."""
    count = weights.shape[0]
    return len(rows.data) * count <= 4 * weights.nnz and rows.shape[0] * count <= _FEW_SCORES


def output_groups(coef: Any, values: Any) -> list[slice]:
    """Outputs to score in turn, so that no product of host rows copies all of a large `coef`."""
    is_copied = isinstance(values, CsrParts) and isinstance(values.data, np.ndarray)
    if not (is_copied and getattr(coef, "format", "") == "csr") or _is_few(values, coef):
        return [slice(None)]
    return _groups(coef.indptr, _GROUP_WEIGHTS)


def _finite(data: np.ndarray, dtype: Any) -> np.ndarray:
    """Without a weight, a NaN would not reach the scores."""
    data = data.astype(dtype, copy=False)
    if np.count_nonzero(np.isfinite(data)) < len(data):
        raise unscorable()
    return data


class _Features:
    """Where features far outnumber weights, all those that have none share the last number."""

    def __init__(self, weights: Any) -> None:
        self.count, self._known = weights.shape[1], None
        if self.count > 4 * weights.nnz:
            self._known = np.append(union(self.count, weights.indices), self.count)
            self.count = len(self._known)

    def numbers(self, features: np.ndarray) -> np.ndarray:
        if self._known is None:
            return features
        found = self._known.searchsorted(features)
        return np.where(self._known[found] == features, found, self.count - 1)

    def by_feature(self, data: np.ndarray, indices: np.ndarray, indptr: np.ndarray) -> Any:
        """The transpose of some outputs' rows, as CSR."""
        shape = (self.count, len(indptr) - 1)
        return scipy.sparse.csc_matrix((data, self.numbers(indices), indptr), shape).tocsr()


def product_by_feature(weights: Any, rows: CsrParts, owner: Any, dtype: Any) -> Product:
    """For CSR rows on the host. It reads only the weights of the features that a row has."""
    weights = weights.tocsr()
    if _is_few(rows, weights):
        return functools.partial(_Index.of(weights, owner).product, weights)
    features = _Features(weights)
    table = features.by_feature(
        weights.data.astype(dtype, copy=False), weights.indices, weights.indptr
    )

    def by_scipy(_backend: Backend, values: CsrParts, out: np.ndarray) -> None:
        parts = (_finite(values.data, dtype), features.numbers(values.indices), values.indptr)
        (scipy.sparse.csr_matrix(parts, (len(out), features.count)) @ table).toarray(out=out)

    is_long = len(rows.data) * weights.shape[0] >= _MIN_COMPILED_WORK
    if not (is_long and rows.shape[0] >= MIN_COMPILED_ROWS and _jit.available()):
        return by_scipy

    head = np.flatnonzero(np.diff(table.indptr) >= _DENSE_SHARE * weights.shape[0])
    slots = np.arange(len(head), len(head) + features.count)
    slots[head], dense = np.arange(len(head)), np.empty((len(head), weights.shape[0]), dtype)
    for run in spans(len(head), _DENSE_WEIGHTS_AT_ONCE // weights.shape[0] or 1):
        table[head[run]].toarray(out=dense[run])
    outputs = table.indices.astype(np.int32, copy=False).view(np.uint32)
    lists = (table.data, outputs, table.indptr.astype(np.uint64))

    def by_kernel(_backend: Backend, values: CsrParts, out: np.ndarray) -> None:
        data, indptr = _finite(values.data, dtype).copy(), values.indptr.astype(np.int64)
        own = slots.take(features.numbers(values.indices))
        _kernels.product_with_sparse((data, own, indptr), dense, lists, out)

    return by_kernel


class _Index:
    """Where each feature's weights are. It holds no values, since a caller may edit those.

    A code is an output's number, and in its low bits the weight's place among that output's.
    """

    def __init__(self, weights: Any) -> None:
        self.indices, self.shape = weights.indices, weights.shape
        self.features, self.indptr = _Features(weights), weights.indptr.astype(np.intp)
        self.bits = int(np.diff(self.indptr).max()).bit_length()
        kind = np.uint32 if weights.shape[0] << self.bits <= 2**32 else np.int64
        self.counts = np.zeros(self.features.count, np.intp)
        size = max(_INDEXED_WEIGHTS, self.features.count // 4)
        for run in spans(weights.nnz, size):
            numbers = self.features.numbers(weights.indices[run])
            self.counts += np.bincount(numbers, minlength=len(self.counts))
        # Each feature's start, until its codes have been filled in.
        self.ends, self.codes = self.counts.cumsum() - self.counts, np.empty(weights.nnz, kind)
        for group in _groups(self.indptr, size):
            indptr = self.indptr[group.start : group.stop + 1]
            firsts = np.arange(group.start, group.stop) << self.bits
            codes = _ranges(firsts + np.diff(indptr), np.diff(indptr)).astype(kind)
            indices = weights.indices[indptr[0] : indptr[-1]]
            table = self.features.by_feature(codes, indices, indptr - indptr[0])
            self.ends += (counts := np.diff(table.indptr))
            self.codes[_ranges(self.ends, counts)] = table.data

    @classmethod
    def of(cls, weights: Any, owner: Any) -> "_Index":
        index = _indexes.get(owner)
        if index and index.indices is weights.indices and index.shape == weights.shape:
            return index
        index = cls(weights)
        if weights.has_sorted_indices:  # or else SciPy may yet sort them in place
            _indexes[owner] = index
        return index

    def gather(self, weights: Any, numbers: np.ndarray) -> tuple[np.ndarray, ...]:
        """How many weights each of these features has, and their outputs and values."""
        counts = self.counts[numbers]
        codes = self.codes[_ranges(self.ends[numbers], counts)].astype(np.intp)
        outputs = codes >> self.bits
        codes &= (1 << self.bits) - 1
        codes += self.indptr[outputs]
        return counts, outputs, weights.data[codes]

    def product(self, weights: Any, _backend: Backend, values: CsrParts, out: np.ndarray) -> None:
        used, indices = np.unique(self.features.numbers(values.indices), return_inverse=True)
        parts = (_finite(values.data, out.dtype), indices, values.indptr)
        rows, starts = scipy.sparse.csr_matrix(parts, (len(out), len(used))), np.zeros(1, np.intp)
        out.fill(0)
        for group in _groups(np.append(starts, self.counts[used].cumsum()), _LOOKED_UP_WEIGHTS):
            counts, outputs, found = self.gather(weights, used[group])
            parts = (found, outputs, np.append(starts, counts.cumsum()))
            table = scipy.sparse.csr_matrix(parts, (len(counts), out.shape[1]))
            for run in spans(len(out), _LOOKED_UP_WEIGHTS // out.shape[1] or 1):
                out[run] += (rows[run, group] @ table).toarray()


def _ranges(ends: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The `count` numbers below each end, one range after another."""
    found = (ends - np.add.accumulate(counts)).repeat(counts)
    found += np.arange(len(found))
    return found


def looked_up(weights: Any, rows: CsrParts, owner: Any) -> np.ndarray:
    """A few rows' products, in float64, by an index that is kept while `owner` lives."""
    weights, height, count = weights.tocsr(), rows.shape[0], weights.shape[0]
    index = _Index.of(weights, owner)
    numbers = index.features.numbers(rows.indices).astype(np.intp)
    counts, cells, found = index.gather(weights, numbers)
    terms = _finite(rows.data, float).repeat(counts)
    terms *= found
    if height > 1:
        cells += np.arange(0, height * count, count).repeat(np.diff(rows.indptr)).repeat(counts)
    return np.bincount(cells, terms, height * count).reshape(height, count)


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
