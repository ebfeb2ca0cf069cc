"""Minibatch gradient descent, for the perceptron and SGD.

Problem: lower `alpha * penalty(w) + mean(costs * loss)` for each output.
Update: score a batch, then subtract a step times the preconditioned `sum(cost * derivative * row)`.
The penalty takes one proximal step in each period of batches, so a step on sparse rows touches few
weights. Under a caller's schedule there is no preconditioner.
Rows are shuffled into batches once, and the batches are shuffled every epoch.
Stops: on a plateau of the running objective, or of the error on held-out rows. Unless rows
are held out, a last epoch lets a step that was chosen from the data fall to zero.
Source: Robbins and Monro's stochastic approximation; with no penalty and a constant step,
Rosenblatt's perceptron.
"""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpulin._arrays import Array, Ops, to_numpy
from gpulin._arrays.seconds import Effort
from gpulin._losses import CertifiedLoss, ResidualLoss
from gpulin._penalties import Penalty
from gpulin._solvers.minibatch.compiled import CompiledStepper, suits_kernels
from gpulin._solvers.minibatch.curvature_steps import CurvatureSteps, ResidualSteps
from gpulin._solvers.minibatch.rule import LossForm, UpdateRule
from gpulin._solvers.minibatch.scheduled_steps import ScheduledSteps
from gpulin._solvers.minibatch.step_sizes import StepSizes, TrainingRows
from gpulin._solvers.minibatch.steps import Period, Stepper
from gpulin._solvers.minibatch.stopping import ErrorRate, Plateau, Task, Tolerance
from gpulin._solvers.problem import Progress, Status
from gpulin._solvers.shard import Shard

# The penalty's step reads every weight. It comes often enough to track the loss's, and no more.
_PERIODS_PER_EPOCH, _MIN_PERIOD_BATCHES = 10, 4
# It shrinks this many weights in the time that a step takes over one entry.
_WEIGHTS_PER_ENTRY = 4
# A batch draws on this many places in the data, which may be sorted by label. A large one has more.
_RUNS_PER_BATCH, _RUNS_PER_LARGE_BATCH = 8, 256
_USUAL_EPOCHS = 10
# Launches on a GPU: in a step, and in one that has a preconditioner and a penalty.
_PLAIN_LAUNCHES, _LAUNCHES = 7, 20
# A million rows take 55 steps an epoch.
_MIN_AUTO_STEPS, _MAX_AUTO_STEPS, _ROOT_ROWS_PER_STEP = 12, 250, 18
# A schedule's steps were chosen for single rows, and only so many can be added up.
_SMALL_BATCH = 32


@dataclass(frozen=True)
class MinibatchSettings:
    rule: UpdateRule
    batch_size: int | None
    """None is `auto_batch_size`."""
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


def auto_batch_size(rows: int, rule: UpdateRule) -> int:
    """The steps of an epoch grow with the root of its rows, and so does a batch."""
    steps = min(max(math.sqrt(rows) / _ROOT_ROWS_PER_STEP, _MIN_AUTO_STEPS), _MAX_AUTO_STEPS)
    return _SMALL_BATCH if rule.schedule else max(math.ceil(rows / int(steps)), _SMALL_BATCH)


def effort(settings: MinibatchSettings, rows: int) -> Effort:
    """Of a usual fit."""
    epochs, rule = min(settings.max_epochs, _USUAL_EPOCHS), settings.rule
    steps = epochs * rows / (settings.batch_size or auto_batch_size(rows, rule))
    return Effort(2 + 1.5 * epochs, steps * (_PLAIN_LAUNCHES if rule.schedule else _LAUNCHES))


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
        size = settings.batch_size or auto_batch_size(len(order), settings.rule)
        order = _shuffled(order, size, generator)
    if held_out is not None:
        validation = ErrorRate(shard.take_rows(np.flatnonzero(held_out)), settings.task)
        tol = settings.error_tol
    descent = _Descent(shard, order, state, settings)
    plateau, sizes = Plateau(tol, settings.patience), descent.sizes
    # On a plateau it is the steps' noise that keeps the objective up.
    may_settle = settings.rule.schedule is None and not validation
    kept_back = may_settle and settings.max_epochs > 1
    status, epoch, best, at_rest = Status.OUT_OF_ITERATIONS, 0, None, False
    while epoch < settings.max_epochs - kept_back and status is not Status.CONVERGED:
        objectives, at_rest = descent.run_epoch(generator)
        epoch += 1
        if not np.isfinite(objectives).all():
            return state, epoch, Status.STALLED
        if at_rest and settings.rule.row_step and kept_back:  # rows within the margin moved them
            at_rest = not ErrorRate(shard, "labels").of(*descent.latest_model()).any()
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
    run = max(min(batch_size // _RUNS_PER_BATCH, 8), batch_size // _RUNS_PER_LARGE_BATCH, 1)
    run = run if len(rows) >= 10_000 else 1
    positions = (
        run * generator.permutation(-(-len(rows) // run))[:, None] + np.arange(run)
    ).ravel()
    return rows[positions[positions < len(rows)]]


class _Descent:
    def __init__(
        self, shard: Shard, order: np.ndarray, state: MinibatchState, settings: MinibatchSettings
    ) -> None:
        size = settings.batch_size or auto_batch_size(len(order), settings.rule)
        matrix, targets, costs = shard.matrix, shard.targets[order], shard.costs[order]
        backend, rule = self._backend, self._rule = matrix.backend, settings.rule
        self._settings, self._rows, dtype = settings, len(order), matrix.dtype
        self._costs = backend.from_host(costs, dtype)
        self._total_costs = to_numpy(costs.sum(axis=0)) + 1e-300
        rows = TrainingRows(shard, order, self._costs, float(self._total_costs.max()) / len(order))
        if rule.schedule:
            sizes: StepSizes = ScheduledSteps(rows, rule, size, state.rows_seen)
        else:
            kind = ResidualSteps if isinstance(rule.loss, ResidualLoss) else CurvatureSteps
            sizes = kind(rows, rule, size, (state.scale, state.error_size, state.rows_seen))
        self.sizes, self._matrix, self._epochs = sizes, matrix, 0
        self._size, self._preconditioner = size, _ = sizes.batch_size, sizes.preconditioner
        self._batch_count, outputs = -(-len(order) // size), targets.shape[1]
        batch_work = 1 + matrix.entries * outputs * size // matrix.shape[0]
        period = max(_MIN_PERIOD_BATCHES, -(-self._batch_count // _PERIODS_PER_EPOCH))
        # The penalty's steps may take as long as the rows' do.
        balanced = 1 + matrix.shape[1] * outputs // (_WEIGHTS_PER_ENTRY * batch_work)
        self._period = int(min(period, max(balanced, sizes.longest_period / size)))

        steps = (sizes.preconditioner, size, sizes.caps)
        self._stepper_arguments = (matrix, sizes.rule, order, targets, *steps)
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
        is_compiled = suits_kernels(self._matrix, self._size, self._batch_count * epochs)
        return CompiledStepper if is_compiled else Stepper

    def _placed(self, weights: np.ndarray, factor: float) -> Array:
        """A copy on the device, in the stepper's coordinates."""
        copy = np.multiply(weights, factor, dtype=self._costs.dtype)
        copy[-1] += self._preconditioner.centre_scores(copy)
        return self._backend.from_host(copy)

    def model(self) -> tuple[Array, Array]:
        """The features' weights and the intercept, on the device."""
        weights = self._average if self._averaged_steps else self._weights
        return weights[:-1], self._stepper.plain_intercept(weights)

    def latest_model(self) -> tuple[Array, Array]:
        return self._weights[:-1], self._stepper.plain_intercept(self._weights)

    def snapshot(self) -> MinibatchState:
        """A copy of the state that is still on the device, and in the stepper's coordinates."""
        arrays = (self._weights.copy(), self._average.copy())
        counts = (self._averaged_steps, self._rows_seen)
        return MinibatchState(*arrays, *counts, self.sizes.scale, self.sizes.error_size)

    def on_host(self, snapshot: MinibatchState) -> MinibatchState:
        def fetch(placed: Array) -> np.ndarray:
            weights = self._backend.to_host(placed)
            weights[-1] -= self._preconditioner.centre_scores(weights)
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
        costs = self.sizes.start_epoch(batches, self._rows_seen, self.latest_model)
        periods = []
        while len(batches):
            left, length = len(batches) / (self._batch_count + self._period), self._period
            factor = left**2 if is_last else 1.0
            if is_last and rule.penalty.l1 and left < 1 / 3:
                # One long period averages the noise that would keep weights off zero.
                length = len(batches)
            step = factor * self.sizes.step(self._rows_seen)
            periods.append(self._next_period(batches[:length], step))
            batches = batches[len(periods[-1].batches) :]
        stepper.run(self._weights, self._average, costs, periods)

        operands = (stepper.scores, stepper.targets, self._costs, *LossForm.of(rule.loss))
        backend.apply(_losses, *operands, sums=self._sums[:1])
        # A count of mistakes has no objective, and nor have passive-aggressive steps.
        has_objective = isinstance(rule.loss, CertifiedLoss) and not rule.update_loss
        if rule.alpha and has_objective and settings.tol:
            penalty = (rule.alpha, rule.penalty.l1)
            backend.apply(_penalty, self._weights[:-1], *penalty, sums=self._sums[1:])
        losses, penalties = backend.to_host(self._sums)
        at_rest = not rule.alpha and not losses.any()
        # In units of the mean cost, so that `tol` means the same under any weights.
        return (losses + self._rows * penalties) / self._total_costs, at_rest

    def _next_period(self, batches: np.ndarray, step: float) -> Period:
        start, size = self._settings.average_from, self._size
        waiting = (start or 0) - self._rows_seen
        batches = batches[: (waiting - 1) // size] if waiting > size else batches
        rows, share = int(np.minimum(size, self._rows - batches * size).sum()), 0.0
        penalty_step = step * self._rule.alpha * self.sizes.penalty_rows(self._rows_seen, rows)
        self._rows_seen += rows
        if start is not None and waiting <= size:
            self._averaged_steps += len(batches)
            share = 1 / self._averaged_steps
        return Period(batches, step, penalty_step, share)


def _losses(
    ops: Ops, scores: Array, targets: Array, costs: Array, loss: LossForm, epsilon: Array
) -> tuple[Array]:
    return (costs * loss.value(ops, scores, targets, epsilon),)


def _penalty(ops: Ops, weights: Array, alpha: Array, l1: Array) -> tuple[Array]:
    return (alpha * Penalty(l1).value(ops, weights),)
