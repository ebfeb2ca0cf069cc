"""The direct solver's weights, scores and barriers, and one step on them."""

import numpy as np

from gpulin._arrays import Array, NumpyOps
from gpulin._solvers.direct.barrier import Barrier
from gpulin._solvers.direct.plan import open_system
from gpulin._solvers.direct.row_barrier import RowBarrier, SimplexBarrier
from gpulin._solvers.problem import Problem

# How much of the way to a bound a step may go.
_REACH = 0.995
# A step shorter than 2**-40 is lost in rounding.
_MAX_HALVINGS = 40
# A step that is cut to less than this share gets damping, which halves after each that is not.
_SHORT = 0.6
# A step that is cut to less than this share has met a kink, as will those after it.
_BLOCKED = 0.1


class Iterate:
    """Arrays have a row for each output. Those by problem are (count, 1)."""

    is_blocked = has_given_up = False

    def __init__(self, problem: Problem, start: np.ndarray) -> None:
        self._problem, self._loss, self._penalty = problem, problem.loss, problem.penalty
        self._system = open_system(problem)
        self._used = self._system.features
        shard, to_host = problem.shard, problem.backend.to_host
        self._targets, self._costs = (
            to_host(x).T.astype(float, order="C")
            for x in (shard.device_targets, shard.device_costs)
        )
        self._weights = start[self._used].T.astype(float, order="C")
        self._scores = self._system.scores(self._weights)
        self._covered = slice(len(self._used) - problem.free_intercept)
        self._on_rows: RowBarrier | None = None
        self._on_weights: Barrier | None = None
        self._has_kinks = self._loss.dual_curvature is not None and not self._loss.quadratic
        self._level = np.ones((problem.count, 1))
        self._is_factorised, self._damping = False, np.zeros((problem.count, 1))
        if self._loss.smooth:
            self._expansion = self._expand(self._scores)
        else:
            self._weights[...] = self._scores[...] = 0
            self.add_row_barrier()

    def _total(self, terms: np.ndarray) -> np.ndarray:
        return terms.reshape(self._problem.count, -1).sum(axis=1, keepdims=True)

    def _expand(self, scores: np.ndarray) -> tuple[np.ndarray, ...]:
        """The loss of each problem, the duals, and the rows' curvature."""
        value, duals, curvature = self._loss.value_and_derivatives(
            NumpyOps, scores.T, self._targets.T
        )
        return self._total(self._costs * value.T), duals.T, self._costs * curvature.T

    def add_row_barrier(self) -> None:
        if self._has_kinks and not self._on_rows:
            kind = SimplexBarrier if self._loss.coupled else RowBarrier
            self._on_rows = kind(self._loss, self._targets, self._costs)

    def _add_weight_barrier(self) -> None:
        """It starts from no weights, as one that is near its bounds would take short steps."""
        self._weights[...] = self._scores[...] = 0
        self._expansion = self._expand(self._scores)
        self.add_row_barrier()
        (lower, l1), slacks = self._penalty.bounds, np.zeros_like(self._weights[:, self._covered])
        slacks += l1
        if np.isinf(lower):  # a subgradient may have to match the gradient, whatever its size
            squares = self._problem.summary.feature_squares[self._used][self._covered]
            residuals = self._costs * self._expansion[1]
            slacks += np.sqrt(squares * np.mean(residuals**2, axis=1, keepdims=True)) + 1e-100
        # Its gap is then about the whole loss, which is as far as the objective could fall.
        multipliers = self._expansion[0] * self._problem.count / (slacks * max(slacks.size, 1))
        self._on_weights = Barrier(l1 - slacks, (lower, l1), 0.0, multipliers + 1e-100, 1.0)

    def estimate_gaps(self) -> np.ndarray:
        """Renew the gradient, and estimate the gaps that the certificate would give."""
        loss, penalty, costs = self._loss, self._penalty, self._costs
        if self._on_rows:
            self._duals = self._on_rows.duals
            losses = self._total(costs * loss.value(NumpyOps, self._scores.T, self._targets.T).T)
            conjugates = loss.conjugate(NumpyOps, self._duals, self._targets)
            gaps = losses + self._total(costs * (conjugates - self._duals * self._scores))
        else:
            (losses, self._duals, curvature), gaps = self._expansion, 0
        self._gradient = self._system.gradient(costs * self._duals)
        weights, gradient = self._weights[:, self._covered], self._gradient[:, self._covered]
        penalties = self._total(penalty.value(NumpyOps, weights))
        alignment = self._total(gradient * weights)
        if penalty.positive:  # the barrier lets weights come up to zero from below
            alignment += 2 * self._total(np.maximum(gradient, 0) * np.maximum(-weights, 0))
        if penalty.l2:
            gaps += penalties + alignment + self._total(penalty.conjugate(NumpyOps, gradient))
        else:
            pulls = penalty.pull(NumpyOps, gradient)
            peaks = pulls.reshape(len(losses), -1).max(axis=1, keepdims=True, initial=1)
            gaps += penalties + alignment / peaks + (1 - 1 / peaks) ** 2 * losses
        if self._problem.free_intercept and not self._on_rows:
            gaps += self._total(self._gradient[:, -1] ** 2 / (curvature.sum(axis=1) + 1e-300))
        self._objectives = np.maximum(penalties + losses, 1e-300)
        return gaps / self._objectives

    def step(self, running: np.ndarray, tolerances: np.ndarray) -> None:
        if not (self._penalty.smooth or self._on_weights):
            self._add_weight_barrier()
            self.estimate_gaps()
            running = np.ones_like(running)
        barriers = [barrier for barrier in (self._on_rows, self._on_weights) if barrier]
        by_feature = np.zeros_like(self._weights)
        by_feature[:, self._covered] = self._penalty.l2
        if self._on_weights:
            by_feature[:, self._covered] += self._on_weights.linearise()
        by_row = self._costs * self._on_rows.curvature() if self._on_rows else self._expansion[2]
        if not self._on_rows:
            by_row = by_row + self._damping * self._costs
        self._by_row = by_row
        if not (self._loss.quadratic and self._is_factorised and not barriers):
            constant = self._loss.quadratic and not barriers
            wanted = running[:, 0] | np.full(len(by_row), constant)
            alike = constant and len(self._costs) == 1
            self._system.factorise(by_row, by_feature, np.flatnonzero(wanted).tolist(), alike)
            self._is_factorised = True

        step, changes, lengths = self._direction(None, running)
        if barriers:
            now = self._barrier_gaps()
            then = self._barrier_gaps(lengths)
            # A barrier far below the tolerance would only cost the next system its precision.
            share = np.clip(0.02 * tolerances * self._objectives / now, (then / now) ** 3, 1)
            if not self._on_rows:  # a barrier that falls ahead of a smooth loss blocks its steps
                decrement = self._total(changes * self._system.weigh(changes))
                share = np.maximum(share, np.minimum(2 * decrement / now, 1))
            for barrier in barriers:  # a prediction that was blocked early would swamp the step
                barrier.shorten(np.minimum(3 * lengths, 1))
            step, changes, lengths = self._direction(self._level * share, running)
        self.is_blocked = False
        if not self._on_rows:
            curvature, allowed = self._total(by_feature * step * step), lengths.copy()
            if not barriers:  # rounding may have spoilt the step
                pull = self._gradient + by_feature * self._weights
                along = curvature + self._total(changes * self._system.weigh(changes))
                lengths *= np.clip(-1.5 * self._total(pull * step) / (along + 1e-300), 0, 1)
            self._backtrack(changes, curvature, lengths)
            if barriers and not self._loss.quadratic:
                self._adapt_damping(changes, curvature, lengths < _SHORT * allowed)
        self._weights += lengths * step
        self._scores += lengths * changes
        if barriers:
            for barrier in barriers:
                barrier.advance(lengths)
            self._level *= self._barrier_gaps() / now

    def _barrier_gaps(self, lengths: np.ndarray | None = None) -> np.ndarray:
        barriers = filter(None, (self._on_rows, self._on_weights))
        return self._total(np.sum([barrier.gaps(lengths) for barrier in barriers], axis=0))

    def _direction(self, level: np.ndarray | None, running: np.ndarray) -> tuple[np.ndarray, ...]:
        """The changes in weights and scores, and the lengths that the barriers allow."""
        on_rows, on_weights, covered = self._on_rows, self._on_weights, self._covered
        by_feature, by_row, weights = -self._gradient, None, self._weights[:, covered]
        by_feature[:, covered] -= self._penalty.l2 * weights
        if on_weights:
            drift = on_weights.aim(weights, level)
            by_feature[:, covered] -= on_weights.x + drift
        if on_rows:
            by_row = self._costs * on_rows.drift(self._scores, level)
        step, changes, dual_changes = self._system.solve(by_feature, by_row)

        falls = np.zeros(len(step))
        if on_weights:
            falls = on_weights.set_step(drift + on_weights.rates * step[:, covered])
        if on_rows:
            dual_changes /= np.maximum(self._costs, 1e-300)
            falls = np.maximum(falls, on_rows.follow(changes, dual_changes))
        falls = falls.reshape(len(running), -1).max(axis=1, keepdims=True)
        return step, changes, running / np.maximum(falls / _REACH, 1)

    def _backtrack(self, changes: np.ndarray, curvature: np.ndarray, lengths: np.ndarray) -> None:
        """Armijo's rule, as a limit on how far the loss may rise above its tangent."""
        losses, duals, _ = self._expansion
        slope = self._total(self._costs * duals * changes)
        allowed = 0.9 * (curvature + self._total(changes * self._system.weigh(changes)))
        for _ in range(_MAX_HALVINGS):
            self._expansion = self._expand(self._scores + lengths * changes)
            limit = losses * (1 + 1e-14) + lengths * (slope + allowed - 0.5 * lengths * curvature)
            too_long = ~(self._expansion[0] <= limit)
            if not too_long.any():
                return
            lengths[too_long] *= 0.5
            self.is_blocked = self._has_kinks and bool((lengths[too_long] < _BLOCKED).any())
        lengths[too_long] = 0
        self._expansion = self._expand(self._scores + lengths * changes)

    def _adapt_damping(self, changes: np.ndarray, curvature: np.ndarray, cut: np.ndarray) -> None:
        """Levenberg's remedy, for steps that run into rows whose loss looked flat."""
        curvature = curvature + self._total(changes * self._system.weigh(changes))
        along = curvature / (self._total(self._costs * changes * changes) + 1e-300)
        self._damping = np.where(cut, self._damping + along, self._damping / 2)

    def solution(self, dtype: np.dtype) -> tuple[Array, Array]:
        """(d + 1, k) weights and (n, k) duals, on the problem's device."""
        found, summary = self._weights.copy(), self._problem.summary
        if self._on_weights:
            # A weight at its optimum of zero fades with the barrier, while its slack does not.
            squares = summary.feature_squares[self._used][self._covered]
            curvature = squares * self._by_row.mean(axis=1, keepdims=True) + self._penalty.l2
            covered = found[:, self._covered]
            sizes = self._penalty.pull(NumpyOps, -covered)
            covered[sizes * curvature <= self._on_weights.least_slack] = 0
        weights = np.zeros((summary.features + 1, summary.outputs), dtype)
        weights[self._used] = found.T
        place = self._problem.backend.from_host
        return place(weights), place(self._duals.T)
