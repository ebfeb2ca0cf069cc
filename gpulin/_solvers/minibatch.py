"""Minibatch gradient descent, for the perceptron and SGD.

It lowers `alpha * |w|**2 / 2 + l1 * sum(|w|) + mean(costs * loss)` for each column, and stops on a
plateau. Rows are shuffled into batches once, and the batches are shuffled every epoch. Penalties
are applied once in each period of steps, so a step on sparse rows touches few weights.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpulin._arrays import Array, Matrix, Ops
from gpulin._losses import Loss
from gpulin._solvers import step_size
from gpulin._solvers.held_out import HeldOut
from gpulin._solvers.problem import Progress, Solution, Status
from gpulin._solvers.steps import Stepper

_PERIODS_PER_EPOCH = 10
_RUNS_PER_BATCH = 8
_MIN_PERIOD_BATCHES = 4
# Entries times problems in a period, after which Python gets a chance to see Ctrl-C.
_MAX_PERIOD_WORK = 200_000_000


@dataclass(frozen=True)
class UpdateRule:
    loss: Loss
    alpha: float
    constant_step: float | None
    """None chooses step sizes from the data."""
    intercept_rate: float
    """Scales the intercept's constant step. 0 means no intercept."""
    l1: float = 0.0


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
    """Whether a row is predicted as its one best column."""


@dataclass(frozen=True)
class MinibatchState:
    """Where training stands, on the host, so that `partial_fit` can go on anywhere."""

    weights: np.ndarray
    average: np.ndarray | None = None
    averaged_steps: int = 0
    rows_seen: int = 0
    scale: tuple[Any, ...] | None = None
    """A `step_size.Scale`, as a plain tuple."""

    @property
    def model(self) -> np.ndarray:
        return self.weights if self.average is None else self.average


def run_epochs(
    matrix: Matrix,
    signs: np.ndarray,
    costs: np.ndarray,
    state: MinibatchState,
    settings: MinibatchSettings,
    held_out: np.ndarray | None,
    generator: np.random.Generator,
    progress: Progress,
) -> tuple[Solution, MinibatchState]:
    """`held_out` flags rows that only decide when to stop, and which epoch to keep."""
    weighted = costs.any(axis=1)
    order = np.flatnonzero(weighted if held_out is None else weighted & ~held_out)
    if not len(order):
        return Solution(state.model, 0.0, np.nan, 0, Status.CONVERGED), state
    if settings.shuffle:
        order = _shuffled(order, settings.batch_size, generator)
    judge = (
        None
        if held_out is None
        else HeldOut(matrix, signs, costs, np.flatnonzero(held_out), settings.multiclass)
    )
    descent = _Descent(matrix, order, signs[order], costs[order], state, settings)
    records = np.full(1 if judge else signs.shape[1], np.inf)
    status, epoch, idle, best = Status.OUT_OF_ITERATIONS, 0, 0, None
    while epoch < settings.max_epochs and status is not Status.CONVERGED:
        objectives, at_rest = descent.run_epoch(generator)
        epoch += 1
        if not np.isfinite(objectives).all():
            status = Status.STALLED
            break
        measures = judge.error_rate(descent.model) if judge else objectives
        if judge and measures[0] <= records[0]:
            best = descent.snapshot()
        if epoch == 1:
            least_gain = (settings.tol or 0) * (measures if settings.tol_is_relative else 1)
        if settings.tol is not None or judge:
            idle = 0 if (measures < records - least_gain).any() else idle + 1
        records = np.minimum(records, measures)
        progress(1, float(measures.mean()))
        if at_rest or idle >= settings.patience:
            status = Status.CONVERGED

    state = best or descent.snapshot()
    to_host = matrix.backend.to_host
    average = to_host(state.average) if state.averaged_steps else None
    state = dataclasses.replace(state, weights=to_host(state.weights), average=average)
    if not np.isfinite(state.model).all():
        status = Status.STALLED
    return Solution(state.model, float(objectives.sum()), np.nan, epoch, status), state


def _shuffled(rows: np.ndarray, batch_size: int, generator: np.random.Generator) -> np.ndarray:
    """Many rows are shuffled in short runs, which memory serves much faster than single rows."""
    run = min(max(batch_size // _RUNS_PER_BATCH, 1), 8) if len(rows) >= 10_000 else 1
    positions = (
        run * generator.permutation(-(-len(rows) // run))[:, None] + np.arange(run)
    ).ravel()
    return rows[positions[positions < len(rows)]]


class _Descent:
    def __init__(
        self,
        matrix: Matrix,
        order: np.ndarray,
        signs: np.ndarray,
        costs: np.ndarray,
        state: MinibatchState,
        settings: MinibatchSettings,
    ) -> None:
        backend = self._backend = matrix.backend
        self._settings, self._rows, dtype = settings, len(order), matrix.dtype
        self._rule = settings.rule
        self._size = size = min(settings.batch_size, len(order))
        self._batch_count = -(-len(order) // size)
        batch_work = 1 + matrix.entries * signs.shape[1] * size // matrix.shape[0]
        period = max(_MIN_PERIOD_BATCHES, -(-self._batch_count // _PERIODS_PER_EPOCH))
        self._period = max(1, min(period, _MAX_PERIOD_WORK // batch_work))

        self._row_limits, self._scale, shrinkage = None, state.scale, 1.0
        if self._rule.constant_step is None:
            curvature, has_intercept = (
                self._rule.loss.step_curvature,
                bool(self._rule.intercept_rate),
            )
            earlier = step_size.Scale(*state.scale) if state.scale else None
            scale, rates = step_size.measure_scale(
                matrix, order, costs, earlier, state.rows_seen, has_intercept
            )
            self._scale, shrinkage = tuple(scale), step_size.carry_over(earlier, scale)
            self._first_step = step_size.first_step_size(scale, rates, size, curvature)
            if not self._rule.loss.bounded_slope:
                # One long or heavy row would overshoot, and start the weights diverging.
                norms = matrix.row_squares(backend.from_host(rates[:-1, None], dtype))
                norms = norms[backend.from_host(order)] + float(rates[-1] + 1e-30)
                self._row_limits = 1 / (curvature * norms)
        else:
            rates = np.append(np.ones(matrix.shape[1]), self._rule.intercept_rate)
            self._first_step = self._rule.constant_step
        self._stepper = Stepper(matrix, self._rule.loss, order, signs, rates, size)
        self._costs = backend.from_host(costs, dtype)
        self._total_costs = costs.sum(axis=0) + 1e-300
        self._sums = backend.from_host(np.zeros((2, signs.shape[1])))

        self._weights = backend.from_host(state.weights.astype(dtype))
        self._weights[:-1] *= shrinkage
        self._average = self._weights[:0].copy()
        self._averaged_steps, self._rows_seen = 0, state.rows_seen
        if settings.average_from is not None:
            self._average = backend.from_host(state.model.astype(dtype))
            self._average[:-1] *= shrinkage
            self._averaged_steps = state.averaged_steps

    @property
    def model(self) -> Array:
        return self._average if self._averaged_steps else self._weights

    def snapshot(self) -> MinibatchState:
        """A copy of the state that is still on the device."""
        arrays = (self._weights.copy(), self._average.copy())
        return MinibatchState(*arrays, self._averaged_steps, self._rows_seen, self._scale)

    def _step_size(self) -> float:
        if self._rule.constant_step is not None:
            return self._first_step
        return step_size.decayed_step_size(self._first_step, self._rule.alpha, self._rows_seen)

    def run_epoch(self, generator: np.random.Generator) -> tuple[np.ndarray, bool]:
        """Returns each column's running objective, and whether the weights are at rest."""
        backend, settings, stepper = self._backend, self._settings, self._stepper
        batches = np.arange(self._batch_count)
        if settings.shuffle:
            generator.shuffle(batches)
        costs = self._costs
        if self._row_limits is not None:
            costs = backend.xp.minimum(costs, self._row_limits / float(self._step_size()))
        while len(batches):
            waiting = (settings.average_from or 0) - self._rows_seen
            length = self._period
            if waiting > self._size:
                length = min(length, (waiting - 1) // self._size)
            averaged = settings.average_from is not None and waiting <= self._size
            self._run_period(batches[:length], costs, averaged)
            batches = batches[length:]

        operands = (stepper.scores, stepper.signs, self._costs, self._rule.loss)
        backend.apply(_losses, *operands, sums=self._sums[:1])
        strengths = (self._rule.alpha, self._rule.l1 or None)
        if any(strengths):
            backend.apply(_penalty, self._weights[:-1], *strengths, sums=self._sums[1:2])
        losses, penalties = backend.to_host(self._sums)
        at_rest = not any(strengths) and not losses.any()
        # In units of the mean cost, so that `tol` means the same under any weights.
        return (losses + self._rows * penalties) / self._total_costs, at_rest

    def _run_period(self, batches: np.ndarray, costs: Array, averaged: bool) -> None:
        apply, size = self._backend.apply, self._size
        step = float(self._step_size())
        rows = int(np.minimum(size, self._rows - batches * size).sum())
        features, rates = self._weights[:-1], self._stepper.rates[:-1]
        if self._rule.alpha:
            apply(_shrink, features, rates, step * self._rule.alpha * rows, out=[features])
        share = 0.0
        if averaged:
            self._averaged_steps += len(batches)
            share = 1 / self._averaged_steps
            apply(_blend, self._average, self._weights, share * len(batches), out=[self._average])
        self._stepper.run(self._weights, self._average, costs, batches, step, share)
        if self._rule.l1:  # last, so that the zeros are exact
            apply(_truncate, features, rates, step * self._rule.l1 * rows, out=[features])
        self._rows_seen += rows


def _losses(ops: Ops, scores: Array, signs: Array, costs: Array, loss: Loss) -> tuple[Array]:
    return (costs * loss.value(ops, scores, signs),)


def _penalty(ops: Ops, weights: Array, alpha: Array, l1: Array | None) -> tuple[Array]:
    squares = 0.5 * alpha * weights * weights
    return (squares if l1 is None else squares + l1 * ops.abs(weights),)


def _truncate(ops: Ops, weights: Array, rates: Array, strength: Array) -> tuple[Array]:
    limit = strength * rates
    return (weights - ops.minimum(ops.maximum(weights, -limit), limit),)


def _shrink(_ops: Ops, weights: Array, rates: Array, strength: Array) -> tuple[Array]:
    return (weights / (1 + strength * rates),)


def _blend(_ops: Ops, average: Array, weights: Array, share: Array) -> tuple[Array]:
    return (average * (1 - share) + share * weights,)
