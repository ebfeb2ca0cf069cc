"""Nesterov's momentum between passes, for problems on which plain passes creep.

At a large C, rows that nearly repeat trade `alpha` in tiny steps that all point one way. So each
pass starts further along the last change, until a pass slows it down. A laxer rule would let the
noise of the random order build up.
Source: the speed restart of Su, Boyd and Candès (JMLR 2016).
"""

from typing import Any

import numpy as np
from numpy import ndarray

from gpulin._jit.compiler import kernel
from gpulin._jit.intrinsics import scatter_row, sparse_add
from gpulin._jit.threads import map_in_threads, spans
from gpulin._solvers.dual_cd.metric import Metric


class Momentum:
    def __init__(self, alpha: ndarray, problems: int) -> None:
        self._ended, (self._speeds, self._streaks) = alpha.copy(), np.zeros((2, problems))

    def _squares(self, changes: ndarray) -> ndarray:
        return np.einsum("ij,ij->j", changes, changes).reshape(len(self._speeds), -1).sum(axis=1)

    def extrapolate(
        self, csr: Any, bound: float, bias: float, metric: Metric, state: Any, threads: int
    ) -> int:
        """Move `alpha` and the weights of a `panel.State` on. Returns the entries read."""
        alpha, weights, streaks = state.alpha, state.weights, self._streaks
        changes, (features, padded) = alpha - self._ended, weights.shape
        streaks[self._squares(changes) < self._speeds] = 0
        changes *= (state.gaps > state.tolerances) * streaks / (streaks + 3)
        streaks += 1
        self._ended[...] = alpha
        blocks = spans(len(alpha), -(-len(alpha) // threads))
        totals = [weights, *(np.zeros_like(weights) for _ in blocks[1:])]

        def move(index: int) -> int:
            rows = blocks[index]
            entries: int = _move(
                (*csr[:2], csr[2][rows.start :]),
                *(x[rows] for x in (changes, alpha, state.targets, state.costs)),
                bound,
                len(streaks) < alpha.shape[1],
                totals[index],
                bias,
                metric.diagonal,
                np.empty(features if metric.damps_features else 0, weights.dtype),
                np.zeros(padded, weights.dtype) if padded > 1 else None,
            )
            return entries

        entries = sum(map_in_threads(move, range(len(blocks)), threads))
        for total in totals[1:]:
            weights += total
        self._speeds = self._squares(np.subtract(alpha, self._ended, out=changes))
        return entries


@kernel
def _move(
    csr: tuple[ndarray, ...],
    changes: ndarray,
    alpha: ndarray,
    targets: ndarray,
    costs: ndarray,
    bound: float,
    coupled: bool,
    weights: ndarray,
    bias: float,
    diagonal: ndarray,
    scaled: ndarray,
    moves: ndarray | None,
) -> int:
    """Add as much of `changes` as the bounds allow. Its first row ends as the intercepts' moves."""
    (data, indices, indptr), width, entries = csr, alpha.shape[1], 0
    for row in range(len(alpha)):
        label, others, moved, move = 0, 0.0, False, 0.0
        for output in range(width):
            old = alpha[row, output]
            low, high = (-bound, 0.0) if old < 0 else (0.0, bound if old > 0 else 0.0)
            changes[row, output] = min(max(changes[row, output], low - old), high - old)
            moved |= changes[row, output] != 0
            if targets[row, output] > 0:
                label = output
            else:
                others += changes[row, output]
        if coupled:  # the right class's `alpha` is the sum of the others'
            changes[row, label] = others
            moved &= alpha[row, label] + others < bound
        for output in range(width):
            change = changes[row, output] * moved
            alpha[row, output] = max(min(alpha[row, output] + change, bound), -bound)
            move = targets[row, output] * costs[row, output * (costs.shape[1] > 1)] * change
            changes[row, output] = 0
            changes[0, output] += move
            if moves is not None:
                moves[output] = move
        if not moved:
            continue
        start, stop = indptr[row], indptr[row + 1]
        entries += int(np.int64(stop - start))
        if len(scaled):
            for entry in range(start, stop):
                scaled[entry - start] = data[entry] * diagonal[indices[entry]]
            if moves is None:
                sparse_add(scaled, indices[start:stop], 0, stop - start, weights, move)
            else:
                scatter_row(scaled, indices[start:stop], 0, stop - start, weights, moves)
        elif moves is None:
            sparse_add(data, indices, start, stop, weights, move)
        else:
            scatter_row(data, indices, start, stop, weights, moves)
    for output in range(width):
        weights[-1, output] += changes[0, output] * bias * diagonal[-1]
    return entries
