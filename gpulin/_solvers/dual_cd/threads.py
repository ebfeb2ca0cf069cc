"""Passes over one output's rows, on several threads.

In a round, each thread descends over its own rows, on its own copy of the weights. One line search
then adds the copies up. No two threads write to one place, so the result depends on the number of
threads and never on their timing.
Source: the block-diagonal dual method of Lee and Roth (ICML 2015).
"""

from typing import Any

import numpy as np
from numpy import ndarray

from gpulin._jit.compiler import kernel
from gpulin._jit.threads import run_in_threads, spans
from gpulin._solvers.dual_cd import kernels
from gpulin._solvers.dual_cd.kernels import GAIN, INTERCEPT, LARGEST_MOVE, ROW_GAP, STIFFNESS
from gpulin._solvers.dual_cd.metric import Metric

# Fewer features than this are added up sooner than a thread wakes.
_MIN_BLOCK = 100_000
# A step that the search would cut to no less than this is left whole, and keeps 98% of its gain.
_NEARLY_WHOLE = 0.9


def visit_rows(
    csr: Any, loss: Any, bias: float, metric: Metric, state: Any, sums: ndarray, count: int
) -> tuple[int, int]:
    """As `kernels.visit_rows`. Returns the rows kept, and the entries read."""
    threads, weights, alpha = metric.threads, state.weights, state.alpha
    shares = np.array_split(state.active[:count], metric.rounds(count) * threads)
    copies, step = np.empty((threads, *weights.shape), weights.dtype), np.empty_like(weights[:-1])
    own_sums = np.zeros((threads, 4 * len(sums), 1))  # far enough apart to share no cache line
    blocks = spans(len(step), max(-(-len(step) // threads), _MIN_BLOCK))
    squares, reads = np.zeros((len(blocks), 2)), np.zeros(threads, int)
    changes = np.empty((threads, len(shares[0])))
    given = (csr, loss, bias, metric.cautious_arrays)
    rates, caution = metric.diagonal, metric.caution
    sums[ROW_GAP] = sums[LARGEST_MOVE] = 0

    def descend(thread: int, share: int) -> None:
        copies[thread], own_sums[thread, INTERCEPT], rows = weights, sums[INTERCEPT], shares[share]
        own = state._replace(weights=copies[thread], active=rows, changes=changes[thread])
        kept, read = kernels.visit_rows(*given, own, own_sums[thread], None, None, len(rows))
        shares[share], reads[thread] = rows[:kept], reads[thread] + read

    def add(thread: int, block: slice) -> None:
        squares[thread] = add_copies(copies, weights, rates, caution, step, block.start, block.stop)

    for turn in spans(len(shares), threads):
        run_in_threads(descend, range(turn.start, turn.stop), threads)
        run_in_threads(add, blocks, threads)
        total = own_sums.sum(axis=0)[:, 0]
        moves = (own_sums[:, INTERCEPT, 0] - sums[INTERCEPT]) / caution[-1]
        of_intercept = np.array([caution[-1] * (moves @ moves), moves.sum() ** 2]) / rates[-1]
        apart, together = squares.sum(axis=0) + of_intercept
        # The dual rises by at least `length * slope - length**2 * curvature / 2`.
        slope, curvature = total[GAIN] + (apart + total[STIFFNESS]) / 2, together + total[STIFFNESS]
        length = slope / curvature if slope < _NEARLY_WHOLE * curvature else 1.0
        if length < 1:
            step *= step.dtype.type(length)
            for rows, own in zip(shares[turn], changes, strict=True):
                alpha[rows, 0] -= (1 - length) * own[: len(rows)]
        weights[:-1] += step
        sums[INTERCEPT] += length * moves.sum()
        sums[ROW_GAP] += total[ROW_GAP]
        sums[LARGEST_MOVE] = max(sums[LARGEST_MOVE, 0], own_sums[:, LARGEST_MOVE].max())
    kept = np.concatenate(shares)
    state.active[: len(kept)] = kept
    return len(kept), int(reads.sum())


@kernel
def add_copies(
    copies: ndarray,
    weights: ndarray,
    diagonal: ndarray,
    caution: ndarray,
    step: ndarray,
    first: int,
    last: int,
) -> tuple[float, float]:
    """Fill part of `step`. Returns the sum of the moves' squared lengths, and that of their sum."""
    start, total = weights[first:last].ravel(), step[first:last].ravel()
    rates, extra = diagonal[first:last], caution[first:last]
    apart = together = zero = start.dtype.type(0)
    for thread in range(len(copies)):
        own, together = copies[thread, first:last].ravel(), zero
        for feature in range(len(start)):
            move = (own[feature] - start[feature]) / extra[feature]
            total[feature] = moved = (total[feature] if thread else zero) + move
            apart += move * move * extra[feature] / rates[feature]
            together += moved * moved / rates[feature]
    return apart, together
