"""Numba kernels that store a CSR matrix feature by feature, and descend along its features."""

import numpy as np
from numpy import ndarray

from gpulin._arrays import Matrix
from gpulin._jit.compiler import helper, kernel
from gpulin._jit.intrinsics import call_address, sparse_dot
from gpulin._jit.threads import spans
from gpulin._solvers.dual_cd.kernels import shuffle

# Random orders make the squared speed waver by about this much.
_SLOWING = 0.8


def to_csc(matrix: Matrix) -> tuple[ndarray, ...]:
    """Values, rows and starts. SciPy's conversion takes one thread, and wider row numbers."""
    if "csc" not in matrix.memo:  # a search solves many problems on one matrix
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
        matrix.memo["csc"] = (values, rows, starts.astype(np.uint64))
    return matrix.memo["csc"]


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
def take_rows(
    csc: tuple[ndarray, ...],
    features: ndarray,
    places: ndarray,
    curvature: ndarray,
    taken: tuple[ndarray, ...],
    left_out: ndarray,
) -> None:
    """Copy some features' entries in the rows that have a place. Sum the others' curvature."""
    (values, rows, starts), size = csc, 0
    for index in range(len(features)):
        taken[2][index], total = size, 0.0
        for entry in range(starts[features[index]], starts[features[index] + 1]):
            place, value = places[rows[entry]], values[entry]
            taken[0][size], taken[1][size] = value, place
            size += place >= 0
            total += (place < 0) * curvature[rows[entry]] * value * value
        left_out[index] = total
    taken[2][len(features)] = size


@kernel
def add_features(
    csc: tuple[ndarray, ...], features: ndarray, factors: ndarray, out: ndarray
) -> None:
    values, rows, starts = csc
    for index in range(len(features)):
        for entry in range(starts[features[index]], starts[features[index] + 1]):
            out[rows[entry]] += factors[index] * values[entry]


@kernel
def descend_features(
    csc: tuple[ndarray, ...],
    prox: int,
    features: ndarray,
    curvature: ndarray,
    damping: ndarray,
    gradient: ndarray,
    weights: ndarray,
    l1: float,
    bias: float,
    free_intercept: bool,
    forcing: float,
    max_sweeps: int,
    plain_sweeps: int,
    by_row: ndarray,
    work: ndarray,
    order: ndarray,
    seed: ndarray,
) -> tuple[int, int]:
    """Lower the penalty plus the loss's quadratic model, over `features` and then the intercept.

    `damping`, `gradient` and `weights`, which is updated, have an element for each of those. The
    first of `by_row` gets the change in each row's score. A free intercept follows every step,
    which centres the features. Returns the sweeps, and the entries read.
    """
    (values, rows, starts), moves, last_moves = csc, by_row[0], by_row[1]
    means, scales, first, last = work[0], work[1], work[2], work[3]
    count, total, entries = len(features), 1e-300, 0
    for row in range(len(curvature)):
        total += curvature[row]
        moves[row] = last_moves[row] = 0
    for index in range(count):
        first_moment = second_moment = 0.0
        entries += int(np.int64(starts[features[index] + 1] - starts[features[index]])) + 8
        for entry in range(starts[features[index]], starts[features[index] + 1]):
            weighted = values[entry] * curvature[rows[entry]]
            first_moment += weighted
            second_moment += weighted * values[entry]
        centred = second_moment - free_intercept * first_moment * first_moment / total
        means[index], scales[index] = first_moment, centred + 1e-9 * second_moment
    means[count], scales[count] = bias * total, bias * bias * total
    for index in range(count + 1):
        order[index], first[index], last[index] = index, weights[index], weights[index]
        scales[index] += damping[index] + 1e-30

    # Until the end, `moves` is times the curvature, and without the `offset` that all rows share.
    offset = last_offset = -gradient[count] / (bias * total) if free_intercept else 0.0
    moved = last_moved = first_error = speed = 0.0
    size, streak = count + (bias != 0 and not free_intercept), 0
    for sweep in range(max_sweeps):
        shuffle(order, size, 1, seed)
        error = distance = 0.0
        for position in range(size):
            index = order[position]
            if index < count:
                start, stop = starts[features[index]], starts[features[index] + 1]
                derivative = sparse_dot(values, rows, start, stop, moves)
            else:
                derivative = bias * moved
            derivative += gradient[index] + offset * means[index]
            derivative += damping[index] * (weights[index] - first[index])
            updated = call_address(
                prox, (weights[index] - derivative / scales[index], 1 / scales[index], l1)
            )
            change, weights[index] = updated - weights[index], updated
            error += change * change * (scales[index] + (1 - l1))
            distance += (updated - last[index]) * (updated - last[index]) * scales[index]
            if index == count:
                offset += bias * change
            elif change != 0:
                for entry in range(start, stop):
                    moves[rows[entry]] += change * values[entry] * curvature[rows[entry]]
                moved += change * means[index]
                offset -= free_intercept * change * means[index] / total
        first_error = error if sweep == 0 else first_error
        if error <= forcing * forcing * first_error or sweep == max_sweeps - 1:
            break
        # Nesterov's momentum, which restarts when a sweep slows it down.
        streak = 0 if distance < _SLOWING * speed else streak + 1
        share = streak / (streak + 3) if plain_sweeps <= sweep < max_sweeps - 20 else 0.0
        speed = share * share * distance
        _extrapolate(weights, last, share)
        _extrapolate(moves, last_moves, share)
        moved, last_moved = moved + share * (moved - last_moved), moved
        offset, last_offset = offset + share * (offset - last_offset), offset
    if free_intercept:
        weights[count] += offset / bias
    for row in range(len(curvature)):
        moves[row] = offset + (moves[row] / curvature[row] if curvature[row] > 0 else 0.0)
    return sweep + 1, (sweep + 1) * entries


@helper
def _extrapolate(now: ndarray, last: ndarray, share: float) -> None:
    for index in range(len(now)):
        now[index], last[index] = now[index] + share * (now[index] - last[index]), now[index]
