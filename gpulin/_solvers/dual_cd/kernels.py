"""Numba kernels for passes of dual coordinate descent over a panel.

A panel's outputs share each read of a row. They are one problem if coupled, and else one each.
Work space that a panel has no use for is None, and Numba then compiles no code that needs it.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from gpulin._jit.compiler import helper, kernel
from gpulin._jit.intrinsics import (
    call_address,
    gather_row,
    prefetch,
    prefetch_row,
    scatter_row,
    sparse_add,
    sparse_dot,
)

# Memory serves a few neighbouring rows much faster than single ones.
_RUN, _LONG_RUN = 4, 16
# Rows of `sums`, which has a column for each output.
INTERCEPT, ROW_GAP, _CENTRE_GAP, _DUAL_VALUE, LARGEST_MOVE, _USES, GAIN, STIFFNESS = range(8)

Arrays = tuple[ndarray, ...]
DualLoss = tuple[tuple[int, int, int], float, float, float]
"""Its `compiled_dual` and `dual_bound`, a regression's `epsilon`, and its dual's curvature."""


def run_passes(
    csr: Arrays,
    loss: DualLoss,
    bias: float,
    metric: Arrays,
    state: Any,
    sums: ndarray,
    *limits: Any,
) -> Any:
    """See `_passes`."""
    (features, padded), width = state.weights.shape, state.alpha.shape[1]
    sizes = (padded, padded, features)
    vectors = tuple(np.zeros(size, state.weights.dtype) for size in sizes) if width > 1 else None
    joint = tuple(np.zeros((4, width))) if len(state.gaps) < width else None
    return _passes(csr, loss, bias, metric, state, sums, vectors, joint, *limits)


@kernel
def _passes(
    csr: Arrays,
    loss: DualLoss,
    bias: float,
    metric: Arrays,
    state: Any,
    sums: ndarray,
    vectors: Arrays | None,
    joint: Arrays | None,
    count: int,
    earlier_passes: int,
    max_passes: int,
    max_entries: int,
    max_oscillations: int,
    sharing_cost: float,
) -> tuple[int, int, int, bool]:
    """Run until every estimated gap meets its tolerance, or a budget is spent.

    `state` is a `panel.State`, and its first `count` active rows are visited. The call also ends
    at `max_oscillations`, or when fewer than `sharing_cost` outputs want the average row. Returns
    the new count, the passes, the entries read, and whether sharing pays.
    """
    passes = entries = 0
    goes_on = sharing_pays = True
    while goes_on and sharing_pays and passes < max_passes and entries < max_entries:
        shuffle_rows(state.active, count, state.seed)
        count, read = visit_rows(csr, loss, bias, metric, state, sums, vectors, joint, count)
        passes, entries = passes + 1, entries + read
        goes_on, uses = end_pass(
            loss, metric, state, sums, earlier_passes + passes, max_oscillations
        )
        sharing_pays = uses >= sharing_cost * count
    return count, passes, entries, sharing_pays


@kernel
def end_pass(
    loss: DualLoss, metric: Arrays, state: Any, sums: ndarray, passes: int, max_oscillations: int
) -> tuple[bool, float]:
    """Estimate the gaps. Returns whether to go on, and the rows that running problems wanted."""
    gaps, tolerances, oscillations = state.gaps, state.tolerances, state.oscillations
    _move_centres(metric, state.weights, state.centre, gaps, tolerances, sums)
    # The dual value costs a read of all weights, so it is renewed only as the passes double.
    if passes & (passes - 1) == 0 or not sums[_DUAL_VALUE, 0] > 0:
        by_row = (state.targets, state.offsets, state.costs, state.alpha)
        _estimate_dual_values(loss[0][2], *by_row, state.weights, sums[_DUAL_VALUE])
        for output in range(len(gaps), sums.shape[1]):  # coupled outputs are one problem
            sums[_DUAL_VALUE, 0] += sums[_DUAL_VALUE, output]
    unfinished, steady, uses = False, True, 0.0
    for problem in range(len(gaps)):
        if gaps[problem] > tolerances[problem]:
            by_rows, by_centres = sums[ROW_GAP, problem], sums[_CENTRE_GAP, problem]
            objective = max(sums[_DUAL_VALUE, problem], 0.0) + by_rows
            gaps[problem] = (by_rows + by_centres) / max(objective, 1e-300)
            change = 1.0 if by_centres > 4 * by_rows else -1.0
            oscillations[problem] = max(oscillations[problem] + change, 0.0)
            state.threshold[problem] = sums[LARGEST_MOVE, problem]
        if gaps[problem] > tolerances[problem]:
            unfinished, uses = True, uses + sums[_USES, problem]
            steady &= oscillations[problem] < max_oscillations
    return unfinished and steady, uses


@kernel
def shuffle_rows(rows: ndarray, count: int, seed: ndarray) -> None:
    shuffle(rows, count, _run_length(count), seed)


@helper
def _run_length(count: int) -> int:
    """Long runs pay once the rows' own state outgrows the cache, and enough are left to mix."""
    if count >= 8192 * _LONG_RUN:
        return _LONG_RUN
    return _RUN if count >= 1024 * _RUN else 1


@helper
def shuffle(rows: ndarray, count: int, run: int, seed: ndarray) -> None:
    """Fisher-Yates over runs of rows, from the high bits of Knuth's congruential generator."""
    state = seed[0]
    for last in range(count // run - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = np.int64(((state >> np.uint64(32)) * np.uint64(last + 1)) >> np.uint64(32))
        for offset in range(run):
            here, there = last * run + offset, other * run + offset
            rows[here], rows[there] = rows[there], rows[here]
    seed[0] = state


@kernel
def visit_rows(
    csr: Arrays,
    loss: DualLoss,
    bias: float,
    metric: Arrays,
    state: Any,
    sums: ndarray,
    vectors: Arrays | None,
    joint: Arrays | None,
    count: int,
) -> tuple[int, int]:
    """Returns the rows kept, and the entries read.

    A problem no longer wants a row that rests at a bound, with a margin well away from a kink.
    """
    (data, indices, indptr), ((step, row_gap, _), bound, epsilon, curvature) = csr, loss
    diagonal, damped, _, row_norms = metric
    targets, costs, alpha, weights = state.targets, state.costs, state.alpha, state.weights
    active, active_for, offsets = state.active, state.active_for, state.offsets
    threshold, scaling, changes = state.threshold, state.scaling, state.changes
    gaps, tolerances, real = state.gaps, state.tolerances, weights.dtype.type
    any_damped = len(damped) > 0 and damped[0] < len(weights) - 1
    intercept_rate, width, own_costs = bias * diagonal[-1], 1, False
    if vectors is not None:
        (scores, moves, scaled), width, own_costs = vectors, alpha.shape[1], costs.shape[1] > 1
    if joint is not None:
        margins, row_targets, before, after = joint
    for output in range(width):
        sums[ROW_GAP, output] = sums[LARGEST_MOVE, output] = sums[_USES, output] = 0
    kept = entries = 0
    gain = squares = 0.0
    for position in range(count):
        far = active[position + 8 if position + 8 < count else position]
        prefetch(indptr, far)
        prefetch(alpha, far * width)
        prefetch(targets, far * width)
        prefetch(costs, far * width if own_costs else far)
        prefetch(row_norms, far)
        prefetch(offsets, far * width if len(offsets) else 0)
        near = np.uint64(active[position + 3 if position + 3 < count else position])
        prefetch_row(data, indices, indptr[near], indptr[near + np.uint64(1)])

        row = np.uint64(active[position])
        start, stop = indptr[row], indptr[row + np.uint64(1)]
        entries += int(np.int64(stop - start)) + 8
        if vectors is None:
            score = sparse_dot(data, indices, start, stop, weights)
        else:
            gather_row(data, indices, start, stop, weights, scores)

        wanting, moved, move, change = 0, False, 0.0, 0.0
        if joint is not None:
            wanting, moved, cost = 1, True, costs[row, 0]
            own_targets, own_alpha, intercepts = targets[row], alpha[row], sums[INTERCEPT]
            for output in range(width):
                row_targets[output], before[output] = own_targets[output], own_alpha[output]
            for output in range(width):
                margins[output] = row_targets[output] * (scores[output] + bias * intercepts[output])
            norm = cost * row_norms[row]
            leeway = call_address(step, (width, before, margins, row_targets, norm, after))
            if leeway > 0:
                active[kept] = row
                kept += leeway <= threshold[0]
                continue
            # The step has left in `margins` what the gap needs.
            gap = call_address(row_gap, (width, before, margins, row_targets))
            sums[ROW_GAP, 0] += cost * gap
            size = 0.0
            for output in range(width):
                own_alpha[output] = after[output]
                before[output] = row_targets[output] * (after[output] - before[output])
            for output in range(width):
                moves[output] = cost * before[output]
                intercepts[output] += cost * intercept_rate * before[output]
            for output in range(0 if curvature else width):  # a smooth loss drops no row
                size = max(size, abs(before[output]))
            sums[LARGEST_MOVE, 0] = max(sums[LARGEST_MOVE, 0], size * (norm + 0.5))
        else:
            for output in range(width):
                cost = costs[row, output if own_costs else 0]
                if vectors is not None:
                    score, moves[output] = scores[output], 0
                    if cost == 0 or not gaps[output] > tolerances[output]:
                        continue
                target, old, norm = targets[row, output], alpha[row, output], cost * row_norms[row]
                margin = target * (score + bias * sums[INTERCEPT, output])
                leeway = abs(1 - margin)
                if len(offsets):
                    margin += offsets[row, output]
                    leeway = abs(abs(margin) - epsilon)
                updated = call_address(step, (old, margin, norm))
                if updated == old and abs(old) in (0.0, bound) and leeway > threshold[output]:
                    continue
                wanting |= 1 << output
                sums[_USES, output] += 1
                if updated == old:
                    continue
                alpha[row, output], moved, move = updated, True, target * cost * (updated - old)
                gap = call_address(row_gap, (old, scaling[output] * margin, 0.0))
                sums[ROW_GAP, output] += cost * gap
                size = abs(updated - old) * (norm + 0.5)
                sums[LARGEST_MOVE, output] = max(sums[LARGEST_MOVE, output], size)
                sums[INTERCEPT, output] += move * intercept_rate
                if vectors is not None:
                    moves[output] = move
                elif len(changes):
                    # The step's own optimality bounds its gain, but too low where a bound cut it.
                    change = updated - old
                    own = 0.5 * norm * change * change
                    if abs(updated) in (0.0, bound) and not curvature:
                        own = abs(change) * leeway - own
                    gain, squares = gain + cost * own, squares + cost * change * change
        active[kept] = row
        if len(changes):
            changes[kept] = change
        kept += wanting != 0

        if vectors is None:
            if moved and any_damped:
                for entry in range(start, stop):
                    feature = indices[entry]
                    weights[feature, 0] += real(move) * real(data[entry]) * diagonal[feature]
            elif moved:
                sparse_add(data, indices, start, stop, weights, move)
        else:
            active_for[row] = wanting
            if moved and any_damped:
                for entry in range(start, stop):
                    scaled[entry - start] = data[entry] * diagonal[indices[entry]]
                scatter_row(scaled, indices[start:stop], 0, stop - start, weights, moves)
            elif moved:
                scatter_row(data, indices, start, stop, weights, moves)
    sums[GAIN, 0], sums[STIFFNESS, 0] = gain + 0.5 * curvature * squares, curvature * squares
    return kept, entries


@helper
def _move_centres(
    metric: Arrays,
    weights: ndarray,
    centre: ndarray,
    gaps: ndarray,
    tolerances: ndarray,
    sums: ndarray,
) -> None:
    """Moving a centre to its weight moves the weight on by a share of the same distance."""
    diagonal, damped, rho, _ = metric
    for output in range(sums.shape[1]):
        problem, sums[_CENTRE_GAP, output] = output % len(gaps), 0
        if not gaps[problem] > tolerances[problem]:
            continue
        for position in range(len(damped)):
            feature = damped[position]
            is_intercept = feature == len(weights) - 1
            value = sums[INTERCEPT, output] if is_intercept else weights[feature, output]
            residual = rho[position] * (value - centre[position, output])
            sums[_CENTRE_GAP, problem] += 0.5 * residual * residual
            centre[position, output] = value
            weights[feature, output] = value + residual * diagonal[feature]
            if is_intercept:
                sums[INTERCEPT, output] += residual * diagonal[feature]


@helper
def _estimate_dual_values(
    dual_value: int,
    targets: ndarray,
    offsets: ndarray,
    costs: ndarray,
    alpha: ndarray,
    weights: ndarray,
    out: ndarray,
) -> None:
    """Roughly: the weights are not quite `alpha`'s, and of many rows a sample stands for all."""
    stride = 1 + 2 * (alpha.size >> 18)
    for output in range(len(out)):
        out[output] = 0
    if len(out) == 1:
        norm = 0.0
        for feature in range(len(weights) - 1):
            norm += weights[feature, 0] * weights[feature, 0]
        out[0] -= 0.5 * norm
    else:
        for feature in range(len(weights) - 1):
            for output in range(len(out)):
                out[output] -= 0.5 * weights[feature, output] * weights[feature, output]
    for row in range(0, len(alpha), stride):
        for output in range(len(out)):
            if alpha[row, output]:
                term = call_address(dual_value, (alpha[row, output], targets[row, output], 0.0))
                if len(offsets):
                    term -= alpha[row, output] * offsets[row, output]
                out[output] += stride * costs[row, output if costs.shape[1] > 1 else 0] * term
