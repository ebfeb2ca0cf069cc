"""Step sizes for SGD that need no tuning, because they follow the data's own scale."""

import numpy as np

from gpulin._arrays import Array, Matrix, to_numpy
from gpulin._losses import ResidualLoss
from gpulin._solvers.minibatch.rule import UpdateRule
from gpulin._solvers.minibatch.scale import OUTLIER_LENGTH, Measurement, Scale, measure, row_lengths
from gpulin._solvers.minibatch.step_sizes import Model, StepSizes, Visit
from gpulin._solvers.targets import place_targets

# Steps shrink with the root of the rows seen, in units of this many, which averages out noise.
_ROWS_PER_DECAY = 25_000
# A residual never vanishes, as a margin's loss does, so its noise has to be averaged out sooner:
# in units of this many rows for each direction in which the rows vary.
_ROWS_PER_DIRECTION = 8
# The factors on its steps after an epoch without a gain, and after one with a gain.
_COOLING, _WARMING = 0.75, 1.2
# A residual's usual size is remembered for about this many rows.
_ERROR_MEMORY = 100


class ChosenSteps(StepSizes):
    """They start at the inverse of a batch's curvature, and fall with the rows seen."""

    def __init__(
        self,
        visit: Visit,
        rule: UpdateRule,
        batch_size: int,
        earlier: tuple[tuple[float, ...] | None, float, int],
    ) -> None:
        """`earlier` is the `scale`, the `error_size` and the count of the rows seen before."""
        matrix, order, costs = visit.shard.matrix, visit.order, visit.costs
        saved, self.error_size, rows_seen = earlier
        scale = Scale.from_plain(saved) if saved else None
        measured = measure(matrix, order, visit.mean_cost, scale, rows_seen, rule)
        self.rule, self.batch_size, self._costs = rule, batch_size, costs
        self.pace, self.carry_over = measured.pace, measured.carry_over
        self.scale, self._backend = measured.scale.plain(), matrix.backend
        self._curvature = rule.loss.step_curvature or 1.0
        self._first = _first_step_size(measured, batch_size, self._curvature)
        self._rows_per_decay, self._factor = float(_ROWS_PER_DECAY), 1.0
        # One long row would undo the weights: for good, if the loss is unbounded or earlier
        # rows never return. Only under an unbounded loss can a heavy row do so too.
        is_bounded = rule.loss.dual_bound <= 1 and not isinstance(rule.loss, ResidualLoss)
        self._row_limits = None
        if not is_bounded or scale or measured.is_uneven:
            limits = _longest_steps(matrix, measured, self._curvature)
            limits = limits[matrix.backend.from_host(order)]
            if is_bounded:
                limits = limits * matrix.backend.xp.maximum(costs / measured.scale.cost, 1)
            self._row_limits = limits
        self._read_rows(visit, measured)

    def _read_rows(self, visit: Visit, measured: Measurement) -> None:
        """For a subclass to measure more."""

    def start_epoch(self, batches: np.ndarray, rows_seen: int, model: Model) -> Array:
        if self._row_limits is None:
            return self._costs
        limits = self._row_limits / (self.step(rows_seen) / self._factor)
        return self._backend.xp.minimum(self._costs, limits)

    def step(self, rows_seen: int) -> float:
        first, convexity = self._first * self._factor, self.rule.alpha * self.rule.penalty.l2
        slowing = np.sqrt(1 + rows_seen / self._rows_per_decay) + first * convexity * rows_seen
        return float(first / slowing)


class ResidualSteps(ChosenSteps):
    """For a regression's losses, whose targets may be in any units.

    If the derivative is bounded, the curvature that a step meets is that bound over the residuals'
    usual size, which is measured before each epoch.
    """

    def _read_rows(self, visit: Visit, measured: Measurement) -> None:
        own, scale = measured.own_curvature + 1e-300, measured.scale
        directions = own / min(scale.shared_curvature + 1e-300, own)
        # Steps that start small, as in a batch of similar rows, have little noise to lose.
        own_share = self._first * self._curvature * scale.cost * own
        rows = _ROWS_PER_DIRECTION * directions / (own_share**2 + 1e-300)
        self._rows_per_decay = min(_ROWS_PER_DECAY, rows)
        self._hottest = self._first
        self._keep_periods_short(self._first)
        self._share = len(visit.order) / (len(visit.order) + _ERROR_MEMORY)
        self._sample = visit.sample() if 0 < self.rule.loss.dual_bound < np.inf else None

    def start_epoch(self, batches: np.ndarray, rows_seen: int, model: Model) -> Array:
        if sample := self._sample:
            scores = self._backend.xp.empty(sample.targets.shape, dtype=sample.matrix.dtype)
            weights, intercept = model()
            sample.matrix.product(weights, scores)
            sizes = to_numpy(abs(scores + intercept - place_targets(self._backend, sample.targets)))
            if sizes.any():
                size = float(np.median(sizes[sizes != 0]))
                # A geometric mean, which an outlier in a stream of single rows hardly moves.
                self.error_size = size * ((self.error_size or size) / size) ** (1 - self._share)
            loss = self.rule.loss
            assert isinstance(loss, ResidualLoss)
            factor = self._curvature * self.error_size / loss.dual_bound
            self._factor = max(factor, 1.0) if loss.smooth else factor or 1e-30
        return super().start_epoch(batches, rows_seen, model)

    def end_epoch(self, has_gained: bool) -> None:
        self._first = min(self._hottest, self._first * (_WARMING if has_gained else _COOLING))


def _first_step_size(measured: Measurement, batch_size: int, curvature: float) -> float:
    """The inverse of a batch's expected curvature: one row's own, plus what the rest share."""
    scale, own = measured.scale, measured.own_curvature
    total = curvature * scale.cost * (own + (batch_size - 1) * min(scale.shared_curvature, own))
    return 1 / total if total > 0 else 1.0


def _longest_steps(matrix: Matrix, measured: Measurement, curvature: float) -> Array:
    """(n, 1): the step times cost at which each row would start to overshoot."""
    lengths, xp = row_lengths(matrix, measured.pace) + 1e-30, matrix.backend.xp
    # Just to fit an outlier, the weights would have to give up all that they have along it.
    excess = xp.maximum(lengths / (OUTLIER_LENGTH * measured.own_curvature + 1e-30), 1)
    return (1 / (curvature * lengths) / excess**0.5).astype(matrix.dtype)
