"""Minibatch gradient descent, for the perceptron and SGD.

Problem: lower `alpha * penalty(w) + mean(costs * loss)` for each output.
Update: score a batch, then subtract `step_size * rates * sum(cost * derivative * row)`. The penalty
takes one proximal step in each period of batches, so a step on sparse rows touches few weights.
Features far from zero are centred, which changes the path and not the problem.
Rows are shuffled into batches once, and the batches are shuffled every epoch.
Stops: on a plateau of the running objective, or of the error on held-out rows. After the
former, one more epoch lets the step fall to zero.
Source: Robbins and Monro's stochastic approximation; with no penalty and a constant step,
Rosenblatt's perceptron.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpulin._arrays import Array, Matrix, Ops, to_numpy
from gpulin._losses import Loss
from gpulin._penalties import Penalty
from gpulin._solvers.minibatch import step_size
from gpulin._solvers.minibatch.compiled import MAX_CALL_WORK, CompiledStepper
from gpulin._solvers.minibatch.scale import Scale, measure
from gpulin._solvers.minibatch.steps import BLOCKS_AT_ONCE, Pace, Period, Stepper, UpdateRule
from gpulin._solvers.minibatch.stopping import ErrorRate, Plateau
from gpulin._solvers.problem import Progress, Status
from gpulin._solvers.shard import Shard

# The penalty's step reads every weight. It comes often enough to track the loss's, and no more.
_PERIODS_PER_EPOCH, _MIN_PERIOD_BATCHES = 10, 4
# A batch draws on this many places in the data, which may be sorted by label.
_RUNS_PER_BATCH = 8
# By estimate, one thread block takes as long over a batch of this size as the launches of the
# library's products would, and they use the whole GPU.
_MAX_FUSED_ROWS, _MAX_FUSED_ENTRIES = 1024, 1 << 17


@dataclass(frozen=True)
class MinibatchSettings:
    rule: UpdateRule
    batch_size: int
    shuffle: bool
    average_from: int | None
    """The number of rows seen at which averaging starts."""
    max_epochs: int
    tol: float | None
    tol_is_relative: bool
    """Whether `tol` is a share of the first epoch's measure, which suits rare labels."""
    patience: int
    multiclass: bool
    """Whether a row is predicted as its one best output."""


@dataclass(frozen=True)
class MinibatchState:
    """Where training stands, on the host, so that `partial_fit` can go on anywhere."""

    weights: np.ndarray
    average: np.ndarray | None = None
    averaged_steps: int = 0
    rows_seen: int = 0
    scale: tuple[Any, ...] | None = None
    """`Scale.plain`."""

    @property
    def model(self) -> np.ndarray:
        return self.weights if self.average is None else self.average


def run_epochs(
    shard: Shard,
    state: MinibatchState,
    settings: MinibatchSettings,
    generator: np.random.Generator,
    progress: Progress,
    held_out: np.ndarray | None = None,
) -> tuple[MinibatchState, int, Status]:
    """Also returns the epochs run. `held_out` flags rows that only pick the epoch to stop at."""
    weighted, tol, validation = shard.weighted_rows(), settings.tol, None
    order = np.flatnonzero(weighted if held_out is None else weighted & ~held_out)
    if not len(order):
        return state, 0, Status.CONVERGED
    if settings.shuffle:
        order = _shuffled(order, settings.batch_size, generator)
    if held_out is not None:
        validation = ErrorRate(shard.take_rows(np.flatnonzero(held_out)), settings.multiclass)
        tol = tol or 0
    descent = _Descent(shard, order, state, settings)
    plateau = Plateau(tol, settings.tol_is_relative, settings.patience)
    status, epoch, best, at_rest = Status.OUT_OF_ITERATIONS, 0, None, False
    while epoch < settings.max_epochs and status is not Status.CONVERGED:
        objectives, at_rest = descent.run_epoch(generator)
        epoch += 1
        if not np.isfinite(objectives).all():
            return state, epoch, Status.STALLED
        measures = validation.of(*descent.model()) if validation else objectives
        if validation and measures <= plateau.records:
            best = descent.snapshot()
        progress(1, float(measures.mean()))
        if plateau.is_reached(measures) or at_rest:
            status = Status.CONVERGED
    # On a plateau it is the steps' noise that keeps the objective up.
    may_settle = settings.rule.constant_step is None and not validation
    if may_settle and epoch < settings.max_epochs and not at_rest:
        objectives, _ = descent.run_epoch(generator, is_last=True)
        epoch += 1
        progress(1, float(objectives.mean()))

    state = descent.on_host(best or descent.snapshot())
    return state, epoch, status if np.isfinite(state.model).all() else Status.STALLED


def _shuffled(rows: np.ndarray, batch_size: int, generator: np.random.Generator) -> np.ndarray:
    """Many rows are shuffled in short runs, which memory serves much faster than single rows."""
    run = min(max(batch_size // _RUNS_PER_BATCH, 1), 8) if len(rows) >= 10_000 else 1
    positions = (
        run * generator.permutation(-(-len(rows) // run))[:, None] + np.arange(run)
    ).ravel()
    return rows[positions[positions < len(rows)]]


class _Descent:
    def __init__(
        self, shard: Shard, order: np.ndarray, state: MinibatchState, settings: MinibatchSettings
    ) -> None:
        matrix, targets, costs = shard.matrix, shard.targets[order], shard.costs[order]
        backend, rule = self._backend, self._rule = matrix.backend, settings.rule
        self._settings, self._rows, dtype = settings, len(order), matrix.dtype
        self._size = size = min(settings.batch_size, len(order))
        self._batch_count = -(-len(order) // size)
        batch_work = 1 + matrix.entries * targets.shape[1] * size // matrix.shape[0]
        period = max(_MIN_PERIOD_BATCHES, -(-self._batch_count // _PERIODS_PER_EPOCH))
        self._period = max(1, min(period, MAX_CALL_WORK // batch_work))

        self._costs = backend.from_host(costs, dtype)
        self._row_limits, self._scale, shrinkage = None, state.scale, 1.0
        if rule.constant_step is None:
            earlier = Scale.from_plain(state.scale) if state.scale else None
            measured = measure(matrix, order, costs, earlier, state.rows_seen, rule)
            pace, shrinkage = measured.pace, measured.carry_over
            curvature = rule.loss.step_curvature
            self._scale = measured.scale.plain()
            self._first_step = step_size.first_step_size(measured, size, curvature)
            # One long row would undo the weights: for good, if the loss is unbounded or earlier
            # rows never return. Only under an unbounded loss can a heavy row do so too.
            is_bounded = rule.loss.dual_bound <= 1
            if not is_bounded or earlier or measured.is_uneven:
                limits = step_size.longest_steps(matrix, measured, curvature)
                limits = limits[backend.from_host(order)]
                if is_bounded:
                    limits = limits * backend.xp.maximum(self._costs / measured.scale.cost, 1)
                self._row_limits = limits
        else:
            pace = Pace(np.append(np.ones(matrix.shape[1]), rule.intercept_rate))
            self._first_step = rule.constant_step
        self._pace = pace
        self._stepper = _stepper_for(matrix, size, targets.shape[1])(
            matrix, rule, order, targets, pace, size
        )
        self._total_costs = to_numpy(costs.sum(axis=0)) + 1e-300
        self._sums = backend.from_host(np.zeros((2, targets.shape[1])))

        self._weights = self._placed(state.weights, shrinkage)
        self._average = self._weights[:0].copy()
        self._averaged_steps, self._rows_seen = 0, state.rows_seen
        if settings.average_from is not None:
            self._average = self._placed(state.model, shrinkage)
            self._averaged_steps = state.averaged_steps

    def _placed(self, weights: np.ndarray, factor: float) -> Array:
        """A copy on the device, in the stepper's coordinates."""
        copy = np.multiply(weights, factor, dtype=self._costs.dtype)
        copy[-1] += self._pace.centre_scores(copy)
        return self._backend.from_host(copy)

    def model(self) -> tuple[Array, Array]:
        """The features' weights and the intercept, on the device."""
        weights = self._average if self._averaged_steps else self._weights
        return weights[:-1], self._stepper.plain_intercept(weights)

    def snapshot(self) -> MinibatchState:
        """A copy of the state that is still on the device, and in the stepper's coordinates."""
        arrays = (self._weights.copy(), self._average.copy())
        return MinibatchState(*arrays, self._averaged_steps, self._rows_seen, self._scale)

    def on_host(self, snapshot: MinibatchState) -> MinibatchState:
        def fetch(placed: Array) -> np.ndarray:
            weights = self._backend.to_host(placed)
            weights[-1] -= self._pace.centre_scores(weights)
            return weights

        average = fetch(snapshot.average) if snapshot.averaged_steps else None
        return dataclasses.replace(snapshot, weights=fetch(snapshot.weights), average=average)

    def _step_size(self) -> float:
        if self._rule.constant_step is not None:
            return self._first_step
        convexity = self._rule.alpha * self._rule.penalty.l2
        return step_size.decayed_step_size(self._first_step, convexity, self._rows_seen)

    def run_epoch(
        self, generator: np.random.Generator, is_last: bool = False
    ) -> tuple[np.ndarray, bool]:
        """Returns each output's running objective, and whether the weights are at rest.

        In the last epoch the step falls to zero.
        """
        backend, settings, stepper = self._backend, self._settings, self._stepper
        batches = np.arange(self._batch_count)
        if settings.shuffle:
            generator.shuffle(batches)
        costs = self._costs
        if self._row_limits is not None:
            costs = backend.xp.minimum(costs, self._row_limits / float(self._step_size()))
        periods = []
        while len(batches):
            factor = (len(batches) / (self._batch_count + self._period)) ** 2 if is_last else 1.0
            periods.append(self._next_period(batches, factor * float(self._step_size())))
            batches = batches[len(periods[-1].batches) :]
        stepper.run(self._weights, self._average, costs, periods)

        operands = (stepper.scores, stepper.targets, self._costs, self._rule.loss)
        backend.apply(_losses, *operands, sums=self._sums[:1])
        if alpha := self._rule.alpha:
            backend.apply(
                _penalty, self._weights[:-1], alpha, self._rule.penalty, sums=self._sums[1:]
            )
        losses, penalties = backend.to_host(self._sums)
        at_rest = not alpha and not losses.any()
        # In units of the mean cost, so that `tol` means the same under any weights.
        return (losses + self._rows * penalties) / self._total_costs, at_rest

    def _next_period(self, batches: np.ndarray, step: float) -> Period:
        start, size = self._settings.average_from, self._size
        waiting = (start or 0) - self._rows_seen
        batches = batches[
            : min(self._period, (waiting - 1) // size) if waiting > size else self._period
        ]
        rows, share = int(np.minimum(size, self._rows - batches * size).sum()), 0.0
        self._rows_seen += rows
        if start is not None and waiting <= size:
            self._averaged_steps += len(batches)
            share = 1 / self._averaged_steps
        return Period(batches, step, step * self._rule.alpha * rows, share)


def _stepper_for(matrix: Matrix, size: int, outputs: int) -> type[Stepper]:
    if matrix.backend.is_host:
        return CompiledStepper if matrix.kernel_arrays else Stepper
    work = matrix.entries * size // matrix.shape[0] * -(-outputs // BLOCKS_AT_ONCE)
    if matrix.min_batches > 1 or size > _MAX_FUSED_ROWS or work > _MAX_FUSED_ENTRIES:
        return Stepper
    from gpulin._solvers.minibatch.cuda import CudaStepper

    return CudaStepper


def _losses(ops: Ops, scores: Array, targets: Array, costs: Array, loss: Loss) -> tuple[Array]:
    return (costs * loss.value(ops, scores, targets),)


def _penalty(ops: Ops, weights: Array, alpha: Array, penalty: Penalty) -> tuple[Array]:
    return (alpha * penalty.value(ops, weights),)
