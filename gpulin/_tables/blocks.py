"""The features of all columns, side by side in one CSR matrix."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gpulin._jit.threads import map_in_threads, spans

_CACHED_ENTRIES = 1 << 17


class Slot(NamedTuple):
    """Features of which a row has at most one."""

    width: int
    positions: np.ndarray | None
    """Counted from the first. A category that was learnt after the fit lies past the width."""
    values: np.ndarray
    """Zero or false for a row with none."""


def width_of(blocks: list[Any]) -> int:
    return sum(x.width if isinstance(x, Slot) else x.shape[1] for x in blocks)


def side_by_side(blocks: list[Any], width: int, threads: int) -> Any:
    """Of slots and CSR matrices. `width` more features follow theirs."""
    *starts, end = itertools.accumulate((width_of([x]) for x in blocks), initial=0)
    placed, width = list(zip(starts, blocks, strict=True)), end + width
    if width >= 2**31:
        raise ValueError(f"The table has {width:,} features, above the limit of {2**31 - 1:,}.")
    slots = [(start, x) for start, x in placed if isinstance(x, Slot)]
    parts = [_of_slots(slots, width, threads)] if slots else []
    for start, x in placed:
        if not isinstance(x, Slot):
            arrays = (x.data.astype(np.float32, copy=False), x.indices + start, x.indptr)
            parts.append(scipy.sparse.csr_matrix(arrays, (x.shape[0], width)))
    for part in parts:
        part.sum_duplicates()
    return sum(parts[1:], parts[0])


def _of_slots(slots: list[tuple[int, Slot]], width: int, threads: int) -> Any:
    """Some rows at a time, so that turning columns into rows stays in the cache."""
    rows = len(slots[0][1].values)
    lengths = np.zeros(rows + 1, np.int32)
    for _, slot in slots:
        lengths[1:] += slot.values.astype(bool, copy=False)
    indptr = np.cumsum(lengths, dtype=np.int64)
    data, indices = np.empty(indptr[-1], np.float32), np.empty(indptr[-1], np.int32)

    def fill(part: slice) -> None:
        values = np.array([slot.values[part] for _, slot in slots], np.float32).T.ravel()
        columns = np.empty((len(slots), part.stop - part.start), np.int32)
        for own, (start, slot) in zip(columns, slots, strict=True):
            own[:] = 0 if slot.positions is None else slot.positions[part]
            own += start
        kept, entries = np.flatnonzero(values != 0), slice(indptr[part.start], indptr[part.stop])
        values.take(kept, out=data[entries], mode="clip")
        columns.T.ravel().take(kept, out=indices[entries], mode="clip")

    map_in_threads(fill, spans(rows, max(_CACHED_ENTRIES // len(slots), 1024)), threads)
    return scipy.sparse.csr_matrix((data, indices, indptr), (rows, width))
