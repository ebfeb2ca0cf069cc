"""A few outputs that coordinate descent trains together, between calls of its kernel."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpulin._arrays import NumpyOps
from gpulin._jit import LazyModule
from gpulin._losses import ResidualLoss
from gpulin._solvers.certificate import DualPoint
from gpulin._solvers.dual_cd.metric import Metric
from gpulin._solvers.problem import Problem, Stopping
from gpulin._solvers.retry import Aim

# Their float32 weights for one feature fill a cache line, and `active_for` has a bit for each.
MAX_SEPARATE_OUTPUTS = 16
# About a tenth of a second, after which Python gets a chance to see Ctrl-C.
_ENTRIES_PER_CALL = 60_000_000
# Calls with no new low, after which rounding is suspected and the certificate is asked.
_MAX_IDLE_CALLS = 10
# Passes in which the moving centres make most of the gap, after which damping is relaxed.
_MAX_OSCILLATIONS = 6
# Passes between looks at their rate, and the passes still to go from which momentum pays.
_PASSES_PER_ROUND, _SLOW_PASSES = 6, 32
# Momentum keeps rows from resting, so under the hinge, shrinking first gets this many reads of `X`.
_READS_BEFORE_MOMENTUM = 24
# Entries that take about twice as long to read as Python takes between two calls.
_MIN_ROUND = 40_000
# The estimate leaves out what balancing the duals costs, and a failed certificate is dear.
_SHARE_WITH_FREE_INTERCEPT = 0.5
# Bytes, on every current CPU.
_CACHE_LINE = 64

_kernels = LazyModule("gpulin._solvers.dual_cd.kernels")
_threads = LazyModule("gpulin._solvers.dual_cd.threads")
_momentum = LazyModule("gpulin._solvers.dual_cd.momentum")


class State(NamedTuple):
    """What the kernel reads and writes."""

    # With a column for each output. Weights are padded to a width that suits vector code.
    targets: np.ndarray
    """The loss's `signs`."""
    offsets: np.ndarray
    """Added to the margins: minus a regression's targets. A classifier's has no rows."""
    costs: np.ndarray
    alpha: np.ndarray
    weights: np.ndarray
    centre: np.ndarray
    # By row: those to visit, and a bit for each problem that wanted the row last time.
    active: np.ndarray
    active_for: np.ndarray
    changes: np.ndarray
    """Unless it is empty, it gets the change in `alpha` of each row that stays active."""
    seed: np.ndarray
    # By problem. One runs while its estimated gap is above its tolerance.
    gaps: np.ndarray
    tolerances: np.ndarray
    scaling: np.ndarray
    threshold: np.ndarray
    """How far from a kink the margin of a resting row must be, for the row to be dropped."""
    oscillations: np.ndarray
    """Grows with each pass in which the damped features make most of the gap."""


_BY_OUTPUT = ("targets", "offsets", "alpha", "weights", "centre")
_BY_PROBLEM = ("gaps", "tolerances", "scaling", "threshold", "oscillations")


class Panel:
    def __init__(
        self,
        problem: Problem,
        metrics: Callable[[int], Metric],
        outputs: slice,
        stopping: Stopping,
        budget: int,
        dtype: np.dtype,
    ) -> None:
        self._problem, self._metrics, self._stopping = problem, metrics, stopping
        self.outputs, shard, loss, tol = outputs, problem.shard, problem.loss, stopping.tol
        self._csr = shard.matrix.compressed_arrays
        self._share = _SHARE_WITH_FREE_INTERCEPT if problem.free_intercept else 1.0
        self._sweeps = self._entries_read = 0
        self._size = problem.summary.entries + 8 * problem.summary.rows
        self._level, self._entries_left, self._sharing_pays = 0, budget, True
        self._targets = targets = np.ascontiguousarray(shard.device_targets[:, outputs])
        offsets, epsilon = np.zeros((0, targets.shape[1])), 0.0
        if isinstance(loss, ResidualLoss):
            offsets, epsilon = np.negative(targets, dtype=float), float(loss.tube)
        self._loss = (
            loss.compiled_dual(),
            loss.dual_bound,
            epsilon,
            loss.smooth / loss.step_curvature,
        )
        costs = shard.costs[:, outputs] if shard.costs.shape[1] > 1 else shard.costs
        (rows, width), metric = targets.shape, self._metric
        problems = 1 if problem.loss.coupled else width
        self._state = State(
            loss.signs(targets),
            offsets,
            np.ascontiguousarray(costs),
            np.zeros((rows, width)),
            _padded_zeros(len(metric.diagonal), width, dtype),
            np.zeros((len(metric.damped), width)),
            np.empty(rows, np.int64),
            np.empty(rows, np.uint16),
            np.empty(0),
            np.array([(problem.seed << 32) + outputs.start], np.uint64),
            *(
                np.full(problems, value, float)
                for value in (np.inf, self._share * tol, 1, np.inf, 0)
            ),
        )
        self._split_outputs = np.zeros(problems, bool)
        self._momentum: Any = None
        self._momentum_from = budget - self._size * (0 if loss.smooth else _READS_BEFORE_MOMENTUM)
        self._activate(costs.any(axis=1), ~self._split_outputs)

    @property
    def _metric(self) -> Metric:
        return self._metrics(self._level)

    @property
    def _weights(self) -> np.ndarray:
        return self._state.weights[:, : self._state.alpha.shape[1]]

    @property
    def passes(self) -> int:
        """In whole reads of `X`, since one over the rows that shrinking has left may be tiny."""
        return min(-(-self._entries_read // self._size), self._stopping.max_iter or 2**62)

    @property
    def _entries_allowed(self) -> int:
        limit = self._stopping.max_iter
        allowed = 2**62 if limit is None else limit * self._size - self._entries_read
        return min(allowed, self._entries_left)

    @property
    def estimate(self) -> float:
        return float(self._state.gaps.max())

    def _activate(self, rows: Any, problems: np.ndarray) -> None:
        state, active = self._state, np.flatnonzero(rows)
        self._count = len(active)
        state.active[: len(active)] = active
        state.gaps[problems] = state.threshold[problems] = np.inf
        self._record, self._idle_calls = np.inf, 0
        # Under a sharp hinge, each margin a hair below 1 costs far more than it saves. Scaling the
        # weights up a little clears them all, and gives up at most a third of the tolerance.
        if self._problem.has_sharp_margin and not len(state.offsets):
            state.scaling[...] = 1 + np.minimum(state.tolerances, 1e-3) / 6

    @property
    def _is_unfinished(self) -> bool:
        return bool((self._state.gaps > self._state.tolerances).any())

    @property
    def has_failed(self) -> bool:
        return self._is_unfinished and self._entries_allowed <= 0

    @property
    def is_running(self) -> bool:
        is_able = self._idle_calls < _MAX_IDLE_CALLS and self._entries_allowed > 0
        return is_able and self._is_unfinished

    def run(self) -> None:
        """For about a tenth of a second, or until it needs adapting."""
        state = self._state
        cost = 1 + state.weights.shape[1] / 8  # of a pass, over one with a single output
        until = max(self._entries_left - _ENTRIES_PER_CALL / cost, 0)
        while True:
            self._run_round(cost, 1 + int(self._entries_left - until))
            steady = self._sharing_pays and state.oscillations.max() < _MAX_OSCILLATIONS
            if not (steady and self._entries_left > until and self.is_running):
                break
        self._idle_calls = 0 if self.estimate < self._record else self._idle_calls + 1
        self._record = min(self._record, self.estimate)

    def _run_round(self, cost: float, max_entries: int) -> None:
        state, metric, shard = self._state, self._metric, self._problem.shard
        csr, before = self._csr, self.estimate
        if self._momentum:
            threads = metric.threads if metric.rounds(self._count) else 1
            self._entries_left -= self._momentum.extrapolate(
                csr, self._loss[1], shard.bias, metric, state, threads
            )
            # Short passes run several at a time, so as to outweigh the work between them.
            max_entries = int(_MIN_ROUND + (4 * state.alpha.size + state.weights.size / 8) / cost)
        max_entries = max(min(max_entries, self._entries_allowed), 1)
        passes, entries = self._run_passes(max_entries, cost if len(state.gaps) > 1 else 0.0)
        self._sweeps += passes
        self._entries_read += entries
        self._entries_left -= entries
        rate = (self.estimate / before) ** (1 / max(passes, 1))
        to_go = (state.gaps / state.tolerances).max()
        is_due = not self._momentum and self._entries_left <= self._momentum_from
        if is_due and to_go * rate**_SLOW_PASSES > 1:
            self._momentum = _momentum.Momentum(state.alpha, len(state.gaps))

    def _run_passes(self, max_entries: int, sharing_cost: float) -> tuple[int, int]:
        """Returns how many, and the entries read."""
        state, metric, width = self._state, self._metric, self._state.alpha.shape[1]
        given, sums = (self._csr, self._loss, self._problem.shard.bias), np.zeros((8, width))
        # In float32, a damped intercept would be too coarse to take in its small updates.
        sums[_kernels.INTERCEPT], passes, entries, goes_on = self._weights[-1], 0, 0, True
        if not metric.rounds(self._count):
            limits = (self._sweeps, _PASSES_PER_ROUND, max_entries, _MAX_OSCILLATIONS, sharing_cost)
            self._count, passes, entries, self._sharing_pays = _kernels.run_passes(
                *given, metric.arrays, state, sums, self._count, *limits
            )
            goes_on = False
        while goes_on and metric.rounds(self._count):
            _kernels.shuffle_rows(state.active, self._count, state.seed)
            self._count, read = _threads.visit_rows(*given, metric, state, sums, self._count)
            passes, entries = passes + 1, entries + read
            ending = (state, sums, self._sweeps + passes, _MAX_OSCILLATIONS)
            goes_on = _kernels.end_pass(self._loss, metric.arrays, *ending)[0]
            goes_on &= passes < _PASSES_PER_ROUND and entries < max_entries
        self._weights[-1] = sums[_kernels.INTERCEPT]
        return passes, entries

    def adapt(self) -> list["Panel"]:
        """Relax the damping, or give outputs panels of their own. Returns those new panels."""
        state = self._state
        oscillating = (state.oscillations >= _MAX_OSCILLATIONS).any()
        if len(state.gaps) == 1:
            if oscillating:
                self._relax()
            return []
        if self._sharing_pays and not oscillating:
            return []
        outputs = np.flatnonzero(state.gaps > state.tolerances).tolist()
        singles = [self._split_off(output) for output in outputs]
        state.oscillations[...] = 0
        for single in singles:
            single.adapt()
        return singles

    def _split_off(self, output: int) -> "Panel":
        state, single, own = self._state, copy.copy(self), slice(output, output + 1)
        single.outputs = slice(self.outputs.start + output, self.outputs.start + output + 1)
        rows = state.active[: self._count]
        rows = rows[state.active_for[rows] & (1 << output) != 0]
        single._state = State(
            **{name: getattr(state, name)[:, own].copy() for name in _BY_OUTPUT},
            **{name: getattr(state, name)[own].copy() for name in _BY_PROBLEM},
            costs=state.costs[:, own].copy() if state.costs.shape[1] > 1 else state.costs,
            active=np.resize(rows, len(state.active)),
            active_for=state.active_for,
            changes=state.changes,
            seed=state.seed + np.uint64(output),
        )
        single._targets = self._targets[:, own]
        single._count, single._split_outputs = len(rows), np.zeros(1, bool)
        single._momentum = self._momentum and _momentum.Momentum(single._state.alpha, 1)
        self._split_outputs[output], state.gaps[output] = True, 0
        return single

    def _relax(self) -> None:
        """Too much damping makes the centres oscillate, and then they make most of the gap."""
        state, old, damped = self._state, self._metric, self._metric.damped
        dual_weights, centre = self._weights.astype(float), np.zeros(self._weights.shape)
        dual_weights[damped] /= old.diagonal[damped, None]
        dual_weights[damped] -= old.rho[:, None] * state.centre
        centre[damped] = state.centre
        self._level, self._momentum = self._level + 1, None
        state.oscillations[...] = 0
        self.start_from(state.alpha, dual_weights, centre)
        self._activate(state.costs.any(axis=1), ~self._split_outputs)

    def write(self, weights: np.ndarray, duals: np.ndarray, estimates: np.ndarray) -> None:
        """Fill this panel's outputs, and their gaps as shares of their aims.

        Panels that were split off it must write after it.
        """
        state, own = self._state, weights[:, self.outputs]
        if (state.scaling == 1).all():  # on such short rows, a copy is much the faster
            own[...] = self._weights
        else:
            np.multiply(self._weights, state.scaling.astype(weights.dtype), own)
        np.multiply(state.alpha, -state.targets, duals[:, self.outputs])
        estimates[self.outputs] = np.nan_to_num(state.gaps / state.tolerances, nan=1)

    def aim_at(self, aim: Aim, point: DualPoint | None) -> None:
        """After a failed certificate, undo rounding drift and take back wrongly dropped rows."""
        if aim.dtype.itemsize > self._weights.itemsize:
            weights = _padded_zeros(len(self._weights), self._weights.shape[1], aim.dtype)
            weights[...] = self._state.weights
            self._state = self._state._replace(weights=weights)
        state = self._state
        state.tolerances[...] = self._share * aim.gaps[self.outputs]
        if not (aim.failed and point):
            return
        (_, gaps, gradient), scores = aim.failed, point.scores
        short = (gaps[self.outputs] > self._stopping.tol) & ~self._split_outputs
        if not short.any():
            return
        # A row rests if its alpha would still be the best after a small move either way.
        loss, wanted = self._problem.loss, (state.costs > 0) & short
        if loss.dual_curvature is not None:  # or else no row ever does
            resting, duals = np.ones(state.alpha.shape, bool), -state.targets * state.alpha
            for move in (0.1, -0.1):
                moved = scores[:, self.outputs] + move * state.targets
                resting &= duals == loss.derivative(NumpyOps, moved, self._targets)
            wanted = wanted & ~resting
        self._activate(wanted.any(axis=1), short)
        # The certificate's duals were rescaled if the intercept is free, so they aren't these.
        if not self._problem.free_intercept:
            self._set_weights(-gradient[:, self.outputs], short)

    def start_from(self, alpha: np.ndarray, dual_weights: np.ndarray, centre: np.ndarray) -> None:
        self._state.alpha[...] = alpha
        centre = centre[self._metric.damped].astype(float, order="C")
        self._state = self._state._replace(centre=centre)
        self._set_weights(dual_weights, True)

    def _set_weights(self, dual_weights: np.ndarray, chosen: Any) -> None:
        metric, damped = self._metric, self._metric.damped
        pull = dual_weights[damped] + metric.rho[:, None] * self._state.centre
        held = np.where(chosen, metric.diagonal[damped, None] * pull, self._weights[damped])
        np.copyto(self._weights, dual_weights, where=chosen)
        self._weights[damped] = held


def _padded_zeros(rows: int, width: int, dtype: np.dtype) -> np.ndarray:
    """With rows that vector code reads in one piece, from as few cache lines as can be."""
    width = 1 << (width - 1).bit_length() if width <= 16 else -(-width // 4) * 4
    memory = np.zeros(rows * width + _CACHE_LINE // dtype.itemsize, dtype)
    first = -memory.ctypes.data % _CACHE_LINE // dtype.itemsize
    return memory[first : first + rows * width].reshape(rows, width)
