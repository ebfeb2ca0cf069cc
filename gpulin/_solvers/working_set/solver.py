"""Dual coordinate descent on working sets, for rare labels on CSR matrices on the CPU.

Problem: an L2 penalty that covers the intercept, and a hinge or its square. A row outside the
margin then adds nothing, and for a rare label that is nearly every row.
Update: an output starts on its positives and a few negatives, whose solution separates their means
and so ranks the other rows. One product then scores every row for all the outputs of a panel. The
negatives that lie deepest inside the margin join the working set, and descent goes on.
Stops: when the gap over every row is within `tol`. The certificate then has the last word.
Source: Babbar and Schölkopf (WSDM 2017); Schultheis and Babbar (Machine Learning, 2022).
"""

import numpy as np

from gpulin._arrays import Array
from gpulin._jit import LazyModule
from gpulin._solvers.problem import Problem, Solution, Stopping
from gpulin._solvers.retry import as_it_is

# Their float32 weights for one feature fill a cache line.
PANEL_WIDTH = 16
# Negatives in the first working set.
_FIRST_NEGATIVES = 64
# A set may double, and take this many rows more, which double with each round too.
_FIRST_INTAKE = 400
# The cutoff for that is read off a sample of one row in this many.
_SAMPLE_STEP = 32
# A round aims at this share of the gap that the last one left or, while rows wait to join, at this.
_REDUCTION, _ROUGH_GAP = 0.005, 0.05
# Reads of `X` after which an output is left to the solvers that damp frequent features.
_MAX_READS = 60
# Beyond these, rounding is what holds an output back.
_MAX_ROUNDS = 30
# About a tenth of a second, after which Python gets a chance to see Ctrl-C.
_ENTRIES_PER_CALL = 60_000_000
# Float32 weights drift from their duals by about this much.
_FINEST_FLOAT32_TOL = 1e-6

_kernels = LazyModule("gpulin._solvers.working_set.kernels")


def solve_working_sets(
    problem: Problem, _start: np.ndarray, _duals: Array | None, stopping: Stopping
) -> Solution:
    """For a panel of outputs, in this thread, from zero."""
    sets = _WorkingSets(problem, stopping)
    running = np.arange(problem.count)
    for turn in range(_MAX_ROUNDS):
        sets.descend(running)
        sets.renew(running, _FIRST_INTAKE << turn)
        running = np.flatnonzero((sets.gaps > 0.95 * stopping.tol) & (sets.entries_left > 0))
        if not len(running):
            break
    weights, duals, passes = sets.weights.T, sets.duals(), sets.passes
    del sets  # the certificate needs as much room
    return as_it_is(problem, stopping, weights, duals, passes)


class _WorkingSets:
    """Its arrays have a row for each output, so that descent reads one output's alone."""

    def __init__(self, problem: Problem, stopping: Stopping) -> None:
        shard, loss, self._tol = problem.shard, problem.loss, stopping.tol
        self._row_norms = shard.matrix.row_squares(np.ones((shard.matrix.shape[1], 1)))[:, 0]
        self._matrix, self._bias = shard.matrix, shard.bias
        self._hinge = (loss.dual_curvature, loss.dual_bound)
        self._targets = np.ascontiguousarray(shard.device_targets.T)
        self._costs = np.ascontiguousarray(shard.costs.T)
        (outputs, rows), features = self._targets.shape, self._matrix.shape[1]
        dtype = self._matrix.dtype if stopping.tol >= _FINEST_FLOAT32_TOL else np.dtype(float)
        self.weights = np.zeros((outputs, features + 1), dtype)
        self._products = np.empty(rows * _padded(outputs), dtype)
        self._size = self._matrix.entries + 8 * rows
        self._max_passes = min(stopping.max_iter or _MAX_READS, _MAX_READS)
        self.gaps = np.ones(outputs)
        self.entries_left = np.full(outputs, self._max_passes * self._size)
        self._seeds = np.random.default_rng(problem.seed)

        self._rows, self._alpha = np.empty((outputs, rows), np.uint32), np.empty((outputs, rows))
        self._counts = np.empty(outputs, np.int64)
        first = self._targets > 0
        first[:, :: max(rows // _FIRST_NEGATIVES, 1)] = True
        for output, flags in enumerate(first & (self._costs > 0)):
            chosen = np.flatnonzero(flags)
            self._counts[output] = count = len(chosen)
            self._rows[output, :count], self._alpha[output, :count] = chosen, 0

    @property
    def passes(self) -> int:
        """In whole reads of `X`, by the output that descent has read most for."""
        return min(self._max_passes - int(self.entries_left.min()) // self._size, self._max_passes)

    @property
    def _sets(self) -> tuple[np.ndarray, ...]:
        return self._targets, self._costs, self._rows, self._alpha, self._counts

    def descend(self, outputs: np.ndarray) -> None:
        aims = np.where(self.gaps < 1, _REDUCTION * self.gaps, _ROUGH_GAP)
        seeds = self._seeds.integers(2**63, size=len(aims))
        while len(outputs):
            done = _kernels.descend(
                self._matrix.sequential_arrays,
                self._hinge,
                self._bias,
                self._row_norms,
                self._sets,
                self.weights,
                outputs,
                seeds,
                np.maximum(aims, 0.7 * self._tol),
                self.entries_left,
                max(_ENTRIES_PER_CALL, 2 * self._size),
            )
            outputs = outputs[done:]

    def renew(self, outputs: np.ndarray, intake: int) -> None:
        """Score every row, and from that measure these outputs' gaps and choose their next sets."""
        rows, width, count = self._matrix.shape[0], _padded(len(outputs)), len(outputs)
        weights = np.ascontiguousarray(self.weights[np.resize(outputs, width)].T)
        products = self._products[: rows * width].reshape(rows, width)
        self._matrix.product(weights[:-1], products)
        intercepts = self._bias * weights[-1, :count].astype(float)

        sample = np.sort(np.ascontiguousarray(products[::_SAMPLE_STEP, :count].T))
        ranks = (2 * self._counts[outputs] + intake) // _SAMPLE_STEP
        highest = sample[np.arange(count), np.maximum(sample.shape[1] - 1 - ranks, 0)]
        is_capped = (highest > -1 - intercepts) & (ranks < sample.shape[1])
        cutoffs = np.full(width, np.inf, products.dtype)
        cutoffs[:count] = np.where(is_capped, highest, -1 - intercepts)

        gaps = _kernels.renew(
            products, intercepts, cutoffs, outputs, self._hinge, self._bias, self._sets
        )
        self.gaps[outputs] = np.where(is_capped, 1, gaps)

    def duals(self) -> np.ndarray:
        duals = np.zeros(self._targets.shape[::-1])
        for output, count in enumerate(self._counts):
            rows = self._rows[output, :count]
            duals[rows, output] = -self._targets[output, rows] * self._alpha[output, :count]
        return duals


def _padded(width: int) -> int:
    """A product reads the weights once for each bit that is set in their width."""
    return 1 << (width - 1).bit_length()
