"""Minibatch gradient descent, for the perceptron and SGD.

Problem: lower `alpha * penalty(w) + mean(costs * loss)` for each output.
Update: score a batch, then subtract `step_size * rates * sum(cost * derivative * row)`. The penalty
takes one proximal step in each period of batches, so a step on sparse rows touches few weights.
Features far from zero are centred, which changes the path and not the problem.
Rows are shuffled into batches once, and the batches are shuffled every epoch.
Stops: on a plateau of the running objective, or of the error on held-out rows. After the
former, one more epoch lets a step that was chosen from the data fall to zero.
Source: Robbins and Monro's stochastic approximation; with no penalty and a constant step,
Rosenblatt's perceptron.
"""

import dataclasses
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gpulin._arrays import Array, Matrix, Ops, to_numpy
from gpulin._losses import CertifiedLoss, ResidualLoss
from gpulin._penalties import Penalty
from gpulin._solvers.minibatch.chosen_steps import ChosenSteps, ResidualSteps
from gpulin._solvers.minibatch.compiled import MAX_CALL_WORK, CompiledStepper, suits_kernels
from gpulin._solvers.minibatch.given_steps import GivenSteps
from gpulin._solvers.minibatch.rule import LossForm, UpdateRule
from gpulin._solvers.minibatch.step_sizes import StepSizes, Visit
from gpulin._solvers.minibatch.steps import BLOCKS_AT_ONCE, Period, Stepper
from gpulin._solvers.minibatch.stopping import ErrorRate, Plateau, Task, Tolerance
from gpulin._solvers.problem import Progress, Status
from gpulin._solvers.shard import Shard

# The penalty's step reads every weight. It comes often enough to track the loss's, and no more.
_PERIODS_PER_EPOCH, _MIN_PERIOD_BATCHES = 10, 4
# It shrinks this many weights in the time that a step takes over one entry.
_WEIGHTS_PER_ENTRY = 4
# A batch draws on this many places in the data, which may be sorted by label.
_RUNS_PER_BATCH = 8
# By estimate, one thread block takes as long over a batch of this size as the launches of the
# library's products would, and they use the whole GPU.
_MAX_FUSED_ROWS, _MAX_FUSED_ENTRIES = 1024, 1 << 17
_USUAL_EPOCHS = 10


@dataclass(frozen=True)
class MinibatchSettings:
    rule: UpdateRule
    batch_size: int
    shuffle: bool
    average_from: int | None
    """The number of rows seen at which averaging starts."""
    max_epochs: int
    tol: Tolerance | None
    """For the objective. None means that no plateau of it stops training."""
    error_tol: Tolerance
    """For an `ErrorRate`."""
    patience: int
    task: Task


@dataclass(frozen=True)
class MinibatchState:
    """Where training stands, on the host, so that `partial_fit` can go on anywhere."""

    weights: np.ndarray
    average: np.ndarray | None = None
    averaged_steps: int = 0
    rows_seen: int = 0
    scale: tuple[Any, ...] | None = None
    """`Scale.plain`."""
    error_size: float = 0.0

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
        validation = ErrorRate(shard.take_rows(np.flatnonzero(held_out)), settings.task)
        tol = settings.error_tol
    descent = _Descent(shard, order, state, settings)
    plateau, sizes = Plateau(tol, settings.patience), descent.sizes
    # On a plateau it is the steps' noise that keeps the objective up.
    may_settle = settings.rule.schedule is None and not validation
    # That of a regression is worth an epoch even if there are no more to spare.
    kept_back = may_settle and isinstance(sizes, ResidualSteps) and settings.max_epochs > 1
    status, epoch, best, at_rest = Status.OUT_OF_ITERATIONS, 0, None, False
    while epoch < settings.max_epochs - kept_back and status is not Status.CONVERGED:
        objectives, at_rest = descent.run_epoch(generator)
        epoch += 1
        if not np.isfinite(objectives).all():
            return state, epoch, Status.STALLED
        measures = validation.of(*descent.model()) if validation else objectives
        if validation and measures <= plateau.records:
            best = descent.snapshot()
        progress(1, float(measures.mean()))
        is_flat = plateau.is_reached(measures)
        sizes.end_epoch(has_gained=tol is None or not plateau.idle)
        if is_flat and (rule := sizes.rule.after_plateau()):
            sizes.rule, plateau.idle, is_flat = rule, 0, False
        if is_flat or at_rest:
            status = Status.CONVERGED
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
        self._costs = backend.from_host(costs, dtype)
        self._total_costs = to_numpy(costs.sum(axis=0)) + 1e-300
        visit = Visit(shard, order, self._costs, float(self._total_costs.max()) / len(order))
        sizes = self.sizes = _step_sizes(visit, state, settings)
        self._size, self._pace = size, pace = sizes.batch_size, sizes.pace
        self._batch_count, outputs = -(-len(order) // size), targets.shape[1]
        batch_work = 1 + matrix.entries * outputs * size // matrix.shape[0]
        period = max(_MIN_PERIOD_BATCHES, -(-self._batch_count // _PERIODS_PER_EPOCH))
        # The penalty's steps may take as long as the rows' do.
        balanced = 1 + matrix.shape[1] * outputs // (_WEIGHTS_PER_ENTRY * batch_work)
        period = int(min(period, max(balanced, sizes.longest_period / size)))
        self._period = max(1, min(period, MAX_CALL_WORK // batch_work))

        self._stepper_arguments = (matrix, rule, order, targets, pace, size, sizes.caps)
        self._epochs, self._kind = 0, partial(_stepper_for, matrix, size, outputs)
        self._stepper = self._expected_kind()(*self._stepper_arguments)
        self._sums = backend.from_host(np.zeros((2, targets.shape[1])))

        self._weights = self._placed(state.weights, sizes.carry_over)
        self._average = self._weights[:0].copy()
        self._averaged_steps, self._rows_seen = 0, state.rows_seen
        if settings.average_from is not None:
            self._average = self._placed(state.model, sizes.carry_over)
            self._averaged_steps = state.averaged_steps

    def _expected_kind(self) -> type[Stepper]:
        """A small fit that goes on for long moves to the kernels."""
        epochs = max(min(self._settings.max_epochs, _USUAL_EPOCHS), self._epochs)
        return self._kind(self._batch_count * epochs)

    def _placed(self, weights: np.ndarray, factor: float) -> Array:
        """A copy on the device, in the stepper's coordinates."""
        copy = np.multiply(weights, factor, dtype=self._costs.dtype)
        copy[-1] += self._pace.centre_scores(copy)
        return self._backend.from_host(copy)

    def model(self) -> tuple[Array, Array]:
        """The features' weights and the intercept, on the device."""
        weights = self._average if self._averaged_steps else self._weights
        return weights[:-1], self._stepper.plain_intercept(weights)

    def _latest_model(self) -> tuple[Array, Array]:
        return self._weights[:-1], self._stepper.plain_intercept(self._weights)

    def snapshot(self) -> MinibatchState:
        """A copy of the state that is still on the device, and in the stepper's coordinates."""
        arrays = (self._weights.copy(), self._average.copy())
        counts = (self._averaged_steps, self._rows_seen)
        return MinibatchState(*arrays, *counts, self.sizes.scale, self.sizes.error_size)

    def on_host(self, snapshot: MinibatchState) -> MinibatchState:
        def fetch(placed: Array) -> np.ndarray:
            weights = self._backend.to_host(placed)
            weights[-1] -= self._pace.centre_scores(weights)
            return weights

        average = fetch(snapshot.average) if snapshot.averaged_steps else None
        return dataclasses.replace(snapshot, weights=fetch(snapshot.weights), average=average)

    def run_epoch(
        self, generator: np.random.Generator, is_last: bool = False
    ) -> tuple[np.ndarray, bool]:
        """Returns each output's running objective, and whether the weights are at rest.

        In the last epoch the step falls to zero.
        """
        self._epochs += 1
        if type(self._stepper) is not (kind := self._expected_kind()):
            self._stepper = kind(*self._stepper_arguments)
        backend, settings, stepper, rule = self._backend, self._settings, self._stepper, self._rule
        batches = np.arange(self._batch_count)
        if settings.shuffle:
            generator.shuffle(batches)
        costs = self.sizes.start_epoch(batches, self._rows_seen, self._latest_model)
        periods = []
        while len(batches):
            factor = (len(batches) / (self._batch_count + self._period)) ** 2 if is_last else 1.0
            periods.append(self._next_period(batches, factor * self.sizes.step(self._rows_seen)))
            batches = batches[len(periods[-1].batches) :]
        stepper.run(self._weights, self._average, costs, periods)

        operands = (stepper.scores, stepper.targets, self._costs, *LossForm.of(rule.loss))
        backend.apply(_losses, *operands, sums=self._sums[:1])
        # A count of mistakes has no objective, and nor have passive-aggressive steps.
        if rule.alpha and isinstance(rule.loss, CertifiedLoss) and not rule.squared_loss:
            penalty = (rule.alpha, rule.penalty.l1)
            backend.apply(_penalty, self._weights[:-1], *penalty, sums=self._sums[1:])
        losses, penalties = backend.to_host(self._sums)
        at_rest = not rule.alpha and not losses.any()
        # In units of the mean cost, so that `tol` means the same under any weights.
        return (losses + self._rows * penalties) / self._total_costs, at_rest

    def _next_period(self, batches: np.ndarray, step: float) -> Period:
        start, size = self._settings.average_from, self._size
        waiting = (start or 0) - self._rows_seen
        batches = batches[
            : min(self._period, (waiting - 1) // size) if waiting > size else self._period
        ]
        rows, share = int(np.minimum(size, self._rows - batches * size).sum()), 0.0
        penalty_step = step * self._rule.alpha * self.sizes.penalty_rows(self._rows_seen, rows)
        self._rows_seen += rows
        if start is not None and waiting <= size:
            self._averaged_steps += len(batches)
            share = 1 / self._averaged_steps
        return Period(batches, step, penalty_step, share)


def _step_sizes(visit: Visit, state: MinibatchState, settings: MinibatchSettings) -> StepSizes:
    rule, size = settings.rule, settings.batch_size
    if rule.schedule:
        return GivenSteps(visit, rule, size, state.rows_seen)
    kind = ResidualSteps if isinstance(rule.loss, ResidualLoss) else ChosenSteps
    earlier = (state.scale, state.error_size, state.rows_seen)
    return kind(visit, rule, min(size, len(visit.order)), earlier)


def _stepper_for(matrix: Matrix, size: int, outputs: int, steps: int) -> type[Stepper]:
    if matrix.backend.is_host:
        return CompiledStepper if suits_kernels(matrix, size, steps) else Stepper
    work = matrix.entries * size // matrix.shape[0] * -(-outputs // BLOCKS_AT_ONCE)
    if matrix.min_batches > 1 or size > _MAX_FUSED_ROWS or work > _MAX_FUSED_ENTRIES:
        return Stepper
    from gpulin._solvers.minibatch.cuda import CudaStepper

    return CudaStepper


def _losses(
    ops: Ops, scores: Array, targets: Array, costs: Array, loss: LossForm, epsilon: Array
) -> tuple[Array]:
    return (costs * loss.value(ops, scores, targets, epsilon),)


def _penalty(ops: Ops, weights: Array, alpha: Array, l1: Array) -> tuple[Array]:
    return (alpha * Penalty(l1).value(ops, weights),)
