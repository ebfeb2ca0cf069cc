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
# With this many features for each entry, sorting the entries beats a table of the features.
_SORTING_PAYS = 16
_BLOCK_ROWS = _BLOCK_ENTRIES = 1 << 16


def used_features(features: Features, outputs: int) -> np.ndarray | None:
    """The sorted features that have an entry, if the weights of the others are most of the job."""
    values, width = features.values, features.shape[1]
    if features.gpu is not None or not isinstance(values, CsrParts):
        return None
    if width * outputs < max(MIN_WEIGHTS, features.entries):
        return None
    if width > _SORTING_PAYS * features.entries:
        used = np.unique(values.indices)
    else:
        flags = np.zeros(width, bool)
        for block in spans(len(values.indices), max(_BLOCK_ENTRIES, width // 4)):
            flags[values.indices[block].astype(np.intp)] = True
            if 2 * np.count_nonzero(flags) > width:
                return None
        used = np.flatnonzero(flags)
    return used if len(used) else np.zeros(1, np.intp)


def narrowed(features: Features, used: np.ndarray) -> Features:
    """Only the sorted features `used`, among which are all that have an entry."""
    values, (rows, width) = features.values, features.shape
    if width > _SORTING_PAYS * features.entries:
        indices = np.searchsorted(used, values.indices).astype(values.indices.dtype)
    else:
        places = np.empty(width, values.indices.dtype)
        places[used] = np.arange(len(used))
        indices = places[values.indices]
    return features._replace(values=values._replace(indices=indices, shape=(rows, len(used))))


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
    wide = untouched_zeros((width, *array.shape[1:]), array.dtype)
    wide[used] = array
    return wide


def touched_bytes(used: np.ndarray, width: int, itemsize: int) -> int:
    """The memory that a `widened` vector takes."""
    if sys.platform != "linux":
        return width * itemsize
    return mmap.PAGESIZE * len(np.unique(used // (mmap.PAGESIZE // itemsize)))


def nonzero_rows(array: Any) -> np.ndarray:
    """In blocks, because even a flag for each row may be too many."""
    if scipy.sparse.issparse(array):
        columns = array.tocsc()
        return np.unique(columns.indices[columns.data != 0])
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
