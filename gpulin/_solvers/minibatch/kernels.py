"""Numba kernels that take the steps of `steps.py` without a call for each batch.

A batch's rows are all scored before any of them updates the weights. Row `order[p]` of `X` goes
with row `p` of `targets`, `costs` and `scores`. The last row of `weights` is the intercept.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from gpulin._jit.compiler import helper, kernel
from gpulin._jit.intrinsics import call_address, gather_row, prefetch, sparse_dot

Pace = tuple[ndarray, ndarray, ndarray]


def dense_steps(
    arrays: tuple[ndarray], derivative: int, weights: ndarray, average: ndarray, *rest: Any
) -> None:
    # Dense rows meet each output's weights as one contiguous vector.
    by_output, average_by_output = weights.T.copy(), average.T.copy()
    _dense_steps(*arrays, derivative, by_output, average_by_output, *rest)
    weights[...], average[...] = by_output.T, average_by_output.T


@helper
def _row_ahead(
    order: ndarray, batches: ndarray, batch_size: int, position: int, slot: int, distance: int
) -> int:
    """The row that comes up `distance` rows from now, near enough to prefetch."""
    offset = slot - batches[position] * batch_size + distance
    while offset >= batch_size:
        position, offset = position + 1, offset - batch_size
    slot = batches[min(position, len(batches) - 1)] * batch_size + offset
    return order[min(slot, len(order) - 1)]


@helper
def _start_batch(weights: ndarray, pace: Pace, intercepts: ndarray, moves: ndarray) -> None:
    """Set the intercepts for rows that are not centred. `weights` is (d + 1, k), in any order."""
    _, centred, centres = pace
    for output in range(len(intercepts)):
        intercept = weights[-1, output]
        for index in range(len(centred)):
            intercept -= centres[index] * weights[centred[index], output]
        intercepts[output], moves[output] = intercept, 0


@helper
def _end_batch(weights: ndarray, pace: Pace, moves: ndarray, share: float) -> None:
    """Update the intercepts, and take the centres off the rows' updates."""
    rates, centred, centres = pace
    for output in range(len(moves)):
        move = share * moves[output]
        weights[-1, output] += move * rates[-1]
        for index in range(len(centred)):
            weights[centred[index], output] -= move * rates[centred[index]] * centres[index]


@kernel
def csr_steps(
    csr: tuple[ndarray, ...],
    derivative: int,
    weights: ndarray,
    average: ndarray,
    pace: Pace,
    order: ndarray,
    targets: ndarray,
    costs: ndarray,
    scores: ndarray,
    batch_size: int,
    batches: ndarray,
    step_size: float,
    average_share: float,
) -> None:
    outputs, real = weights.shape[1], weights.dtype.type
    (data, indices, indptr), vector = csr, weights.reshape(-1)
    rates, intercepts, moves = pace[0], np.empty(outputs, weights.dtype), np.empty(outputs)
    for position in range(len(batches)):
        _start_batch(weights, pace, intercepts, moves)
        first = batches[position] * batch_size
        last = min(first + batch_size, len(order))
        for slot in range(first, last):
            ahead = _row_ahead(order, batches, batch_size, position, slot, 3)
            for entry in range(np.int64(indptr[ahead]), np.int64(indptr[ahead + 1]), 16):
                prefetch(data, entry)
                prefetch(indices, entry)
            start, stop = indptr[order[slot]], indptr[order[slot] + 1]
            if outputs == 1:
                scores[slot, 0] = sparse_dot(data, indices, start, stop, weights)
            else:
                gather_row(data, indices, start, stop, weights, scores[slot])
            for output in range(outputs):
                scores[slot, output] += intercepts[output]
        share = real(average_share * (len(batches) - position))
        for slot in range(first, last):
            start, stop = indptr[order[slot]], indptr[order[slot] + 1]
            for output in range(outputs):
                dual = call_address(derivative, (scores[slot, output], targets[slot, output], 0.0))
                if dual == 0:
                    continue
                move = real(-step_size * dual * costs[slot, min(output, costs.shape[1] - 1)])
                if outputs == 1 and not share:
                    for entry in range(start, stop):
                        vector[indices[entry]] += move * rates[indices[entry]] * real(data[entry])
                else:
                    for entry in range(start, stop):
                        feature = indices[entry]
                        change = move * rates[feature] * real(data[entry])
                        weights[feature, output] += change
                        if share:
                            average[feature, output] += share * change
                moves[output] += move
        _end_batch(weights, pace, moves, 1.0)
        if share:
            _end_batch(average, pace, moves, np.float64(share))


@kernel
def _dense_steps(
    values: ndarray,
    derivative: int,
    weights: ndarray,
    average: ndarray,
    pace: Pace,
    order: ndarray,
    targets: ndarray,
    costs: ndarray,
    scores: ndarray,
    batch_size: int,
    batches: ndarray,
    step_size: float,
    average_share: float,
) -> None:
    outputs, width, real = len(weights), values.shape[1], weights.dtype.type
    rates, intercepts, moves = pace[0], np.empty(outputs, weights.dtype), np.empty(outputs)
    for position in range(len(batches)):
        _start_batch(weights.T, pace, intercepts, moves)
        first = batches[position] * batch_size
        last = min(first + batch_size, len(order))
        for slot in range(first, last, 4):
            # Four rows share each load of the weights. A short batch repeats its last row.
            a, b = slot, min(slot + 1, last - 1)
            c, d = min(slot + 2, last - 1), min(slot + 3, last - 1)
            for distance in range(d - a + 1, 2 * (d - a + 1)):
                ahead = _row_ahead(order, batches, batch_size, position, slot, distance) * width
                for offset in range(ahead, ahead + min(width, 64), 16):
                    prefetch(values, offset)
            row_a, row_b = values[order[a]], values[order[b]]
            row_c, row_d = values[order[c]], values[order[d]]
            for output in range(outputs):
                sum_a = sum_b = sum_c = sum_d = real(0)
                for feature in range(width):
                    weight = weights[output, feature]
                    sum_a += row_a[feature] * weight
                    sum_b += row_b[feature] * weight
                    sum_c += row_c[feature] * weight
                    sum_d += row_d[feature] * weight
                intercept = intercepts[output]
                scores[a, output], scores[b, output] = sum_a + intercept, sum_b + intercept
                scores[c, output], scores[d, output] = sum_c + intercept, sum_d + intercept
        share = real(average_share * (len(batches) - position))
        for slot in range(first, last):
            row = values[order[slot]]
            for output in range(outputs):
                dual = call_address(derivative, (scores[slot, output], targets[slot, output], 0.0))
                if dual == 0:
                    continue
                move = real(-step_size * dual * costs[slot, min(output, costs.shape[1] - 1)])
                _add_row(weights[output], move, rates, row)
                if share:
                    _add_row(average[output], share * move, rates, row)
                moves[output] += move
        _end_batch(weights.T, pace, moves, 1.0)
        if share:
            _end_batch(average.T, pace, moves, np.float64(share))


@helper
def _add_row(target: ndarray, move: float, rates: ndarray, row: ndarray) -> None:
    for feature in range(len(row)):
        target[feature] += move * rates[feature] * row[feature]
