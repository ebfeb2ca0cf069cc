"""Dual ascent by whole batches. It needs two products a batch, and no two rows ever race.

Problem: an L2 penalty and a `MarginLoss`.
Update: each row of a batch takes the loss's `dual_step`, damped by how far such steps add up, and
one line search for each output scales them all. The metric of `metric.py` keeps that damping near
1. Shrinking drops rows that rest at a bound.
Safeguard: for a fixed centre, no step can lower the dual. If the centre lags or swings, the metric
is relaxed, which tends to plain dual ascent. What that does not finish goes to the next solver.
Stops: when the certificate agrees with the estimated gap.
Source: the minibatch dual ascent of Takáč, Bijral, Richtárik and Srebro (ICML 2013), inside the
proximal point method.
"""

import itertools

import numpy as np

from gpulin._arrays import Array, Ops
from gpulin._losses import MarginLoss
from gpulin._solvers.batch_dual.metric import Metric
from gpulin._solvers.batch_dual.passes import ActiveRows, Iterate, unsettled
from gpulin._solvers.certificate import DualPoint
from gpulin._solvers.problem import Problem, Solution, Stopping
from gpulin._solvers.retry import Aim, Candidate, until_certified
from gpulin._solvers.warm_start import warm_start

# With fewer a fit needs more passes, and with more it gains little for its launches.
_BATCHES = 12
# A margin seldom goes on to move by more than this many times its latest typical move.
_DRIFTS = 4.0
# Dealing new batches costs about two passes, so it waits until this share of the rows can go.
_MIN_DROPPED_SHARE = 0.35
# Passes in which the centre holds the gap up, after which the metric is relaxed.
_MAX_LAGGING_PASSES = 4
# Passes over all the rows in which the gap has to halve, or Newton's method would finish sooner.
# The hinge, on which that is far slower, gets twice as many.
# A pass over few rows counts for no less than a fifth, as its launches are the same.
_PATIENCE, _LEAST_PASS = 25, 0.2
# Relaxations after which the gap gets a fresh start. They raise the metric's limit 60,000 times.
_FRESH_STARTS = 10


def batch_count(problem: Problem) -> int:
    return max(_BATCHES, problem.shard.matrix.min_batches)


def solve_batch_dual(
    problem: Problem, start: np.ndarray, duals: Array | None, stopping: Stopping
) -> Solution:
    ascent = _Ascent(problem, stopping)

    def descend(aim: Aim) -> Candidate:
        """A failure means that float32 has drifted. Starting again from the duals mends that."""
        nonlocal start, duals
        if aim.failed:
            start = problem.backend.to_host(ascent.iterate.weights)
        gaps = ascent.run(start, duals, aim.gaps)
        alpha, _, weights = ascent.iterate
        duals = -problem.shard.device_targets * alpha
        is_last = not (gaps <= aim.gaps).all() or aim.dtype != weights.dtype
        points = problem.rows.map(DualPoint, problem.loss, duals)
        return Candidate(weights, points, gaps, ascent.passes, is_last, duals)

    return until_certified(problem, stopping, descend)


class _Ascent:
    def __init__(self, problem: Problem, stopping: Stopping) -> None:
        self._problem, self._stopping, self._metric = problem, stopping, Metric(problem)
        self._generator, self._overlap = np.random.default_rng(problem.seed), np.ones(problem.count)
        self._sums, self.passes = problem.backend.xp.empty((2, problem.count)), 0

    def run(self, start: np.ndarray, duals: Array | None, aim: np.ndarray) -> np.ndarray:
        """Until the estimated gaps, which it returns, are within `aim`."""
        problem, shard, backend = self._problem, self._problem.shard, self._problem.backend
        xp, dtype = backend.xp, problem.summary.dtype
        weights = backend.from_host(start.astype(dtype))
        scores = xp.zeros(shard.targets.shape, dtype=dtype)
        self.iterate = Iterate(xp.zeros_like(scores), xp.zeros_like(weights), weights)
        if start.any():
            self.iterate.alpha[...], self.iterate.dual_weights[...] = warm_start(
                problem, start, duals
            )
            shard.scores(weights, scores)
        self._watch = _Watch(_PATIENCE * (1 if problem.loss.smooth else 2))
        threshold = np.full(problem.count, 1e30)
        while True:
            terms = (scores, self.iterate.alpha, shard.device_targets, shard.device_costs)
            backend.apply(_row_terms, *terms, problem.loss, sums=self._sums)
            row_gap, dual_value = backend.to_host(self._sums)
            gaps = self._gaps(row_gap, dual_value)[0]
            if (gaps <= aim).all() or self._is_spent:
                return gaps
            if self._watch.is_lagging:
                self._metric.relax()
                self._watch.note_relaxation()
            rows = np.flatnonzero(backend.to_host(unsettled(problem, *terms, threshold)))
            rows = self._generator.permutation(rows if len(rows) else len(scores))
            threshold = self._run_passes(rows, scores, dual_value, aim)
            shard.scores(weights, scores)

    @property
    def _is_spent(self) -> bool:
        return self._watch.has_stalled or self._stopping.is_spent(self.passes)

    def _run_passes(
        self, rows: np.ndarray, scores: Array, dual_value: np.ndarray, aim: np.ndarray
    ) -> np.ndarray:
        """Until it is time to look at all the rows again. Returns a threshold for shrinking."""
        problem, gap = self._problem, 0.0
        active = ActiveRows(problem, self._metric, self.iterate, scores, rows, batch_count(problem))
        for passes in itertools.count():
            sums = active.run_pass(self._overlap, self._generator)
            if not passes:
                of_the_rest = dual_value - sums.dual_value
            gaps, lag = self._gaps(sums.row_gap, sums.dual_value + of_the_rest)
            previous, gap, running = gap, float(gaps.max()), ~(gaps <= aim)
            self._watch.note_pass(
                sums.row_gap[running].sum(), lag[running].sum(), len(rows) / len(scores)
            )
            self.passes += 1
            self._stopping.progress(1, min(gap, 1.0))
            # The rows were seen half a pass ago, on average, and the gap has fallen since.
            expected = gaps * (gap / previous) ** 0.5 if gap < previous else gaps
            threshold = _DRIFTS * sums.drift
            if (expected <= aim).all() or self._is_spent or self._watch.is_lagging:
                break
            dropped = len(rows) - active.count_unsettled(threshold)
            if dropped >= _MIN_DROPPED_SHARE * max(len(rows), _LEAST_PASS * len(scores)):
                break
        active.write_back()
        return threshold

    def _gaps(self, row_gap: np.ndarray, dual_value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The relative gaps, and the part of each whole gap that is owed to the centre."""
        problem, (_, dual_weights, weights) = self._problem, self.iterate
        problem.backend.apply(
            _weight_terms, dual_weights, weights, problem.penalised, sums=self._sums
        )
        lag, norm = problem.backend.to_host(self._sums)
        gaps = np.maximum(row_gap, 0) + lag  # rounding can take a row's gap below zero
        return gaps / np.maximum(np.maximum(dual_value - norm, 0) + gaps, 1e-300), lag


class _Watch:
    """Follows the whole gap, since the relative one stays near 1 for long on separable data."""

    def __init__(self, patience: int) -> None:
        self._patience = patience
        self._record = self._previous = np.inf
        self._lagging, self._idle, self._relaxations = 0, 0.0, 0

    @property
    def is_lagging(self) -> bool:
        return self._lagging >= _MAX_LAGGING_PASSES

    @property
    def has_stalled(self) -> bool:
        return self._idle >= self._patience

    def note_pass(self, row_gap: float, lag: float, share: float) -> None:
        gap = row_gap + lag
        trails = gap > 0.5 * self._previous and lag > row_gap
        swings = gap > 0.8 * self._previous and lag > 0.25 * row_gap
        self._lagging = self._lagging + 1 if trails or swings else max(self._lagging - 1, 0)
        self._previous = gap
        self._idle = self._idle + max(share, _LEAST_PASS) if np.isfinite(gap) else np.inf
        if gap < self._record / 2:
            self._record, self._idle = gap, 0.0

    def note_relaxation(self) -> None:
        self._lagging, self._relaxations = 0, self._relaxations + 1
        if self._relaxations <= _FRESH_STARTS:
            self._record = np.inf


def _row_terms(
    ops: Ops, scores: Array, alpha: Array, targets: Array, costs: Array, loss: MarginLoss
) -> tuple[Array, Array]:
    return costs * loss.dual_gap(ops, alpha, targets * scores), costs * loss.dual_value(ops, alpha)


def _weight_terms(
    _ops: Ops, dual_weights: Array, weights: Array, penalised: Array
) -> tuple[Array, Array]:
    lag = dual_weights - penalised * weights
    return 0.5 * lag * lag, 0.5 * penalised * dual_weights * dual_weights
