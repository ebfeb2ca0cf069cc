"""From the numbered terms of documents to the rows of a canonical CSR matrix."""

from numpy import ndarray

from gpulin._arrays.host.kernels.compiling import kernel
from gpulin._arrays.host.kernels.intrinsics import prefetch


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
                prefetch(records, 3 * terms[entry + 16])
            term = terms[entry]
            if term < 0:
                continue
            place = records[term, 0] - base - 1
            is_new = place < row_start
            place += (size - place) * is_new
            counts[size] = 0
            counts[place] += 1
            terms[size], records[term, 0] = term, place + base + 1
            records[term, 1] += is_new
            records[term, 2] += 1
            size += is_new
        start, indptr[row] = stop, size


@kernel
def key_entries(columns: ndarray, indptr: ndarray, keys: ndarray, rows: ndarray) -> int:
    """A sort key for each entry whose column is not negative: the column, then the position."""
    count = 0
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            keys[count], rows[entry] = columns[entry] << 32 | entry, row
            count += columns[entry] >= 0
    return count


@kernel
def deal_entries(
    keys: ndarray, rows: ndarray, values: ndarray, indptr: ndarray, indices: ndarray, data: ndarray
) -> None:
    """Deal sorted keys back to their rows, adding up repeats. `indptr` starts as zeros."""
    for filling in range(2):
        previous = place = -1
        for index in range(len(keys)):
            column, entry = keys[index] >> 32, keys[index] & 0xFFFFFFFF
            cell = column << 32 | rows[entry]
            is_new, previous = cell != previous, cell
            indptr[rows[entry] + 1] += is_new
            if filling:
                place = indptr[rows[entry] + 1] - 1
                indices[place], data[place] = column, data[place] * (1 - is_new) + values[entry]
        if not filling:  # each row's size becomes its start, which filling moves on to its end
            start = 0
            for row in range(1, len(indptr)):
                start, indptr[row] = start + indptr[row], start
