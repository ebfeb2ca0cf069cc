"""Numba kernels that train a panel's outputs on their working sets, and renew those sets.

A `hinge` is a loss's `dual_curvature` and `dual_bound`. A row's `slack` is 1 minus its margin.
`sets` are the targets, the costs, each set's rows and their `alpha`, and the sets' sizes.
"""

import numpy as np
from numpy import ndarray

from gpulin._jit.compiler import helper, kernel
from gpulin._jit.intrinsics import prefetch, prefetch_row, sparse_add, sparse_dot

# A resting row is set aside once it is this many of the last pass's largest moves from the kink.
_LEEWAY = 0.3
# The same for the first pass, in units of the margin.
_FIRST_LEEWAY = 0.05
# The constant feature makes rows alike, which slows descent. So the intercept takes only a share of
# each move, until it weighs as much as this many rows, and catches up between passes.
_INTERCEPT_ROWS = 100


@helper
def _gap_and_dual(hinge: tuple[float, float], alpha: float, slack: float) -> tuple[float, float]:
    """A row's shares of the duality gap and of the dual objective."""
    curvature, bound = hinge
    best = min(max(slack, 0.0) * (1 / (curvature + 1e-37)), bound)
    gap = (best - alpha) * (slack - 0.5 * curvature * (best + alpha))
    return gap, 0.5 * alpha * (1 + slack - curvature * alpha)


@kernel
def descend(
    csr: tuple[ndarray, ...],
    hinge: tuple[float, float],
    bias: float,
    row_norms: ndarray,
    sets: tuple[ndarray, ...],
    weights: ndarray,
    outputs: ndarray,
    seeds: ndarray,
    tolerances: ndarray,
    entries_left: ndarray,
    max_entries: int,
) -> int:
    """Train `outputs` in turn until about `max_entries` are read. Returns how many had a turn."""
    (targets, costs, rows, alpha, counts), done, entries = sets, 0, 0
    while done < len(outputs) and entries < max_entries:
        output = outputs[done]
        read = _descend_one(
            csr,
            hinge,
            bias,
            row_norms,
            targets[output],
            costs[output if len(costs) > 1 else 0],
            rows[output, : counts[output]],
            alpha[output, : counts[output]],
            weights[output],
            seeds[output],
            tolerances[output],
            min(entries_left[output], max_entries),
        )
        entries_left[output] -= read
        done, entries = done + 1, entries + read
    return done


@helper
def _descend_one(
    csr: tuple[ndarray, ...],
    hinge: tuple[float, float],
    bias: float,
    row_norms: ndarray,
    targets: ndarray,
    costs: ndarray,
    rows: ndarray,
    alpha: ndarray,
    weights: ndarray,
    seed: int,
    tolerance: float,
    max_entries: int,
) -> int:
    """Pass over `rows` until their own relative gap meets `tolerance`. Returns the entries read.

    `alpha` is reordered with `rows`. Those that shrinking sets aside gather at the end.
    """
    (data, indices, indptr), (curvature, bound) = csr, hinge
    count, entries, state, leeway = len(rows), 0, np.uint64(seed), _FIRST_LEEWAY
    intercept = np.float64(weights[-1])  # float32 would round away its small updates
    implied = squares = 0.0  # the intercept that `alpha` stands for; the rows' mean squared norm
    for position in range(count):
        implied += bias * targets[rows[position]] * costs[rows[position]] * alpha[position]
        squares += row_norms[rows[position]] / count
    while count and entries < max_entries:
        for last in range(count - 1, 0, -1):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = ((state >> np.uint64(32)) * np.uint64(last + 1)) >> np.uint64(32)
            rows[last], rows[other] = rows[other], rows[last]
            alpha[last], alpha[other] = alpha[other], alpha[last]
        share = min(_INTERCEPT_ROWS * max(squares / (bias * bias), 1e-2) / count, 1.0)
        intercept += share * (implied - intercept)
        kept, gap, dual, largest = np.uint64(0), 0.0, 0.0, 0.0
        for position in range(count):
            prefetch(indptr, rows[min(position + 6, count - 1)])
            near = np.uint64(rows[min(position + 2, count - 1)])
            prefetch_row(data, indices, indptr[near], indptr[near + np.uint64(1)])
            row, old = np.uint64(rows[position]), alpha[position]
            start, stop = indptr[row], indptr[row + np.uint64(1)]
            entries += int(np.int64(stop - start)) + 8
            target, cost = targets[row], costs[row]
            rate = 1 / (cost * (row_norms[row] + share * bias * bias) + curvature + 1e-37)
            score = sparse_dot(data, indices, start, stop, weights)
            slack = 1 - target * (score + bias * intercept)
            updated = min(max(old + (slack - curvature * old) * rate, 0.0), bound)
            if updated != old:
                move = target * cost * (updated - old)
                sparse_add(data, indices, start, stop, weights, move)
                intercept += share * move * bias
                implied += move * bias
                largest = max(largest, abs(updated - old) / rate)
            own_gap, own_dual = _gap_and_dual(hinge, old, slack)
            gap, dual = gap + cost * own_gap, dual + cost * own_dual
            rows[position], alpha[position] = rows[kept], alpha[kept]
            rows[kept], alpha[kept] = row, updated
            kept += np.uint64((updated > 0) | (slack > -leeway))
        count, leeway = int(np.int64(kept)), _LEEWAY * largest
        gap += 0.5 * (implied - intercept) ** 2
        if not gap > tolerance * (gap + dual):
            break
    weights[-1] = intercept
    return entries


@kernel
def renew(
    products: ndarray,
    intercepts: ndarray,
    cutoffs: ndarray,
    outputs: ndarray,
    hinge: tuple[float, float],
    bias: float,
    sets: tuple[ndarray, ...],
) -> ndarray:
    """Drop the negatives that rest, and add those whose product reaches the cutoff.

    The first three arrays have a column for each of `outputs`, and may have more as padding.
    Returns those outputs' relative gaps over the old and the new rows. `products` is overwritten.
    """
    targets, costs, rows, alpha, counts = sets
    gaps, duals = np.zeros(len(outputs)), np.zeros(len(outputs))
    for column in range(len(outputs)):
        output, kept, implied = outputs[column], 0, 0.0
        for position in range(counts[output]):
            row, own = rows[output, position], alpha[output, position]
            target, cost = targets[output, row], costs[output if len(costs) > 1 else 0, row]
            slack = 1 - target * (np.float64(products[row, column]) + intercepts[column])
            gap, dual = _gap_and_dual(hinge, own, slack)
            gaps[column] += cost * gap
            duals[column] += cost * dual
            implied += bias * target * cost * own
            products[row, column] = -np.inf
            rows[output, kept], alpha[output, kept] = row, own
            kept += (own > 0) | (slack > 0) | (target > 0)
        counts[output] = kept
        gaps[column] += 0.5 * (implied - intercepts[column] / bias) ** 2
    for row in range(len(products)):
        found = False
        for column in range(products.shape[1]):
            found |= products[row, column] >= cutoffs[column]
        for column in range(len(outputs) if found else 0):
            if products[row, column] >= cutoffs[column]:
                output = outputs[column]
                cost = costs[output if len(costs) > 1 else 0, row]
                slack = 1 + np.float64(products[row, column]) + intercepts[column]
                gaps[column] += cost * _gap_and_dual(hinge, 0.0, slack)[0]
                rows[output, counts[output]], alpha[output, counts[output]] = row, 0
                counts[output] += cost > 0
    for column in range(len(outputs)):
        gaps[column] /= gaps[column] + max(duals[column], 1e-300)
    return gaps
