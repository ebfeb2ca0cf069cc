"""Rows of features on disk, to be read back in a random order with little memory."""

import itertools
import os
from typing import Any

import numpy as np
import scipy.sparse

from gpulin._workflow.reading import joined_rows

FILES = ("gpulin-spool.entries", "gpulin-spool.ends")
_ENTRY = np.dtype([("column", "<i4"), ("value", "<f4")])
# The negative columns. Labels count down from -1, and the weight has the first.
_MARKS = (1 << 30) - 1
_END = np.dtype("<i8")
_ENTRIES_IN_A_CHUNK, _ENTRIES_IN_A_ROUND = 1 << 20, 1 << 21
_MAX_ROWS_IN_A_ROUND = 1 << 16


class Spool:
    """Each chunk is shuffled as it is written, and a round takes a slice of every chunk.

    So a round is a fair sample of the whole file, even if that was sorted by label. A row's labels
    are entries too, with negative columns, and so is its weight if it has one.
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
        self._waiting: list[Any] = []

    def append(self, X: Any, labels: np.ndarray, label_ends: np.ndarray, weights: Any) -> None:
        """Small chunks wait for more, since every round reads from every chunk."""
        X, rows = scipy.sparse.csr_matrix(X, dtype=np.float32), len(label_ends) - 1
        own = np.zeros(0, np.float32) if weights is None else weights.astype(np.float32)
        weight = (own, np.zeros(len(own), np.int32), np.arange(rows + 1) * (weights is not None))
        marks = (np.ones(len(labels), np.float32), _MARKS - 2 - labels, label_ends)
        matrix = scipy.sparse.csr_matrix
        blocks = [matrix(weight, (rows, 1)), matrix(marks, (rows, _MARKS - 1)), X]
        self._waiting.append(scipy.sparse.hstack(blocks, "csr"))
        if sum(x.nnz for x in self._waiting) >= _ENTRIES_IN_A_CHUNK:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        X, self._waiting = joined_rows(self._waiting), []
        X = X[np.random.default_rng(len(self.chunk_ends)).permutation(X.shape[0])]
        entries = np.empty(X.nnz, _ENTRY)
        np.subtract(X.indices, _MARKS, out=entries["column"], casting="unsafe")
        entries["value"] = X.data
        self._entries.write(entries.data)
        self._ends.write((X.indptr[1:].astype(_END) + self._size).data)
        self._entries.flush()
        self._ends.flush()
        self._size += X.nnz
        self.chunk_ends.append(self.chunk_ends[-1] + X.shape[0])

    def make_durable(self) -> None:
        for file in (self._entries, self._ends):
            os.fsync(file.fileno())

    @property
    def rounds(self) -> int:
        rows = self.chunk_ends[-1]
        return min(1 + max(self._size // _ENTRIES_IN_A_ROUND, rows // _MAX_ROWS_IN_A_ROUND), rows)

    def read_round(self, number: int, width: int, labels: int) -> tuple[Any, Any, Any]:
        """The features, a sparse indicator matrix of the labels' numbers, and any weights."""
        entries, indptr = self._read_slices(number)
        is_feature, rows = entries["column"] >= 0, len(indptr) - 1
        places = np.flatnonzero(~is_feature)
        marks = entries[places]
        # NumPy picks integers much faster than records.
        entries = entries.view(np.int64)[is_feature].view(_ENTRY)
        ends = indptr - places.searchsorted(indptr)
        X = (entries["value"].copy(), entries["column"].copy(), ends)
        is_label, weights = marks["column"] != -_MARKS, None
        if not is_label.all():
            weights = np.ones(rows)
            weighted = indptr.searchsorted(places[~is_label], "right") - 1
            weights[weighted] = marks["value"][~is_label]
        marks, places = marks[is_label], places[is_label]
        y = (marks["value"].copy(), ~marks["column"], places.searchsorted(indptr))
        matrix = scipy.sparse.csr_matrix
        return matrix(X, (rows, width)), matrix(y, (rows, labels)), weights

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


def _read_into(array: np.ndarray, file: Any, first: int) -> np.ndarray:
    """Past the buffer, which would read far more than a slice. Its writes must be flushed."""
    file.raw.seek(first * array.itemsize)
    left = array.view(np.uint8)
    while len(left):
        if not (count := file.raw.readinto(left)):
            raise ValueError(f"{file.name} is cut short. Remove its folder, and train again.")
        left = left[count:]
    return array
