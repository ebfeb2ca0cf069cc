"""A few columns of weights that coordinate descent trains together, between calls of its kernel."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpulin._solvers.problem import Problem
from gpulin._solvers.stiffness import Metric

MAX_INDEPENDENT_COLUMNS = 16
# About a tenth of a second, after which Python gets a chance to see Ctrl-C.
_ENTRIES_PER_CALL = 60_000_000
# Calls with no new low, after which rounding is suspected and the certificate is asked.
_MAX_IDLE_CALLS = 10
# Passes dominated by the stiff columns, after which they are softened.
_PATIENCE = 6
_CACHE_LINE = 64


class State(NamedTuple):
    """What the kernel reads and writes."""

    # With a column for each of the panel's. Weights are padded to a width that suits vector code.
    signs: np.ndarray
    costs: np.ndarray
    duals: np.ndarray
    weights: np.ndarray
    centre: np.ndarray
    # By row: those to visit, and a bit for each problem that wanted the row last time.
    active: np.ndarray
    wanted_by: np.ndarray
    seed: np.ndarray
    # By problem. One runs while its estimated gap is above its target.
    gaps: np.ndarray
    targets: np.ndarray
    stretch: np.ndarray
    slack: np.ndarray
    """How far from 1 the margin of a resting row must be, for the row to be dropped."""
    impatience: np.ndarray
    """Grows with each pass in which the stiff columns make most of the gap."""


_BY_COLUMN = ("signs", "duals", "weights", "centre")
_BY_PROBLEM = ("gaps", "targets", "stretch", "slack", "impatience")


class Panel:
    def __init__(
        self,
        problem: Problem,
        metrics: Callable[[int], Metric],
        kernel: Callable[..., Any],
        columns: slice,
        tol: float,
        budget: int,
    ) -> None:
        self._problem, self._metrics, self._kernel = problem, metrics, kernel
        self.columns, self.passes = columns, 0
        self._level, self._entries_left, self._sharing_pays = 0, budget, True
        signs = np.ascontiguousarray(problem.signs[:, columns])
        costs = problem.costs[:, columns] if problem.costs.shape[1] > 1 else problem.costs
        (rows, width), metric = signs.shape, self._metric
        problems = 1 if problem.loss.coupled else width
        self._state = State(
            signs,
            np.ascontiguousarray(costs),
            np.zeros((rows, width)),
            _padded_zeros(len(metric.compliance), width, metric.dtype),
            np.zeros((len(metric.stiff_columns), width)),
            np.empty(rows, np.int64),
            np.empty(rows, np.uint16),
            np.array([(problem.seed << 32) + columns.start], np.uint64),
            *(np.full(problems, value, float) for value in (np.inf, tol, 1, np.inf, 0)),
        )
        self._given_away = np.zeros(problems, bool)
        self._activate(costs.any(axis=1), ~self._given_away)

    @property
    def _metric(self) -> Metric:
        return self._metrics(self._level)

    @property
    def _weights(self) -> np.ndarray:
        return self._state.weights[:, : self._state.duals.shape[1]]

    @property
    def estimate(self) -> float:
        return float(self._state.gaps.max())

    def _activate(self, rows: Any, problems: np.ndarray) -> None:
        state, active = self._state, np.flatnonzero(rows)
        self._count = len(active)
        state.active[: len(active)] = active
        state.gaps[problems] = state.slack[problems] = np.inf
        self._record, self._idle_calls = np.inf, 0
        # Under the true hinge, each margin a hair below 1 costs C times that hair. Stretching the
        # weights a little clears them all, and gives up at most a third of the target.
        if not self._problem.loss.smooth:
            state.stretch[...] = 1 + np.minimum(state.targets, 1e-3) / 6

    def is_spent(self, max_iter: int) -> bool:
        return self.passes >= max_iter or self._entries_left <= 0

    def is_running(self, max_iter: int) -> bool:
        unfinished = bool((self._state.gaps > self._state.targets).any())
        return unfinished and self._idle_calls < _MAX_IDLE_CALLS and not self.is_spent(max_iter)

    def run(self, max_iter: int) -> None:
        state, metric, problem = self._state, self._metric, self._problem
        cost = 1 + state.weights.shape[1] / 8  # of a pass, over one with a single column
        self._count, passes, entries, self._sharing_pays = self._kernel(
            problem.loss.coupled,
            problem.bias,
            (metric.compliance, metric.stiff_columns, metric.springs, metric.row_norms),
            state,
            count=self._count,
            max_passes=max_iter - self.passes,
            max_entries=min(1 + int(_ENTRIES_PER_CALL / cost), self._entries_left),
            patience=_PATIENCE,
            sharing_cost=cost if len(state.gaps) > 1 else 0.0,
        )
        self.passes += passes
        self._entries_left -= entries
        self._idle_calls = 0 if self.estimate < self._record else self._idle_calls + 1
        self._record = min(self._record, self.estimate)

    def adapt(self) -> list["Panel"]:
        """Soften the metric, or give columns panels of their own. Returns those new panels."""
        state = self._state
        impatient = (state.impatience >= _PATIENCE).any()
        if len(state.gaps) == 1:
            if impatient:
                self._soften()
            return []
        if self._sharing_pays and not impatient:
            return []
        lanes = np.flatnonzero(state.gaps > state.targets).tolist()
        singles = [self._give_away(lane) for lane in lanes]
        state.impatience[...] = 0
        for single in singles:
            single.adapt()
        return singles

    def _give_away(self, lane: int) -> "Panel":
        state, single, own = self._state, copy.copy(self), slice(lane, lane + 1)
        single.columns = slice(self.columns.start + lane, self.columns.start + lane + 1)
        rows = state.active[: self._count]
        rows = rows[state.wanted_by[rows] & (1 << lane) != 0]
        single._state = State(
            **{name: getattr(state, name)[:, own].copy() for name in _BY_COLUMN},
            **{name: getattr(state, name)[own].copy() for name in _BY_PROBLEM},
            costs=state.costs[:, own].copy() if state.costs.shape[1] > 1 else state.costs,
            active=np.resize(rows, len(state.active)),
            wanted_by=state.wanted_by,
            seed=state.seed + np.uint64(lane),
        )
        single._count, single._given_away = len(rows), np.zeros(1, bool)
        self._given_away[lane], state.gaps[lane] = True, 0
        return single

    def _soften(self) -> None:
        """Too much stiffness makes the weights swing, which shows as a gap in the stiff columns."""
        state, old, stiff = self._state, self._metric, self._metric.stiff_columns
        dual_weights, centre = self._weights.astype(float), np.zeros(self._weights.shape)
        dual_weights[stiff] /= old.compliance[stiff, None]
        dual_weights[stiff] -= old.springs[:, None] * state.centre
        centre[stiff] = state.centre
        self._level += 1
        state.impatience[...] = 0
        self.start_from(state.duals, dual_weights, centre)
        self._activate(state.costs.any(axis=1), ~self._given_away)

    def write(self, weights: np.ndarray, slopes: np.ndarray) -> None:
        """Fill this panel's columns. Panels that it gave columns to must write after it."""
        state = self._state
        if self._problem.loss.smooth:
            weights[:, self.columns] = self._weights
        else:
            np.multiply(
                self._weights, state.stretch.astype(weights.dtype), weights[:, self.columns]
            )
        np.multiply(state.duals, -state.signs, slopes[:, self.columns])

    def short_problems(self, gaps: np.ndarray, tol: float) -> np.ndarray:
        """Flags for this panel's own problems, from every problem's certified gap."""
        return (gaps[self.columns] > tol) & ~self._given_away

    def use_float64(self) -> None:
        weights = _padded_zeros(len(self._weights), self._weights.shape[1], np.dtype(float))
        weights[...] = self._state.weights
        self._state = self._state._replace(weights=weights)

    def resume(
        self, scores: np.ndarray, gradient: np.ndarray, gaps: np.ndarray, tol: float
    ) -> None:
        """After a failed certificate, undo rounding drift and take back wrongly dropped rows."""
        state, loss, short = self._state, self._problem.loss, self.short_problems(gaps, tol)
        margins = state.signs * scores[:, self.columns]
        resting = (state.duals == 0) & (margins > 1.1) & (not loss.coupled)
        if not loss.smooth:
            resting |= (state.duals == 1) & (margins < 0.9)
        targets = np.clip(state.gaps, 0.2 * state.targets, state.targets)
        targets *= np.maximum(0.8 * tol / gaps[self.columns], 0.5)
        state.targets[short] = targets[short]
        self._activate(((state.costs > 0) & ~resting & short).any(axis=1), short)
        # The certificate's duals were rescaled if the intercept is free, so they aren't these.
        if not self._problem.free_intercept:
            self._set_weights(-gradient[:, self.columns], short)

    def start_from(self, duals: np.ndarray, dual_weights: np.ndarray, centre: np.ndarray) -> None:
        self._state.duals[...] = duals
        centre = centre[self._metric.stiff_columns].astype(float, order="C")
        self._state = self._state._replace(centre=centre)
        self._set_weights(dual_weights, True)

    def _set_weights(self, dual_weights: np.ndarray, chosen: Any) -> None:
        metric, stiff = self._metric, self._metric.stiff_columns
        pull = dual_weights[stiff] + metric.springs[:, None] * self._state.centre
        held = np.where(chosen, metric.compliance[stiff, None] * pull, self._weights[stiff])
        np.copyto(self._weights, dual_weights, where=chosen)
        self._weights[stiff] = held


def _padded_zeros(rows: int, width: int, dtype: np.dtype) -> np.ndarray:
    """With rows that vector code reads in one piece, from as few cache lines as can be."""
    width = 1 << (width - 1).bit_length() if width <= 16 else -(-width // 4) * 4
    memory = np.zeros(rows * width + _CACHE_LINE // dtype.itemsize, dtype)
    first = -memory.ctypes.data % _CACHE_LINE // dtype.itemsize
    return memory[first : first + rows * width].reshape(rows, width)
