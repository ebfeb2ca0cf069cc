"""Count or hash terms in kernels. The caller's thread reads documents while others work on them."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpulin._arrays import CsrParts
from gpulin._jit import LazyModule
from gpulin._jit.threads import map_stream
from gpulin.text._counting.pruning import Pruning
from gpulin.text._counting.splitter import Splitter
from gpulin.text._counting.term_table import TermTable, enlarged, term_kernels

_kernels = LazyModule("gpulin.text._kernels.counting")

# For single words. Smaller chunks would have threads wait for the GIL more often.
CHUNK_BYTES = 1 << 20
# What a document adds to a chunk besides its text, so that empty ones fill it too.
_DOCUMENT_BYTES = 16
# Each thread keeps a record for every term, and their vocabularies are merged one by one.
_MAX_COUNTING_THREADS = 8
# A pass of the sort writes to a place for each digit, and all of those should stay in cache.
_MAX_DIGIT_BITS = 11


class EncodedCorpus(NamedTuple):
    documents: Iterable[bytes]
    splitter: Splitter
    threads: int
    dtype: np.dtype
    """Of the result."""

    def chunks(self) -> Iterator[list[bytes]]:
        chunk, size = [], 0
        for document in self.documents:
            chunk.append(document)
            size += len(document) + _DOCUMENT_BYTES
            if size * self.splitter.density >= CHUNK_BYTES:
                yield chunk
                chunk, size = [], 0
        yield chunk


class Index(NamedTuple):
    table: TermTable
    width: int
    columns: np.ndarray | None
    """Each term's column, or -1. None if the terms' numbers are their columns."""

    @classmethod
    def of(cls, terms: list[Any], columns: list[int]) -> "Index":
        # The kernels see only strings, so no other key could match.
        named = [isinstance(term, str) for term in terms]
        table = TermTable.from_terms(list(itertools.compress(terms, named)))
        return cls(table, len(terms), np.array(columns, np.int32)[named])

    def terms(self, columns: np.ndarray) -> list[str]:
        """Of some columns of a vocabulary that was learnt."""
        if self.columns is not None:
            columns = np.argsort(self.columns)[len(self.table) - self.width :][columns]
        return TermTable.from_spans(self.table.spans(columns)).terms()

    def vocabulary(self) -> dict[str, int]:
        terms = self.table.terms() if self.columns is None else self.terms(np.arange(self.width))
        return dict(zip(terms, range(self.width), strict=True))


class Learnt(NamedTuple):
    counts: CsrParts
    vocabulary: Index
    frequencies: np.ndarray
    """How many rows have each column."""
    by_first_use: Callable[[], np.ndarray]
    """Gives the columns in the order in which their terms first occur."""


class _Rows(NamedTuple):
    values: np.ndarray
    columns: np.ndarray
    indptr: np.ndarray


class _Counter:
    """One thread's tally of the terms in a table."""

    def __init__(self, table: TermTable) -> None:
        self.table, self._entries = table, 0
        self.records = np.zeros((len(table), 3), np.int64)

    def count(self, splitter: Splitter, chunk: list[bytes], *, add: bool) -> _Rows:
        spans, indptr = splitter.split(chunk)
        terms = self.table.find(spans, add=add)
        if len(self.table) > len(self.records):
            self.records = enlarged(self.records, len(self.table) * 3 // 2)
        counts = np.empty_like(terms)
        _kernels.tally(terms, indptr, self.records, self._entries, counts)
        size = int(indptr[-1])
        self._entries += size
        return _Rows(counts[:size].copy(), terms[:size].copy(), indptr)


def learn(corpus: EncodedCorpus, pruning: Pruning) -> Learnt:
    threads = min(corpus.threads, _MAX_COUNTING_THREADS)
    counters = [_Counter(TermTable()) for _ in range(threads)]

    def count(thread: int, chunk: list[bytes]) -> tuple[int, slice, _Rows]:
        known = len(counters[thread].table)
        block = counters[thread].count(corpus.splitter, chunk, add=True)
        # All blocks are held until the vocabulary is known, and most counts fit a byte.
        narrow = block.values.astype(np.min_scalar_type(block.values.max(initial=0)))
        return thread, slice(known, len(counters[thread].table)), block._replace(values=narrow)

    blocks = list(map_stream(count, corpus.chunks(), threads))
    table, numbers, (frequencies, totals) = _merge(counters)
    counters.clear()

    rows = sum(len(block.indptr) - 1 for *_, block in blocks)
    kept = table.sort(pruning.by_frequency(frequencies, rows), corpus.threads)
    kept = pruning.most_used(kept, frequencies, totals)
    columns = np.full(len(table), -1, np.int32)
    columns[kept] = np.arange(len(kept))
    index = Index(table, len(kept), columns)
    if len(kept) < 0.75 * len(table):  # a smaller table repays building it
        index = Index(TermTable.from_spans(table.spans(kept)), len(kept), None)
    columns_by_thread = [columns[own] for own in numbers]
    new_columns = [columns_by_thread[thread][new] for thread, new, _ in blocks]

    def by_first_use() -> np.ndarray:
        """A term is new once to each thread that meets it."""
        met = np.concatenate(new_columns)
        met = met[met >= 0]
        return met[np.sort(np.unique(met, return_index=True)[1])].astype(np.int64)

    def finish(_thread: int, item: tuple[int, slice, _Rows]) -> _Rows:
        thread, _, (counts, terms, indptr) = item
        block = _Rows(counts.astype(np.int32), columns_by_thread[thread].take(terms), indptr)
        return _sorted(block, len(kept))

    blocks.reverse()  # each is let go once it is finished
    finished = map_stream(finish, (blocks.pop() for _ in range(len(blocks))), corpus.threads)
    frequencies = frequencies[kept]
    counts = _stack(finished, len(kept), corpus.dtype, int(frequencies.sum()))
    return Learnt(counts, index, frequencies, by_first_use)


def _merge(counters: list[_Counter]) -> tuple[TermTable, list[np.ndarray], np.ndarray]:
    """One table, the numbers in it of each counter's terms, and the terms' summed records."""
    table = counters[0].table
    numbers = [np.arange(len(table))]
    numbers += [table.find(counter.table.spans(), add=True) for counter in counters[1:]]
    sums = np.zeros((2, len(table)), np.int64)
    for counter, own in zip(counters, numbers, strict=True):
        for field, total in enumerate(sums, 1):
            total[own] += counter.records[: len(own), field]
    return table, numbers, sums


def look_up(corpus: EncodedCorpus, index: Index) -> CsrParts:
    table, width, columns = index
    threads = min(corpus.threads, _MAX_COUNTING_THREADS)
    counters = [_Counter(table) for _ in range(threads)]

    def count(thread: int, chunk: list[bytes]) -> _Rows:
        block = counters[thread].count(corpus.splitter, chunk, add=False)
        if columns is None:
            return _sorted(block, width)
        # An edited vocabulary may give two terms one column.
        return _summed(_sorted(block._replace(columns=columns.take(block.columns)), width))

    return _stack(map_stream(count, corpus.chunks(), threads), width, corpus.dtype)


def hash_terms(corpus: EncodedCorpus, width: int, signed: bool) -> CsrParts:
    def count(_thread: int, chunk: list[bytes]) -> _Rows:
        spans, indptr = corpus.splitter.split(chunk)
        columns, values = np.empty((2, indptr[-1]), np.int32)
        term_kernels.murmur_columns(*spans, width, signed, columns, values)
        return _summed(_sorted(_Rows(values, columns, indptr), width))

    return _stack(map_stream(count, corpus.chunks(), corpus.threads), width, corpus.dtype)


def _sorted(block: _Rows, width: int) -> _Rows:
    """Drop negative columns, and sort each row. One radix sort serves all rows."""
    size = len(block.columns)
    keys, rows = np.empty(size, np.int64), np.empty(size, np.int32)
    indptr = np.empty_like(block.indptr)
    keys = keys[: _kernels.key_entries(block.columns, block.indptr, keys, rows, indptr)]
    bits, spare = max(width - 1, 1).bit_length(), np.empty_like(keys)
    digit = math.ceil(bits / math.ceil(bits / _MAX_DIGIT_BITS))
    for shift in range(32, 32 + bits, digit):
        _kernels.sort_by_digit(keys, shift, np.zeros(1 << digit, np.int64), spare)
        keys, spare = spare, keys
    values, columns = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
    _kernels.deal_entries(keys, rows, block.values, indptr, columns, values)
    return _Rows(values, columns, indptr)


def _summed(block: _Rows) -> _Rows:
    values, columns, indptr = block
    _kernels.add_repeats(indptr, columns, values)
    return _Rows(values[: indptr[-1]], columns[: indptr[-1]], indptr)


def _stack(finished: Iterable[_Rows], width: int, dtype: np.dtype, expected: int = 0) -> CsrParts:
    """Blocks are copied as they come, to arrays that grow in place, so few are ever held twice."""
    data, indices = np.empty(expected, dtype), np.empty(expected, np.int32)
    ends, size = [np.zeros(1, np.int64)], 0
    for block in finished:
        start, size = size, size + len(block.values)
        for array, part in ((data, block.values), (indices, block.columns)):
            if size > len(array):
                array.resize(size + size // 8, refcheck=False)
            array[start:size] = part
        ends.append(block.indptr[1:] + start)
    for array in (data, indices):
        array.resize(size, refcheck=False)
    index_type = np.int32 if size < 2**31 else np.int64
    indptr = np.concatenate(ends).astype(index_type)
    indexing = indices.astype(index_type, copy=False)
    return CsrParts(data, indexing, indptr, (len(indptr) - 1, width), True)
