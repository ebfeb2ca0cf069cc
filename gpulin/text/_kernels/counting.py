"""From the numbered terms of documents to the rows of a canonical CSR matrix."""

import numpy as np
from numpy import ndarray

from gpulin._jit.compiler import kernel
from gpulin._jit.intrinsics import prefetch

_U = np.uint64


@kernel
def tally(terms: ndarray, indptr: ndarray, records: ndarray, base: int, counts: ndarray) -> None:
    """Keep each row's first use of a term, in place, with its count. Negative terms are dropped.

    A term's record is its latest place among all entries so far, plus 1; the number of rows that
    have it; and its total. There are `base` entries before these.
    """
    size = start = 0
    for row in range(1, len(indptr)):
        row_start, stop = size, indptr[row]
        for entry in range(start, stop):
            if entry + 16 < len(terms):
                prefetch(records, 3 * terms[_U(entry + 16)])
            if terms[_U(entry)] < 0:
                continue
            term = _U(terms[_U(entry)])
            place = records[term, 0] - base - 1
            is_new = place < row_start
            place += (size - place) * is_new
            counts[_U(size)] = 0
            counts[_U(place)] += 1
            terms[_U(size)], records[term, 0] = term, place + base + 1
            records[term, 1] += is_new
            records[term, 2] += 1
            size += is_new
        start, indptr[row] = stop, size


@kernel
def key_entries(
    columns: ndarray, indptr: ndarray, keys: ndarray, rows: ndarray, places: ndarray
) -> int:
    """A sort key for each entry whose column is not negative: the column, then the position.

    `places[row + 1]` gets the number of keys before the row.
    """
    count = places[0] = 0
    for row in range(len(indptr) - 1):
        places[row + 1] = count
        for entry in range(indptr[row], indptr[row + 1]):
            keys[_U(count)], rows[_U(entry)] = columns[_U(entry)] << 32 | entry, row
            count += columns[_U(entry)] >= 0
    return count


@kernel
def sort_by_digit(keys: ndarray, shift: int, places: ndarray, out: ndarray) -> None:
    """A pass of radix sort. `places` has a zero for each digit, whose number is a power of two."""
    mask, total = len(places) - 1, 0
    for index in range(len(keys)):
        places[_U(keys[index] >> shift & mask)] += 1
    for digit in range(len(places)):
        places[digit], total = total, total + places[digit]
    for index in range(len(keys)):
        key = keys[index]
        place = places[_U(key >> shift & mask)]
        out[_U(place)], places[_U(key >> shift & mask)] = key, place + 1


@kernel
def deal_entries(
    keys: ndarray, rows: ndarray, values: ndarray, places: ndarray, indices: ndarray, data: ndarray
) -> None:
    """Deal sorted keys back to their rows, which turns `places` into their `indptr`."""
    for index in range(len(keys)):
        entry = _U(keys[index] & 0xFFFFFFFF)
        row = _U(rows[entry] + 1)
        place = places[row]
        indices[_U(place)] = keys[index] >> 32
        data[_U(place)] = values[entry]
        places[row] = place + 1


@kernel
def add_repeats(indptr: ndarray, indices: ndarray, data: ndarray) -> None:
    """In place, in sorted rows."""
    size = start = 0
    for row in range(1, len(indptr)):
        previous, total, stop = -1, 0, indptr[row]
        for entry in range(start, stop):
            column = indices[_U(entry)]
            is_new, previous = column != previous, column
            size, total = size + is_new, total * (1 - is_new) + data[_U(entry)]
            indices[_U(size - 1)], data[_U(size - 1)] = column, total
        start, indptr[row] = stop, size
