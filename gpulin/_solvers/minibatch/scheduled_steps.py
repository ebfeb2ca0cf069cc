"""Step sizes by the caller's schedule, which was chosen for one row at a time.

A batch adds up its rows' steps, and so overshoots where the rows are alike. Guards keep the sum
close to the path of single rows. With a batch size of 1 they change no step.
Source of the passive-aggressive rule: Crammer, Dekel, Keshet, Shalev-Shwartz and Singer (2006).
"""

import numpy as np

from gpulin._arrays import Array, Matrix
from gpulin._solvers.minibatch.preconditioner import Preconditioner
from gpulin._solvers.minibatch.rule import Schedule, UpdateRule
from gpulin._solvers.minibatch.step_sizes import Model, StepSizes, TrainingRows

# The share of a row's error that the intercept alone may take up. It is in every row, so on
# sparse rows it would add more noise than all the features.
_INTERCEPT_SHARE = 0.05
# A step times its batch's curvature. Past 2 it diverges, and past this even if only the half of
# the rows on one side of a hinge pull.
_DIVERGING = 4


class ScheduledSteps(StepSizes):
    def __init__(
        self, rows: TrainingRows, rule: UpdateRule, batch_size: int, rows_seen: int
    ) -> None:
        matrix, order, costs = rows.shard.matrix, rows.order, rows.costs
        self.rule, self._costs, self._backend = rule, costs, matrix.backend
        ones = np.ones(matrix.shape[1])
        self.preconditioner = Preconditioner(np.append(ones, rule.intercept_rate))
        self._without_intercept = Preconditioner(np.append(ones, 0))
        self.batch_size, self._epoch_start = min(batch_size, len(order)), rows_seen
        schedule, loss = self._schedule, rule.step_loss
        step = schedule.step / (1 + rows_seen) ** schedule.power
        if schedule.is_guarded and rule.alpha:
            self._keep_periods_short(step)
        if schedule.aggressive:
            self._take_each_row_alone(matrix, order, guard=batch_size > 1)
        elif batch_size > 1 and not loss.step_curvature:
            if rule.alpha:  # it keeps the weights so small that one batch's sum would replace them
                self.batch_size = 1
                self._damp_intercept(1 / (_mean_length(rows.sample().matrix) + 1e-30))
        elif batch_size > 1 and (schedule.is_guarded or loss.dual_bound == np.inf):
            self._guard(rows, step * loss.step_curvature * rows.mean_cost)

    @property
    def _schedule(self) -> Schedule:
        assert self.rule.schedule
        return self.rule.schedule

    def _guard(self, rows: TrainingRows, pull: float) -> None:
        """`pull` is the share of its error that a row of length 1 takes up."""
        sample = rows.sample().matrix
        intercept = self.preconditioner.rates[-1]
        own = pull * _mean_length(sample)
        shares = self._backend.xp.full((sample.shape[0], 1), 1 / sample.shape[0])
        shared = pull * self._without_intercept.shared_curvature(sample, shares)
        total = own + (self.batch_size - 1) * shared + self.batch_size * pull * intercept
        if self._schedule.is_guarded or total > _DIVERGING:
            if self.rule.loss.dual_bound == np.inf:
                self._damp_intercept(pull)
            intercept = pull * self.preconditioner.rates[-1]
            # The other rows may use half the room that a row's own step leaves.
            room = max(1 - (own + intercept) / 2, 0)
            self.batch_size = int(min(self.batch_size, 1 + room / (shared + intercept + 1e-300)))

    def _damp_intercept(self, pull: float) -> None:
        self.preconditioner.rates[-1] *= _INTERCEPT_SHARE / max(pull, _INTERCEPT_SHARE)

    def _take_each_row_alone(self, matrix: Matrix, order: np.ndarray, guard: bool) -> None:
        """A passive-aggressive step mends its row's whole loss, so no two of them can be added."""
        schedule = self._schedule
        lengths = self._without_intercept.row_lengths(matrix, order)
        softness = 0.5 / schedule.step
        if guard:
            self._damp_intercept(1 / (float(lengths.mean()) + softness))
        if schedule.aggressive == 1:
            self.caps, softness = 2 * schedule.step * lengths, 1e-30
        # The square's derivative is twice the loss.
        self._costs, self.batch_size = self._costs / (2 * (lengths + softness)), 1

    def start_epoch(self, batches: np.ndarray, rows_seen: int, model: Model) -> Array:
        if not (power := self._schedule.power):
            return self._costs
        rows, size = len(self._costs), self.batch_size
        by_turn = np.arange(rows_seen + 1.0, rows_seen + rows + 1) ** -power
        self._epoch_start, self._totals = rows_seen, np.append(0, by_turn.cumsum())
        slots = (size * batches[:, None] + np.arange(size)).ravel()
        factors = np.empty((rows, 1), self._costs.dtype)
        factors[slots[slots < rows], 0] = by_turn
        return self._costs * self._backend.from_host(factors)

    def step(self, rows_seen: int) -> float:
        return 1.0 if self._schedule.aggressive else self._schedule.step

    def penalty_rows(self, rows_seen: int, rows: int) -> float:
        if not self._schedule.power:
            return rows * (self._schedule.step if self._schedule.aggressive else 1)
        first = rows_seen - self._epoch_start
        return float(self._totals[first + rows] - self._totals[first])


def _mean_length(sample: Matrix) -> float:
    """Of the rows, squared."""
    sample.prepare()
    return float(sample.feature_squares.sum()) / sample.shape[0]
