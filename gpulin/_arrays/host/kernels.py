"""Numba kernels for products and norms over some rows of a CSR matrix."""

import numpy as np
from numpy import ndarray

from gpulin._jit.compiler import helper, kernel
from gpulin._jit.intrinsics import gather_row, scatter_row, sparse_add, sparse_dot

Csr = tuple[ndarray, ...]


@kernel
def product(csr: Csr, first: int, last: int, weights: ndarray, out: ndarray) -> None:
    data, indices, indptr = csr
    if out.shape[1] == 1:
        for row in range(first, last):
            out[row, 0] = sparse_dot(data, indices, indptr[row], indptr[row + 1], weights)
    else:
        for row in range(first, last):
            gather_row(data, indices, indptr[row], indptr[row + 1], weights, out[row])


@helper
def _any_nonzero(matrix: ndarray, row: int) -> bool:
    found = False
    for column in range(matrix.shape[1]):
        found |= matrix[row, column] != 0
    return found


@kernel
def add_transposed_product(
    csr: Csr, first: int, last: int, residuals: ndarray, total: ndarray
) -> None:
    data, indices, indptr = csr
    for row in range(first, last):
        if total.shape[1] == 1:
            if residuals[row, 0] != 0:
                sparse_add(data, indices, indptr[row], indptr[row + 1], total, residuals[row, 0])
        elif _any_nonzero(residuals, row):
            scatter_row(data, indices, indptr[row], indptr[row + 1], total, residuals[row])


@kernel
def add_gram_product(
    csr: Csr,
    first: int,
    last: int,
    direction: ndarray,
    bias: float,
    weights: ndarray,
    total: ndarray,
) -> None:
    """See `Matrix.gram_product`. Rows with no weight are never read."""
    (data, indices, indptr), outputs = csr, total.shape[1]
    scores = np.empty(outputs, total.dtype)
    score_sums = np.zeros(outputs)
    if outputs == 1:
        offset, score_sum = total.dtype.type(bias * direction[-1, 0]), 0.0
        for row in range(first, last):
            if weights[row, 0] != 0:
                start, stop = indptr[row], indptr[row + 1]
                score = sparse_dot(data, indices, start, stop, direction) + offset
                sparse_add(data, indices, start, stop, total, weights[row, 0] * score)
                score_sum += weights[row, 0] * score
        total[-1, 0] += bias * score_sum
        return
    for row in range(first, last):
        if not _any_nonzero(weights, row):
            continue
        start, stop = indptr[row], indptr[row + 1]
        gather_row(data, indices, start, stop, direction, scores)
        for output in range(outputs):
            scores[output] = weights[row, output] * (scores[output] + bias * direction[-1, output])
            score_sums[output] += scores[output]
        scatter_row(data, indices, start, stop, total, scores)
    for output in range(outputs):
        total[-1, output] += bias * score_sums[output]


@kernel
def add_squares(csr: Csr, by_row: ndarray, first: int, last: int, total: ndarray) -> None:
    """By row and by column. The extra last element counts suspected repeats within a row."""
    data, indices, indptr = csr
    # Row numbers wrap in 32 bits, which can only raise a false alarm.
    latest_row = np.zeros(len(total), np.uint32)
    repeats = 0
    for row in range(first, last):
        stamp, previous, ascending, norm = np.uint32(row + 1), -1, True, 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            column, value = indices[entry], np.float64(data[entry])
            total[column] += value * value
            norm += value * value
            ascending &= bool(np.int64(column) > previous)
            previous = int(np.int64(column))
        by_row[row, 0] = norm
        if not ascending:
            for entry in range(indptr[row], indptr[row + 1]):
                repeats += latest_row[indices[entry]] == stamp
                latest_row[indices[entry]] = stamp
    total[-1] += repeats


@kernel
def row_squares(csr: Csr, first: int, last: int, feature_weights: ndarray, out: ndarray) -> None:
    data, indices, indptr = csr
    for row in range(first, last):
        total = out.dtype.type(0)
        for entry in range(indptr[row], indptr[row + 1]):
            value = out.dtype.type(data[entry])
            total += value * value * feature_weights[indices[entry], 0]
        out[row, 0] = total


@kernel
def add_half_gram(
    csr: Csr, rows: ndarray, row_weights: ndarray, bias: float, total: ndarray
) -> None:
    """Add each pair of a row's entries once, on either side of the diagonal.

    The last row of `total` is for a constant feature, `bias`. It is in float64 because a sum over
    all rows in float32 could come out indefinite.
    """
    data, indices, indptr = csr
    for position in range(len(rows)):
        weight = np.float64(row_weights[position])
        start, stop = np.uint64(indptr[rows[position]]), np.uint64(indptr[rows[position] + 1])
        for entry in range(start, stop):
            column, scaled = indices[entry], weight * data[entry]
            for other in range(entry, stop):
                total[column, indices[other]] += scaled * data[other]
            if bias:
                total[-1, column] += scaled * bias
        total[-1, -1] += weight * bias * bias
