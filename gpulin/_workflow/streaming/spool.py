"""Rows of features on disk, to be read back in a random order with little memory."""

import itertools
import os
from typing import Any

import numpy as np
import scipy.sparse

from gpulin._arrays import read_features
from gpulin._arrays.frames import has_sparse_columns
from gpulin.text._matrices import host_copy

FILES = ("gpulin-spool.entries", "gpulin-spool.ends")
# Rows are written one by one, and a call of the system for each would take longer.
BUFFER_BYTES = 1 << 20
_ENTRY = np.dtype([("column", "<i4"), ("value", "<f4")])
_END = np.dtype("<i8")
_ENTRIES_IN_A_ROUND = 1 << 21
_MAX_ROWS_IN_A_ROUND = 1 << 16


class Spool:
    """Each chunk is shuffled as it is written, and a round takes a slice of every chunk.

    So a round is a fair sample of the whole file, even if that was sorted by label. A row's labels
    are entries too, with negative columns.
    """

    def __init__(self, entries: Any, ends: Any, chunk_ends: list[int] | None = None) -> None:
        """The two open `FILES`, which are emptied unless `chunk_ends` says what they hold."""
        self._entries, self._ends = entries, ends
        self.chunk_ends = chunk_ends or [0]
        if chunk_ends is None:
            entries.truncate(0)
            ends.truncate(0)
            ends.write(bytes(_END.itemsize))
        self._size = entries.seek(0, os.SEEK_END) // _ENTRY.itemsize

    def append(self, X: Any, labels: list[list[int]]) -> None:
        if has_sparse_columns(X):  # SciPy would make the frame dense first
            X = host_copy(read_features(X))
        X = scipy.sparse.csr_matrix(X)
        order = np.random.default_rng(len(self.chunk_ends)).permutation(X.shape[0])
        label_ends = np.cumsum([0, *map(len, labels)])
        numbers = np.fromiter(itertools.chain.from_iterable(labels), np.int32)
        parts = (
            _packed_rows(X.indices, X.data, X.indptr, order),
            _packed_rows(~numbers, 1, label_ends, order),
        )
        self._entries.writelines(itertools.chain.from_iterable(zip(*parts, strict=True)))
        ends = self._size + np.diff(X.indptr + label_ends)[order].cumsum()
        self._ends.write(ends.astype(_END).data)
        self._entries.flush()
        self._ends.flush()
        self._size = int(ends[-1])
        self.chunk_ends.append(self.chunk_ends[-1] + X.shape[0])

    def make_durable(self) -> None:
        for file in (self._entries, self._ends):
            os.fsync(file.fileno())

    @property
    def rounds(self) -> int:
        rows = self.chunk_ends[-1]
        return min(1 + max(self._size // _ENTRIES_IN_A_ROUND, rows // _MAX_ROWS_IN_A_ROUND), rows)

    def read_round(self, number: int, width: int, labels: int) -> tuple[Any, Any]:
        """The features, and a sparse indicator matrix of the labels' numbers."""
        entries, indptr = self._read_slices(number)
        is_feature = entries["column"] >= 0
        marks = np.flatnonzero(~is_feature)
        before, rows = np.searchsorted(marks, indptr), len(indptr) - 1
        X = (entries["value"][is_feature], entries["column"][is_feature], indptr - before)
        y = (entries["value"][marks], ~entries["column"][marks], before)
        return scipy.sparse.csr_matrix(X, (rows, width)), scipy.sparse.csr_matrix(y, (rows, labels))

    def _read_slices(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        rounds, slices = self.rounds, []
        for chunk, (start, stop) in enumerate(itertools.pairwise(self.chunk_ends)):
            # Turning the slices spreads chunks with fewer rows than there are rounds.
            turn = (number + chunk) % rounds
            first, last = (start + (stop - start) * x // rounds for x in (turn, turn + 1))
            if first < last:
                slices.append(_read_into(np.empty(last - first + 1, _END), self._ends, first))
        indptr = np.concatenate([[0], *(ends[1:] - ends[:-1] for ends in slices)]).cumsum()
        entries, filled = np.empty(indptr[-1], _ENTRY), 0
        for ends in slices:
            start, stop = int(ends[0]), int(ends[-1])
            filled += len(_read_into(entries[filled:][: stop - start], self._entries, start))
        return entries, indptr


def _packed_rows(
    columns: np.ndarray, values: Any, indptr: np.ndarray, order: np.ndarray
) -> list[memoryview]:
    entries = np.empty(len(columns), _ENTRY)
    entries["column"], entries["value"] = columns, values
    view = entries.data
    bounds = zip(indptr[order].tolist(), indptr[order + 1].tolist(), strict=True)
    return [view[start:stop] for start, stop in bounds]


def _read_into(array: np.ndarray, file: Any, first: int) -> np.ndarray:
    """Past the buffer, which would read far more than a slice. Its writes must be flushed."""
    file.raw.seek(first * array.itemsize)
    left = array.view(np.uint8)
    while len(left):
        if not (count := file.raw.readinto(left)):
            raise ValueError(f"{file.name} is cut short. Remove its folder, and train again.")
        left = left[count:]
    return array
