"""A near-exact line search for each problem at once: Newton's method inside a bracket.

It compares derivatives and no values, so it still works when float32 can no longer show the
objective falling. Its state stays on the device, which is asked only whether all have finished.
"""

import numpy as np

from gpulin._arrays import Array, Ops
from gpulin._solvers.newton.loss_term import LossTerm, moved
from gpulin._solvers.newton.penalty_term import PenaltyTerm
from gpulin._solvers.newton.preconditioner import steps_per_sync
from gpulin._solvers.problem import Problem
from gpulin._solvers.rows import Rows

# Enough for the bracket to shrink or grow by more than float32 can tell.
_MAX_TRIALS = 24
# The upper end of a bracket that has none yet. Infinity would turn into NaN.
_UNBOUNDED = 1e30


class LineSearch:
    def __init__(self, problem: Problem, rows: Rows[LossTerm], penalty: PenaltyTerm) -> None:
        self._rows, self._penalty, self._backend = rows, penalty, problem.backend
        count, self._trials_per_sync = problem.count, min(steps_per_sync(problem), 4)
        # Rows: the trial length, the bracket's two ends, and whether the search goes on.
        self._start = self._backend.from_host(np.repeat([[1], [0], [_UNBOUNDED], [1]], count, 1))
        self._state = self._backend.xp.empty_like(self._start)
        self._sums = self._backend.from_host(np.zeros((5, count)))

    def step(self, weights: Array, direction: Array, gradient: Array) -> Array:
        """Move the weights, and the cached scores with them. Returns each problem's length."""
        backend, rows, sums = self._backend, self._rows, self._sums
        rows.run(LossTerm.set_direction, direction)
        self._penalty.set_direction(weights, direction, gradient, sums[:3])
        self._state[...] = self._start
        state, terms = ([x[i : i + 1] for i in range(len(x))] for x in (self._state, sums))
        lengths, low, _, searching = state
        for trial in range(1, _MAX_TRIALS + 1):
            rows.run(LossTerm.line_derivatives, lengths, out=[sums[3:]])
            self._penalty.line_derivatives(weights, direction, lengths, sums[1:3])
            backend.apply(_next_trial, *state, *terms, out=state)
            if trial % self._trials_per_sync == 0 and not backend.to_host(searching).any():
                break
        else:
            lengths[...] = backend.xp.where(searching > 0, low, lengths)
        rows.run(LossTerm.advance, lengths)
        backend.apply(moved, weights, direction, lengths, out=[weights])
        return lengths


def _next_trial(
    ops: Ops,
    length: Array,
    low: Array,
    high: Array,
    _searching: Array,
    first_slope: Array,
    penalty_slope: Array,
    penalty_curvature: Array,
    loss_slope: Array,
    loss_curvature: Array,
) -> tuple[Array, ...]:
    slope = penalty_slope + length * penalty_curvature + loss_slope
    curvature = penalty_curvature + loss_curvature
    # A tenth of the first slope is the strong Wolfe condition, as is usual for a near-exact search.
    # Past the minimum, a small slope could be a plateau above the start, unless it is curved.
    near = (slope <= 0) | (length * curvature >= -0.3 * first_slope)
    descends = first_slope < 0
    done = (near & (ops.abs(slope) <= -0.1 * first_slope)) | (first_slope >= 0)

    low, high = ops.where(slope < 0, length, low), ops.where(slope < 0, high, length)
    newton = length - slope / curvature
    bracketed = high < _UNBOUNDED
    # Newton's trial counts if it clears the bracket's ends, and grows the step at most eightfold.
    # Otherwise the bracket is halved or, with no lower end yet, cut harder.
    margin = ops.where(bracketed, 0.05 * (high - low), 0)
    inside = (newton > low + margin) & (newton < ops.minimum(high - margin, 8 * length))
    split = ops.where(low > 0, 0.5 * (low + high), 0.2 * high)
    trial = ops.where(inside, newton, ops.where(bracketed, split, 8 * length))
    return ops.where(done, length * descends, trial), low, high, ops.where(done, 0, 1)
