"""Features that no row has: work leaves them out, and their zero weights take no memory."""

import contextlib
import math
import mmap
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

from gpulin._arrays.checks import check_feature_squares
from gpulin._arrays.intake import Features
from gpulin._arrays.interface import CsrParts
from gpulin._jit.threads import spans

# Fewer weights than this cost less to carry than to leave out.
MIN_WEIGHTS = 1 << 18
# With this many features for each entry, sorting or searching beats a table of the features.
_SORTING_PAYS = 16
_BLOCK_ROWS = _BLOCK_ENTRIES = 1 << 16


def union(width: int, *columns: np.ndarray, most: float = math.inf) -> np.ndarray:
    """Sorted. It may stop short once it has more than `most`.

    `np.unique` hashes its values, which takes fifty times as long if many differ.
    """
    if width > _SORTING_PAYS * sum(map(len, columns)):
        ordered = np.sort(np.concatenate(columns)).astype(np.intp)
        return ordered[np.diff(ordered, prepend=-1) > 0]
    flags = np.zeros(width, bool)
    for own in columns:
        for block in spans(len(own), max(_BLOCK_ENTRIES, width // 4)):
            flags[own[block].astype(np.intp)] = True
            if np.count_nonzero(flags) > most:
                return np.flatnonzero(flags)
    return np.flatnonzero(flags)


def used_features(features: Features, outputs: int) -> np.ndarray | None:
    """The sorted features that have an entry, if the weights of the others are most of the job."""
    values, width = features.values, features.shape[1]
    if features.gpu is not None or not isinstance(values, CsrParts):
        return None
    if width * outputs < max(MIN_WEIGHTS, features.entries):
        return None
    used = union(width, values.indices, most=width / 2)
    if 2 * len(used) > width:
        return None
    return used if len(used) else np.zeros(1, np.intp)


def _renumbered(columns: np.ndarray, used: np.ndarray, width: int) -> np.ndarray:
    """Their positions among the sorted features `used`."""
    if width > _SORTING_PAYS * len(columns):
        return np.searchsorted(used, columns).astype(columns.dtype)
    places = np.empty(width, columns.dtype)
    places[used] = np.arange(len(used))
    return places[columns]


def narrowed(features: Features, used: np.ndarray) -> Features:
    """Only the sorted features `used`, among which are all that have an entry."""
    values, (rows, width) = features.values, features.shape
    indices = _renumbered(values.indices, used, width)
    return features._replace(values=values._replace(indices=indices, shape=(rows, len(used))))


def on_used_features(X: Any, *more: np.ndarray) -> tuple[np.ndarray, Any]:
    """The features that a SciPy CSR matrix has, with any `more`, and its columns of those."""
    used = union(X.shape[1], X.indices, *more)
    parts = (X.data, _renumbered(X.indices, used, X.shape[1]), X.indptr)
    return used, type(X)(parts, (X.shape[0], len(used)))


@contextlib.contextmanager
def naming_columns(used: np.ndarray, *matrices: Features) -> Iterator[None]:
    """Have an error about the values of these matrices, once narrowed, name the caller's column."""
    try:
        yield
    except ValueError:
        for features in matrices:
            data, indices = narrowed(features, used).values[:2]
            with np.errstate(over="ignore"):
                squares = np.bincount(indices, np.square(data, dtype=float), len(used))
            try:
                check_feature_squares(squares, features.dtype, used)
            except ValueError as named:
                raise named from None
        raise


def widened(array: Any, used: np.ndarray, width: int) -> Any:
    """Rows `used` of `width` rows, of which the others are zero. A sparse array is CSC."""
    if scipy.sparse.issparse(array):
        indices = used.astype(np.int32 if width < 2**31 else np.int64)[array.indices]
        return type(array)((array.data, indices, array.indptr), (width, array.shape[1]))
    row_bytes = math.prod(array.shape[1:]) * array.itemsize
    # Where every page gets written, NumPy's own take the same memory and far fewer faults.
    is_full = touched_bytes(used, width, row_bytes) >= width * row_bytes
    wide = (np.zeros if is_full else untouched_zeros)((width, *array.shape[1:]), array.dtype)
    wide[used] = array
    return wide


def touched_bytes(used: np.ndarray, width: int, itemsize: int) -> int:
    """The memory that a `widened` vector takes."""
    if sys.platform != "linux":
        return width * itemsize
    pages = used.astype(np.intp) * itemsize // mmap.PAGESIZE
    return mmap.PAGESIZE * len(union(1 + width * itemsize // mmap.PAGESIZE, pages))


def nonzero_rows(array: Any) -> np.ndarray:
    """In blocks, because even a flag for each row may be too many."""
    if scipy.sparse.issparse(array):
        columns = array.tocsc()
        return union(array.shape[0], columns.indices[columns.data != 0])
    blocks = spans(len(array), _BLOCK_ROWS)
    flags = ((array[x].reshape(x.stop - x.start, -1) != 0).any(axis=1) for x in blocks)
    return np.concatenate([np.flatnonzero(x) + b.start for x, b in zip(flags, blocks, strict=True)])


def untouched_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Only pages that are written take memory. NumPy's pages would be huge, and all written."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if sys.platform != "linux" or not size:
        return np.zeros(shape, dtype)
    try:
        pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    except OSError:
        return np.zeros(shape, dtype)  # whose MemoryError gives the size
    with contextlib.suppress(OSError):  # a kernel without huge pages
        pages.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(pages, dtype).reshape(shape)
