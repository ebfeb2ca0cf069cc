"""Numba kernels that store a CSR matrix feature by feature, and descend along its features."""

import weakref

import numpy as np
from numpy import ndarray

from gpulin._arrays import Matrix
from gpulin._jit.compiler import kernel
from gpulin._jit.intrinsics import call_address, sparse_dot
from gpulin._jit.threads import spans
from gpulin._solvers.dual_cd.kernels import shuffle

# A search solves many problems on one matrix.
_copies: "weakref.WeakKeyDictionary[Matrix, tuple[ndarray, ...]]" = weakref.WeakKeyDictionary()


def to_csc(matrix: Matrix) -> tuple[ndarray, ...]:
    """Values, rows and starts. SciPy's conversion takes one thread, and wider row numbers."""
    if matrix not in _copies:
        assert matrix.sequential_arrays
        csr, (height, width), each = matrix.sequential_arrays, matrix.shape, matrix.backend.map
        count = matrix.backend.threads * (1 + (matrix.entries >> 28))  # Ctrl-C waits for a block
        blocks = list(enumerate(spans(height, -(-height // count))))
        places = np.zeros((len(blocks), width), np.int64)
        each(lambda x: _count(csr[1][csr[2][x[1].start] : csr[2][x[1].stop]], places[x[0]]), blocks)
        starts = np.append(0, np.cumsum(places.sum(axis=0)))
        places[...] = starts[:-1] + np.cumsum(places, axis=0) - places
        values, rows = np.empty(matrix.entries, matrix.dtype), np.empty(matrix.entries, np.uint32)
        each(lambda x: _deal(csr, x[1].start, x[1].stop, places[x[0]], values, rows), blocks)
        _copies[matrix] = (values, rows, starts.astype(np.uint64))
    return _copies[matrix]


@kernel
def _count(indices: ndarray, counts: ndarray) -> None:
    for index in indices:
        counts[index] += 1


@kernel
def _deal(
    csr: tuple[ndarray, ...], first: int, last: int, places: ndarray, values: ndarray, rows: ndarray
) -> None:
    data, indices, indptr = csr
    for row in range(first, last):
        for entry in range(indptr[row], indptr[row + 1]):
            place = np.uint64(places[indices[entry]])
            values[place], rows[place], places[indices[entry]] = data[entry], row, place + 1


@kernel
def descend_features(
    values: ndarray,
    rows: ndarray,
    starts: ndarray,
    prox: int,
    features: ndarray,
    curvature: ndarray,
    gradient: ndarray,
    weights: ndarray,
    l1: float,
    bias: float,
    free_intercept: bool,
    forcing: float,
    max_sweeps: int,
    moves: ndarray,
    work: ndarray,
    order: ndarray,
    seed: ndarray,
) -> int:
    """Lower the penalty plus the loss's quadratic model, over `features` and then the intercept.

    `gradient` and `weights`, which is updated, have an element for each of those. `moves` gets the
    change in each row's score. A free intercept follows every step, which centres the features.
    """
    count, total = len(features), 1e-300
    for row in range(len(curvature)):
        total += curvature[row]
        moves[row] = 0
    for index in range(count):
        first_moment = second_moment = 0.0
        for entry in range(starts[features[index]], starts[features[index] + 1]):
            weighted = values[entry] * curvature[rows[entry]]
            first_moment += weighted
            second_moment += weighted * values[entry]
        centred = second_moment - free_intercept * first_moment * first_moment / total
        work[0, index], work[1, index] = first_moment, centred + 1e-9 * second_moment + 1e-30
        order[index] = index
    work[0, count], work[1, count], order[count] = bias * total, bias * bias * total + 1e-30, count

    # Until the end, `moves` is times the curvature, and without the `offset` that all rows share.
    offset = -gradient[count] / (bias * total) if free_intercept else 0.0
    moved, first_error, entries = 0.0, 0.0, 0
    size = count + (bias != 0 and not free_intercept)
    for sweep in range(max_sweeps):
        shuffle(order, size, 1, seed)
        error = 0.0
        for position in range(size):
            index = order[position]
            if index < count:
                start, stop = starts[features[index]], starts[features[index] + 1]
                derivative = sparse_dot(values, rows, start, stop, moves)
                entries += int(np.int64(stop - start)) + 8
            else:
                derivative = bias * moved
            derivative += gradient[index] + offset * work[0, index]
            updated = call_address(
                prox, (weights[index] - derivative / work[1, index], 1 / work[1, index], l1)
            )
            change, weights[index] = updated - weights[index], updated
            error += change * change * (work[1, index] + (1 - l1))
            if index == count:
                offset += bias * change
            elif change != 0:
                for entry in range(start, stop):
                    moves[rows[entry]] += change * values[entry] * curvature[rows[entry]]
                moved += change * work[0, index]
                offset -= free_intercept * change * work[0, index] / total
        first_error = error if sweep == 0 else first_error
        if error <= forcing * forcing * first_error:
            break
    if free_intercept:
        weights[count] += offset / bias
    for row in range(len(curvature)):
        moves[row] = offset + (moves[row] / curvature[row] if curvature[row] > 0 else 0.0)
    return entries
