"""A preconditioner for many outputs from one decomposition, that of the features' covariance.

An output's block of the Hessian is a weighted sum of the rows' outer products. It is modelled by
the right total weight and the right weighted mean, with the covariance of all rows around that
mean. Along the principal axes, that is a diagonal matrix and two terms of rank one. The axes depend
on neither the weights nor C.
"""

import threading
from typing import NamedTuple

import numpy as np

from gpulin._arrays import Array, Ops
from gpulin._solvers.newton.loss_term import LossTerm
from gpulin._solvers.newton.penalty_term import PenaltyTerm
from gpulin._solvers.problem import Problem
from gpulin._solvers.rows import RowBlocks, Rows

# A sample of so many rows for each feature has the variances within a factor of 1.4.
AXES_ROWS_PER_FEATURE = 32
# Features are their own axes if, on average, one's squared correlations with the others add up to
# less than this. Whitened ones are, and then nothing has to be decomposed or rotated.
_UNCORRELATED = 0.35
# The range of the Hessian's cut, as a share of the curvature of a problem's average row. Softmax
# keeps at most about its inverse of such a row's classes.
_MIN_CUT, _MAX_CUT = 1 / 24, 1 / 6
# An output's sample needs so many cells for each direction in which the loss outweighs the penalty.
_CELLS_PER_DIRECTION = 16
_DAMPING, _WARM_DAMPING = 0.1, 0.01


class Axes(NamedTuple):
    """Each has a last row for the intercept, which the rotation leaves alone."""

    rotation: Array | None
    variances: Array
    means: Array


def shared_axes(problem: Problem, rows: Rows[LossTerm], dtype: np.dtype) -> Axes:
    """Those of the unweighted rows, found once for all the folds and values of C of a search."""
    memo = getattr(problem.rows, "memo", {})
    if problem.is_local:
        memo = (problem.shard.matrix.source or problem.shard.matrix).memo
    with memo.setdefault("lock", threading.Lock()):
        if ("axes", dtype) not in memo:
            memo["axes", dtype] = find_axes(problem, rows, dtype, weighted=False)
        return memo["axes", dtype]


def find_axes(problem: Problem, rows: Rows[LossTerm], dtype: np.dtype, *, weighted: bool) -> Axes:
    xp, width = problem.backend.xp, problem.summary.features + 1
    gram = xp.empty((width, width), dtype=dtype)
    rows.run(LossTerm.second_moments, weighted, AXES_ROWS_PER_FEATURE * width, out=[gram])
    moments = xp.where(xp.isfinite(gram), gram, 0).astype(float)
    moments /= xp.clip(moments[-1, -1], 1e-300, None)
    # Where a mean dwarfs the spread, this outweighs what rounding leaves of the variance.
    moments.reshape(-1)[: -1 : width + 1] *= 1 + 100 * float(np.finfo(dtype).eps)
    means = moments[:, -1:].copy()
    moments -= means * means.T
    variances = xp.abs(xp.linalg.diagonal(moments))[:, None]
    inverses = 1 / (variances + 1e-300)
    squared_correlations = xp.sum((moments * moments) @ inverses * inverses)
    if squared_correlations <= (1 + _UNCORRELATED) * xp.sum(variances > 0):
        return Axes(None, variances.astype(dtype), means.astype(dtype))
    gram.fill(0)
    variances[:-1, 0], gram[:-1, :-1] = xp.linalg.eigh(moments[:-1, :-1])
    gram[-1, -1] = 1
    return Axes(gram, xp.abs(variances).astype(dtype), means.astype(dtype))


class AxesInverse:
    def __init__(
        self,
        problem: Problem,
        rows: Rows[LossTerm],
        penalty: PenaltyTerm,
        dtype: np.dtype,
        warm: bool,
    ) -> None:
        # A free intercept is held a little, in case an output loses all its curvature.
        least = 1e-6 * min(float(problem.summary.total_costs.mean()), 1) + 1e-30
        self._problem, self._rows, self._held = problem, rows, penalty.curvature[-1:] + least
        self._backend, self._axes = problem.backend, shared_axes(problem, rows, dtype)
        xp, shape = self._backend.xp, (problem.summary.features + 1, problem.summary.outputs)
        self._rotated = xp.empty(shape, dtype=dtype)
        self._scaled = xp.empty(shape, dtype=dtype)
        self._rates = xp.empty(shape, dtype=dtype)
        self._probe = xp.empty(shape, dtype=dtype)
        self._by_intercept = xp.empty(shape, dtype=dtype)
        self._by_probe = xp.empty(shape, dtype=dtype)
        self._dots, self._is_last = xp.empty((1, shape[1])), xp.zeros_like(self._axes.means)
        self._is_last[-1] = 1
        self.is_at_zero, self.step_share = not warm, 1.0
        """What a step of conjugate gradients costs with the Hessian's sample, against without."""
        self.damping = xp.full((1, problem.count), _WARM_DAMPING if warm else _DAMPING, dtype=dtype)
        """For each problem, the share of the model to add to the Hessian.

        A row far from the margin has no curvature until a step brings it back, which the line
        search then cuts short. The model counts all rows: Levenberg and Marquardt's cure.
        """
        self.damping *= not problem.quadratic

    def weigh_rows(self) -> None:
        """Take the axes of the rows that have curvature now."""
        self._rows.run(LossTerm.find_diagonal)
        self._axes = find_axes(self._problem, self._rows, self._rates.dtype, weighted=True)

    def learn(self, lengths: Array) -> None:
        """From the line search."""
        if not self.is_at_zero:
            self._backend.apply(_next_damping, self.damping, lengths, out=[self.damping])
        self.is_at_zero = False

    def update(self, total_curvature: Array, _running: np.ndarray) -> None:
        backend, summary, sums = self._backend, self._problem.summary, self._scaled
        if self.is_at_zero:
            sums[...] = self._axes.means * total_curvature * (self._problem.count / summary.outputs)
        else:
            # Blocks that are built anew for every sum would forget a sample.
            cuts = None if isinstance(self._rows, RowBlocks) else self._cuts(total_curvature)
            entries = backend.xp.empty(1)
            self._rows.run(LossTerm.first_moments, cuts, out=[sums, entries])
            if backend.has_cheap_calls:  # whatever the sample, a step has other work too
                self.step_share = min(float(entries[0]) / max(summary.entries, 1) + 0.1, 1)
        self.set_moments(sums)

    def _cuts(self, total_curvature: Array) -> Array:
        summary, xp = self._problem.summary, self._backend.xp
        stiffness = self._axes.variances * (xp.sum(total_curvature) / summary.outputs)
        cells = _CELLS_PER_DIRECTION * xp.sum(stiffness / (1 + stiffness)) + 1
        share = xp.clip(summary.rows / summary.outputs / cells, _MIN_CUT, _MAX_CUT)
        costs = self._backend.from_host(summary.total_costs[None] + 1e-300)
        return (share * total_curvature / costs).astype(self._rates.dtype)

    def set_moments(self, sums: Array) -> None:
        """`sums` is (d + 1, k): the rows, with a last feature of 1, weighted by their curvature."""
        backend, means, totals = self._backend, self._rotated, sums[-1:]
        operands = (self._along_axes(sums), totals, self._axes.variances, self._is_last)
        backend.apply(_diagonal, *operands, out=[self._rates, means], sums=self._dots)
        terms = (means, self._rates, self._dots, totals, self._is_last, self._held)
        out = [self._probe, self._by_intercept, self._by_probe]
        backend.apply(_rank_one, *terms, float(self._problem.summary.bias), out=out)

    def _along_axes(self, array: Array) -> Array:
        if self._axes.rotation is None:
            return array
        self._backend.multiply(self._axes.rotation.T, array, self._rotated)
        return self._rotated

    def solve(self, residual: Array, out: Array) -> None:
        backend, rotated = self._backend, self._along_axes(residual)
        scaled = out if self._axes.rotation is None else self._scaled
        backend.apply(products, rotated, self._probe, sums=self._dots)
        terms = (self._rates, rotated[-1:], self._by_intercept, self._dots, self._by_probe)
        backend.apply(_solved, rotated, *terms, out=[scaled])
        if self._axes.rotation is not None:
            backend.multiply(self._axes.rotation, scaled, out)


def products(_ops: Ops, left: Array, right: Array) -> tuple[Array]:
    return (left * right,)


def _diagonal(
    _ops: Ops, sums: Array, totals: Array, variances: Array, is_last: Array
) -> tuple[Array, ...]:
    rates, means = (1 - is_last) / (1 + totals * variances), sums / (totals + 1e-30)
    return rates, means, rates * means * means


def _rank_one(
    ops: Ops,
    means: Array,
    rates: Array,
    lengths: Array,
    totals: Array,
    is_last: Array,
    held: Array,
    bias: Array,
) -> tuple[Array, ...]:
    """Eliminate the intercept, and meet what is left of the mean by Sherman and Morrison's rule."""
    pivot = totals * bias * bias + held
    shift, left = totals * bias / pivot, totals * held / pivot
    # The floor keeps the inverse positive definite under rounding.
    kept = ops.maximum(1 / (1 + left * lengths), 1e-5)
    scaled = rates * means
    probe = scaled - is_last * shift * lengths
    by_probe = scaled * (1 - kept) / (lengths + 1e-30) + is_last * shift * kept
    return probe, scaled * shift - is_last / pivot, by_probe


def _solved(
    _ops: Ops,
    rotated: Array,
    rates: Array,
    intercept: Array,
    by_intercept: Array,
    dots: Array,
    by_probe: Array,
) -> tuple[Array]:
    return (rotated * rates - by_intercept * intercept - by_probe * dots,)


def _next_damping(ops: Ops, damping: Array, lengths: Array) -> tuple[Array]:
    """It falls after a step of over 0.63 of its length, and rises after a shorter one."""
    factor = ops.minimum(ops.maximum(0.4 / (lengths * lengths + 1e-6), 0.25), 4)
    return (ops.minimum(damping * factor, 1),)
