"""Numba kernels that take the steps of `steps.py` without a call for each batch.

A batch's rows are all scored before any of them updates the weights. Row `order[p]` of `X` goes
with row `p` of `targets`, `costs` and `scores`. The last row of `weights` is the intercept.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from gpulin._jit.compiler import helper, kernel
from gpulin._jit.intrinsics import call_address, gather_row, prefetch, prefetch_row, sparse_add

Pace = tuple[ndarray, ndarray, ndarray]
"""As in `steps.py`."""
Derivative = tuple[int, float, ndarray]
"""The address of the loss's derivative, its `epsilon`, and each row's cap or else none."""
ByRow = tuple[ndarray, ndarray, ndarray, ndarray, int]
"""The order, targets, costs and scores, and the batch size."""


@kernel
def one_output_steps(
    csr: tuple[ndarray, ...],
    paced: ndarray,
    loss: Derivative,
    weights: ndarray,
    average: ndarray,
    pace: Pace,
    by_row: ByRow,
    batches: ndarray,
    step_size: float,
    average_share: float,
) -> None:
    """Rows are added as if all rates were 1, and then the `paced` features' changes are scaled."""
    (data, indices, indptr), (order, targets, costs, scores, batch_size) = csr, by_row
    rates, real, before = pace[0], weights.dtype.type, np.empty((2, len(paced)), weights.dtype)
    intercepts, moves = np.empty(1, weights.dtype), np.empty(1)
    derivative, epsilon, caps = loss
    for position in range(len(batches)):
        _start_batch(weights, pace, intercepts, moves)
        first = batches[position] * batch_size
        last = min(first + batch_size, len(order))
        for slot in range(first, last):
            ahead = indptr[_row_ahead(order, batches, batch_size, position, slot, 4)]
            start, stop = indptr[order[slot]], indptr[order[slot] + 1]
            product = _dot_and_prefetch(data, indices, start, stop, weights, ahead)
            scores[slot, 0] = product + intercepts[0]
        share = real(average_share * (len(batches) - position))
        for index in range(len(paced)):
            before[0, index] = weights[paced[index], 0]
            if share:
                before[1, index] = average[paced[index], 0]
        for slot in range(first, last):
            dual = call_address(derivative, (scores[slot, 0], targets[slot, 0], epsilon))
            if dual == 0:
                continue
            if len(caps):
                dual = min(max(dual, -caps[slot]), caps[slot])
            move = real(-step_size * dual * costs[slot, 0])
            start, stop = indptr[order[slot]], indptr[order[slot] + 1]
            sparse_add(data, indices, start, stop, weights, move)
            if share:
                sparse_add(data, indices, start, stop, average, share * move)
            moves[0] += move
        for index in range(len(paced)):
            feature = paced[index]
            change = rates[feature] * (weights[feature, 0] - before[0, index])
            weights[feature, 0] = before[0, index] + change
            if share:
                average[feature, 0] = before[1, index] + share * change
        _end_batch(weights, average, pace, moves, share)


@kernel
def csr_steps(
    csr: tuple[ndarray, ...],
    loss: Derivative,
    weights: ndarray,
    average: ndarray,
    pace: Pace,
    by_row: ByRow,
    batches: ndarray,
    step_size: float,
    average_share: float,
) -> None:
    (data, indices, indptr), (order, targets, costs, scores, batch_size) = csr, by_row
    outputs, real = weights.shape[1], weights.dtype.type
    rates, intercepts, moves = pace[0], np.empty(outputs, weights.dtype), np.empty(outputs)
    derivative, epsilon, caps = loss
    for position in range(len(batches)):
        _start_batch(weights, pace, intercepts, moves)
        first = batches[position] * batch_size
        last = min(first + batch_size, len(order))
        for slot in range(first, last):
            ahead = _row_ahead(order, batches, batch_size, position, slot, 3)
            prefetch_row(data, indices, indptr[ahead], indptr[ahead + 1])
            start, stop = indptr[order[slot]], indptr[order[slot] + 1]
            gather_row(data, indices, start, stop, weights, scores[slot])
            for output in range(outputs):
                scores[slot, output] += intercepts[output]
        share = real(average_share * (len(batches) - position))
        for slot in range(first, last):
            start, stop = indptr[order[slot]], indptr[order[slot] + 1]
            for output in range(outputs):
                operands = (scores[slot, output], targets[slot, output], epsilon)
                dual = call_address(derivative, operands)
                if dual == 0:
                    continue
                if len(caps):
                    dual = min(max(dual, -caps[slot]), caps[slot])
                move = real(-step_size * dual * costs[slot, min(output, costs.shape[1] - 1)])
                for entry in range(start, stop):
                    feature = indices[entry]
                    change = move * rates[feature] * real(data[entry])
                    weights[feature, output] += change
                    if share:
                        average[feature, output] += share * change
                moves[output] += move
        _end_batch(weights, average, pace, moves, share)


def dense_steps(
    arrays: tuple[ndarray], loss: Derivative, weights: ndarray, average: ndarray, *rest: Any
) -> None:
    # Dense rows meet each output's weights as one contiguous vector.
    by_output, average_by_output = weights.T.copy(), average.T.copy()
    _dense_steps(*arrays, loss, by_output, average_by_output, *rest)
    weights[...], average[...] = by_output.T, average_by_output.T


@kernel
def _dense_steps(
    values: ndarray,
    loss: Derivative,
    weights: ndarray,
    average: ndarray,
    pace: Pace,
    by_row: ByRow,
    batches: ndarray,
    step_size: float,
    average_share: float,
) -> None:
    order, targets, costs, scores, batch_size = by_row
    outputs, width, real = len(weights), values.shape[1], weights.dtype.type
    intercepts, moves = np.empty(outputs, weights.dtype), np.empty(outputs)
    (rates, centred, centres), (derivative, epsilon, caps) = pace, loss
    # Where many features are centred, vector code over the whole row beats looking each one up.
    has_many = 8 * len(centred) > width
    centre = np.zeros(width if has_many else 0, centres.dtype)
    if has_many:
        for index in range(len(centred)):
            centre[centred[index]] = centres[index]
        pace = (rates, centred[:0], centres)
    for position in range(len(batches)):
        _start_batch(weights.T, pace, intercepts, moves)
        for output in range(outputs):
            centre_score = centre.dtype.type(0)
            for feature in range(len(centre)):
                centre_score += centre[feature] * weights[output, feature]
            intercepts[output] -= centre_score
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
                operands = (scores[slot, output], targets[slot, output], epsilon)
                dual = call_address(derivative, operands)
                if dual == 0:
                    continue
                if len(caps):
                    dual = min(max(dual, -caps[slot]), caps[slot])
                move = real(-step_size * dual * costs[slot, min(output, costs.shape[1] - 1)])
                _add_row(weights[output], move, rates, row)
                if share:
                    _add_row(average[output], share * move, rates, row)
                moves[output] += move
        _end_batch(weights.T, average.T, pace, moves, share)
        for output in range(outputs):
            _add_row(weights[output], real(-moves[output]), rates, centre)
            if share:
                _add_row(average[output], real(-share * moves[output]), rates, centre)


@helper
def _add_row(target: ndarray, move: float, rates: ndarray, row: ndarray) -> None:
    for feature in range(len(row)):
        target[feature] += move * rates[feature] * row[feature]


@kernel
def shrink(vector: ndarray, outputs: int, rates: ndarray, l1_step: float, l2_step: float) -> None:
    """`Penalty.prox`, for flattened (d + 1, outputs) weights but the intercepts."""
    real = vector.dtype.type
    for feature in range(len(rates) - 1):
        limit, divisor = real(l1_step) * rates[feature], real(1) + real(l2_step) * rates[feature]
        if outputs == 1:  # which makes vector code of the outer loop
            vector[feature] = _shrunk(vector[feature], limit, divisor)
            continue
        for cell in range(np.uint64(feature * outputs), np.uint64((feature + 1) * outputs)):
            vector[cell] = _shrunk(vector[cell], limit, divisor)


@helper
def _shrunk(weight: float, limit: float, divisor: float) -> float:
    return (weight - min(max(weight, -limit), limit)) / divisor


@kernel
def blend(mean: ndarray, vector: ndarray, share: float) -> None:
    real = vector.dtype.type
    for index in range(len(mean)):
        mean[index] = mean[index] * real(1 - share) + real(share) * vector[index]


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
def _dot_and_prefetch(
    data: ndarray, indices: ndarray, start: Any, stop: Any, column: ndarray, ahead: Any
) -> float:
    """A row's product with `column`, while as many entries from `ahead` come from memory.

    Prefetches in a burst would wait for each other, so they are spread among the sums. Those also
    keep LLVM from using gather instructions, which are slower here than plain loads.
    """
    real, size = column.dtype.type, np.uint64
    entry, stop, ahead = size(start), size(stop), size(ahead)
    even = odd = real(0)
    while entry + size(8) <= stop:
        prefetch(data, ahead)
        prefetch(indices, ahead)
        for pair in range(0, 8, 2):
            left, right = entry + size(pair), entry + size(pair + 1)
            even += real(data[left]) * column[indices[left], 0]
            odd += real(data[right]) * column[indices[right], 0]
        entry, ahead = entry + size(8), ahead + size(8)
    while entry < stop:
        prefetch(data, ahead)
        even += real(data[entry]) * column[indices[entry], 0]
        entry += size(1)
    return even + odd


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
def _end_batch(
    weights: ndarray, average: ndarray, pace: Pace, moves: ndarray, share: float
) -> None:
    """Update the intercepts, and take the centres off the rows' updates."""
    rates, centred, centres = pace
    for output in range(len(moves)):
        for index in range(-1, len(centred)):
            row, value = (-1, 1.0) if index < 0 else (centred[index], -centres[index])
            change = moves[output] * rates[row] * value
            weights[row, output] += change
            if share:
                average[row, output] += share * change
