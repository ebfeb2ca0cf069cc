"""Numba kernels that take the steps of `steps.py` without a call for each batch.

Row `order[p]` of `X` goes with row `p` of `targets`, `costs` and `scores`. Weights are (d + 1, k),
with the intercept last, and flattened: by feature for a CSR matrix, and by output for a dense one,
whose rows then meet contiguous vectors. One of `dense` and `csr` is None.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from gpulin._jit.compiler import helper, kernel
from gpulin._jit.intrinsics import call_address, gather_row, prefetch, prefetch_row, sparse_add

Loss = tuple[int, float, ndarray]
"""The address of the derivative, its `epsilon`, and each row's cap or else none."""
ByRow = tuple[ndarray, ndarray, ndarray, ndarray]
"""The order, targets, costs and scores."""
Preconditioner = tuple[ndarray, ndarray, ndarray, ndarray]
Steps = tuple[ndarray, ndarray, int, int, int]
"""The periods as a table, the batches, their size, and the first and last positions to take."""


@kernel
def descend(
    dense: Any,
    csr: Any,
    loss: Loss,
    by_row: ByRow,
    model: tuple[ndarray, ndarray, ndarray],
    preconditioner: Preconditioner,
    penalty: tuple[float, bool, ndarray],
    steps: Steps,
    gradients: ndarray,
    gradient_only: bool,
) -> None:
    """`model` is the weights, their average, and where the rows are added.

    With `gradient_only` that is another array, which gets their plain sum. Such `gradients`, if
    there are any, stand for the batch of a later call.
    """
    (weights, average, total), (periods, batches, size, first, last) = model, steps
    (rates, common, centres, directions), (l1, shrinks_first, pulls) = preconditioner, penalty
    is_plain = not len(gradients) and not gradient_only and (rates[:-1] == 1).all()
    outputs, real, width = by_row[3].shape[1], weights.dtype.type, len(rates) - 1
    strides = (1, width + 1) if csr is None else (outputs, 1)
    before, change = np.empty((outputs, len(common)), real), np.empty(len(common), real)
    intercepts, moves = np.empty(outputs, real), np.empty(outputs)
    row_rates = rates[: 0 if gradient_only or is_plain else width]
    period, stop = -1, 0
    for position in range(first, last):
        while stop <= position:
            period += 1
            stop += int(periods[period, 0])
        length, step, shrinkage = periods[period, 0], periods[period, 1], periods[period, 2]
        share = real(periods[period, 3] * (stop - position))
        if position == stop - length and share:
            for cell in range(len(weights)):
                average[cell] = average[cell] * (real(1) - share) + share * weights[cell]
        if position == first or not gradient_only:
            _start_batch(weights, strides, preconditioner, before, intercepts)
        moves[:] = 0
        if len(gradients):
            _add_gradients(model, strides, rates, gradients, real(step), share, moves)
        else:
            place = (batches, size, position)
            _score_rows(dense, csr, weights, intercepts, by_row, place)
            into = (total, average, row_rates)
            _add_rows(dense, csr, loss, by_row, place, into, step, share, moves)
        for output in range(outputs):
            cell, move = width * strides[0] + output * strides[1], real(moves[output])
            if gradient_only:
                total[cell] += move
                continue
            _add(weights, average, cell, move * rates[width], share)
            # The rows were added as they are. Their centres, and the stiff directions, come off.
            for index in range(len(common)):
                own = weights[common[index] * strides[0] + output * strides[1]]
                before[output, index] = (own - before[output, index]) / rates[common[index]]
                before[output, index] -= move * centres[index]
                change[index] = -move * centres[index] * rates[common[index]]
            _add_projection(change, directions, before[output], real(-1))
            for index in range(len(common)):
                cell = common[index] * strides[0] + output * strides[1]
                _add(weights, average, cell, change[index], share)
        if shrinks_first:
            shrinkage = periods[period + 1, 2]
        if position == stop - 1 and shrinkage:
            shrink(weights, strides, preconditioner, l1, shrinkage, pulls)


@helper
def _start_batch(
    weights: ndarray, strides: Any, preconditioner: Any, before: ndarray, intercepts: ndarray
) -> None:
    """Note the common features' weights, and set the intercepts for rows that are not centred."""
    _, common, centres, _ = preconditioner
    for output in range(len(intercepts)):
        intercept = weights[len(weights) - 1 - (len(intercepts) - 1 - output) * strides[1]]
        for index in range(len(common)):
            before[output, index] = weights[common[index] * strides[0] + output * strides[1]]
            intercept -= centres[index] * before[output, index]
        intercepts[output] = intercept


@helper
def _score_rows(
    dense: Any, csr: Any, weights: ndarray, intercepts: ndarray, by_row: ByRow, place: Any
) -> None:
    order, scores, outputs, real = by_row[0], by_row[3], len(intercepts), weights.dtype.type
    first = place[0][place[2]] * place[1]
    last = min(first + place[1], len(order))
    if csr is not None:
        (data, indices, indptr), table = csr, weights.reshape(-1, outputs)
        for slot in range(first, last):
            ahead = _row_ahead(order, place, slot, 4)
            start, stop = indptr[order[slot]], indptr[order[slot] + 1]
            if outputs == 1:
                scores[slot, 0] = _dot(data, indices, start, stop, weights, indptr[ahead])
            else:
                prefetch_row(data, indices, indptr[ahead], indptr[ahead + 1])
                gather_row(data, indices, start, stop, table, scores[slot])
            for output in range(outputs):
                scores[slot, output] += intercepts[output]
    if dense is not None:
        width, table = dense.shape[1], weights.reshape(outputs, -1)
        for a in range(first, last, 4):
            # Four rows and two outputs share each load. A short tile repeats its last ones.
            b, c, d = min(a + 1, last - 1), min(a + 2, last - 1), min(a + 3, last - 1)
            for distance in range(2 * (d - a + 1), 3 * (d - a + 1)):
                ahead = _row_ahead(order, place, a, distance) * width
                for offset in range(ahead, ahead + min(width, 128), 16):
                    prefetch(dense, offset)
            row_a, row_b = dense[order[a]], dense[order[b]]
            row_c, row_d = dense[order[c]], dense[order[d]]
            for x in range(0, outputs, 2):
                y = min(x + 1, outputs - 1)
                ax = bx = cx = dx = ay = by = cy = dy = real(0)
                for feature in range(width):
                    u, v = table[x, feature], table[y, feature]
                    ax, ay = ax + row_a[feature] * u, ay + row_a[feature] * v
                    bx, by = bx + row_b[feature] * u, by + row_b[feature] * v
                    cx, cy = cx + row_c[feature] * u, cy + row_c[feature] * v
                    dx, dy = dx + row_d[feature] * u, dy + row_d[feature] * v
                for slot, left, right in ((a, ax, ay), (b, bx, by), (c, cx, cy), (d, dx, dy)):
                    scores[slot, x], scores[slot, y] = left + intercepts[x], right + intercepts[y]


@helper
def _add_rows(
    dense: Any,
    csr: Any,
    loss: Loss,
    by_row: ByRow,
    place: Any,
    into: tuple[ndarray, ndarray, ndarray],
    step: float,
    share: float,
    moves: ndarray,
) -> None:
    (derivative, epsilon, caps), (order, targets, costs, scores) = loss, by_row
    (total, average, rates), first = into, place[0][place[2]] * place[1]
    real, outputs, size = total.dtype.type, len(moves), np.uint64
    for slot in range(first, min(first + place[1], len(order))):
        row = size(order[slot])
        for output in range(outputs):
            dual = call_address(derivative, (scores[slot, output], targets[slot, output], epsilon))
            if dual == 0:
                continue
            if len(caps):
                dual = min(max(dual, -caps[slot]), caps[slot])
            move = real(-step * dual * costs[slot, min(output, costs.shape[1] - 1)])
            moves[output] += move
            if csr is not None:
                start, stop = csr[2][row], csr[2][row + size(1)]
                if outputs == 1 and not len(rates) and not share:
                    sparse_add(csr[0], csr[1], start, stop, total, move)
                    continue
                for entry in range(start, stop):
                    feature = size(csr[1][entry])
                    change = (
                        move * real(csr[0][entry]) * (rates[feature] if len(rates) else real(1))
                    )
                    _add(total, average, feature * size(outputs) + size(output), change, share)
            if dense is not None:
                start = size(output * (dense.shape[1] + 1))
                for column in range(size(dense.shape[1])):
                    change = move * dense[row, column] * (rates[column] if len(rates) else real(1))
                    _add(total, average, start + column, change, share)


@helper
def _add_gradients(
    model: Any, strides: Any, rates: ndarray, gradients: ndarray, step: Any, share: Any, moves: Any
) -> None:
    """They are left as zeros."""
    (weights, average, _), total, width = model, gradients[0], len(rates) - 1
    for thread in range(1, len(gradients)):
        for cell in range(len(total)):
            total[cell] += gradients[thread, cell]
    for output in range(len(moves)):
        moves[output] = step * total[width * strides[0] + output * strides[1]]
        first, stride = np.uint64(output * strides[1]), np.uint64(strides[0])
        for feature in range(np.uint64(width)):
            at = first + np.uint64(feature) * stride
            _add(weights, average, at, step * rates[feature] * total[at], share)
    gradients[:] = 0


@helper
def _add(weights: ndarray, average: ndarray, cell: Any, change: Any, share: Any) -> None:
    weights[cell] += change
    if share:
        average[cell] += share * change


@helper
def _add_projection(total: ndarray, directions: ndarray, vector: ndarray, factor: Any) -> None:
    for direction in range(len(directions)):
        length = total.dtype.type(0)
        for index in range(len(vector)):
            length += directions[direction, index] * vector[index]
        for index in range(len(vector)):
            total[index] += factor * length * directions[direction, index]


@kernel
def shrink(
    weights: ndarray, strides: Any, preconditioner: Any, l1: float, step: float, pulls: ndarray
) -> None:
    """`Stepper._shrink`. `pulls` is (k, m), or empty if there are no directions."""
    (rates, common, _, directions), real, size = preconditioner, weights.dtype.type, np.uint64
    outputs, l1_step, l2_step = len(weights) // len(rates), real(step * l1), real(step * (1 - l1))
    change = np.empty(len(common), real)
    for output in range(len(pulls)):
        change[:] = 0
        _add_projection(change, directions, pulls[output], real(step))
        for index in range(len(common)):
            cell, rate = common[index] * strides[0] + output * strides[1], rates[common[index]]
            weights[cell] += change[index]
            after = _shrunk(weights[cell], l1_step * rate, real(1) / (real(1) + l2_step * rate))
            pulls[output, index] = (weights[cell] - after) / (step * rate)
    # The inner loop is the contiguous one, which makes vector code.
    for output in range(outputs if strides[0] == 1 else 0):
        own = weights[output * len(rates) :]
        for feature in range(len(rates) - 1):
            factor = real(1) / (real(1) + l2_step * rates[feature])
            own[feature] = _shrunk(own[feature], l1_step * rates[feature], factor)
    for feature in range(0 if strides[0] == 1 else len(rates) - 1):
        limit, factor = l1_step * rates[feature], real(1) / (real(1) + l2_step * rates[feature])
        for cell in range(size(feature * outputs), size((feature + 1) * outputs)):
            weights[cell] = _shrunk(weights[cell], limit, factor)


@helper
def _shrunk(weight: float, limit: float, factor: float) -> float:
    return (weight - min(max(weight, -limit), limit)) * factor


@helper
def _row_ahead(order: ndarray, place: Any, slot: int, distance: int) -> int:
    """The row that comes up `distance` rows from now, near enough to prefetch."""
    batches, size, position = place
    offset = slot - batches[position] * size + distance
    while offset >= size:
        position, offset = position + 1, offset - size
    return order[min(batches[min(position, len(batches) - 1)] * size + offset, len(order) - 1)]


@helper
def _dot(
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
            even += real(data[left]) * column[indices[left]]
            odd += real(data[right]) * column[indices[right]]
        entry, ahead = entry + size(8), ahead + size(8)
    while entry < stop:
        prefetch(data, ahead)
        even += real(data[entry]) * column[indices[entry]]
        entry += size(1)
    return even + odd
