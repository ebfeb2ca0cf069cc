"""Step sizes for SGD that need no tuning, because they follow the data's own scale."""

from dataclasses import replace

import numpy as np

from gpulin._arrays import Array, Matrix, evenly_spaced, to_numpy
from gpulin._losses import ResidualLoss
from gpulin._solvers.minibatch.rule import LossForm, UpdateRule
from gpulin._solvers.minibatch.scale import OUTLIER_LENGTH, Measurement, Scale, measure
from gpulin._solvers.minibatch.step_sizes import Model, StepSizes, TrainingRows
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
# What is still stiff after the preconditioner is a direction or two. A bounded loss is flat on most
# rows and cannot diverge along them, so it counts only this much of their curvature.
_SHARE_OF_THE_REST = 0.1
# The noise of single steps keeps a perceptron's rows clear of the boundary. Preconditioned steps
# have little, so they ask for a margin: this many times what a row's update adds to its own score.
_MARGIN = 3
# The sample that shows a batch's curvature has about a batch's rows, within these limits.
_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS, _MAX_SAMPLE_ENTRIES = 256, 4096, 1 << 21
_LONGEST_COUNTED = 4 * OUTLIER_LENGTH


class CurvatureSteps(StepSizes):
    """They start at the inverse of a batch's curvature, and fall with the rows seen."""

    def __init__(
        self,
        rows: TrainingRows,
        rule: UpdateRule,
        batch_size: int,
        earlier: tuple[tuple[float, ...] | None, float, int],
    ) -> None:
        """`earlier` is the `scale`, the `error_size` and the count of the rows seen before."""
        matrix, order, costs = rows.shard.matrix, rows.order, rows.costs
        (saved, self.error_size, rows_seen), batch_size = earlier, min(batch_size, len(order))
        scale = Scale.from_plain(saved) if saved else None
        measured = measure(matrix, order, rows.mean_cost, scale, rows_seen, rule)
        self.rule, self.batch_size, self._costs = rule, batch_size, costs
        self.carry_over, self._backend = measured.carry_over, matrix.backend
        own, cost, xp = measured.own_curvature + 1e-30, measured.scale.cost, matrix.backend.xp
        self._curvature = rule.loss.step_curvature or 1.0
        if rule.row_step:
            self._curvature = 1 / (rule.row_step * own * cost)
        # One long row would undo the weights: for good, if the loss is unbounded or earlier
        # rows never return. Only under an unbounded loss can a heavy row do so too.
        is_bounded = rule.loss.dual_bound <= 1 and not isinstance(rule.loss, ResidualLoss)
        self._row_limits, lengths = None, xp.zeros((1, 1))
        if not is_bounded or scale or measured.is_uneven:
            if (lengths := measured.lengths) is None:
                lengths = measured.preconditioner.row_lengths(matrix, order)
            if not is_bounded:  # heavy rows may be the long ones
                counted = costs * xp.minimum(lengths, _LONGEST_COUNTED * own)
                own = max(own, float(counted.sum() / costs.sum()))
            # Just to fit an outlier, the weights would have to give up all that they have along it.
            excess = xp.maximum(lengths / (OUTLIER_LENGTH * own), 1)
            limits = 1 / (self._curvature * (lengths + 1e-30)) / excess**0.5
            if is_bounded:
                limits = limits * xp.maximum(costs / cost, 1)
            self._row_limits = limits.astype(matrix.dtype)

        sample = _sample(rows, batch_size, lengths / own, is_bounded)
        # It is no use to flatten a direction below a row's own curvature, or the penalty's.
        least = max(own / batch_size, rule.bend(cost))
        share = _SHARE_OF_THE_REST if is_bounded else 1
        self.preconditioner, level = measured.preconditioner.for_batches(
            batch_size, *sample, measured.common, least, share
        )
        shared = max(self.preconditioner.shared_curvature(*sample), level)
        met = max(level, share * shared) if level else shared
        self._first = 1 / (self._curvature * cost * (own + (batch_size - 1) * met))
        if rule.row_step:
            margin = _MARGIN * self._first * cost * own
            self.rule = replace(rule, update_loss=LossForm(rule.step_loss).at(margin))
        self._rows_per_decay, self._factor = float(_ROWS_PER_DECAY), 1.0
        new, old = len(order) / (rows_seen * bool(scale) + len(order)), measured.scale
        scale = old._replace(shared_curvature=(1 - new) * old.shared_curvature + new * shared)
        self.scale = scale.plain()
        self._keep_periods_short(self._first)
        self._read_rows(rows, measured._replace(scale=scale))

    def _read_rows(self, rows: TrainingRows, measured: Measurement) -> None:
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


def _sample(
    rows: TrainingRows, size: int, lengths: Array, is_bounded: bool
) -> tuple[Matrix, Array]:
    """Some rows, and their weights in the mean curvature. `lengths` are in usual ones, or just 0.

    A loss that can diverge draws them by their part in that mean, so as to miss no heavy ones.
    """
    matrix, order, xp = rows.shard.matrix, rows.order, rows.shard.backend.xp
    most = min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_ENTRIES * matrix.shape[0] // (matrix.entries + 1))
    count = min(max(min(size // 4 if is_bounded else size, most), _MIN_SAMPLE_ROWS), len(order))
    costs = xp.astype(xp.max(rows.costs, axis=1, keepdims=True), xp.float64)
    # An outlier takes a shorter step, so it counts for less.
    counted = costs / xp.maximum(lengths / _LONGEST_COUNTED, 1)
    if is_bounded or count == len(order):
        picked, drawn = evenly_spaced(len(order), count), xp.arange(count) * len(order) // count
        shares = counted[drawn] / costs[drawn].sum()
    else:
        totals = xp.cumsum((counted * (1 + lengths))[:, 0])
        drawn = xp.searchsorted(totals, (xp.arange(count) + 0.5) * (totals[-1] / count))
        picked, shares = to_numpy(drawn), totals[-1] / (count * costs.sum() * (1 + lengths[drawn]))
    return matrix.take_rows(order[picked]), shares


class ResidualSteps(CurvatureSteps):
    """For a regression's losses, whose targets may be in any units.

    If the derivative is bounded, the curvature that a step meets is that bound over the residuals'
    usual size, which is measured before each epoch.
    """

    def _read_rows(self, rows: TrainingRows, measured: Measurement) -> None:
        own = measured.own_curvature + 1e-300
        directions = own / min(measured.scale.shared_curvature + 1e-300, own)
        # Steps that start small, as in a batch of similar rows, have little noise to lose.
        own_share = self._first * self._curvature * measured.scale.cost * own
        calm = _ROWS_PER_DIRECTION * directions / (own_share**2 + 1e-300)
        self._rows_per_decay = min(_ROWS_PER_DECAY, calm)
        self._hottest = self._first
        self._share = len(rows.order) / (len(rows.order) + _ERROR_MEMORY)
        self._sample = rows.sample() if 0 < self.rule.loss.dual_bound < np.inf else None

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
