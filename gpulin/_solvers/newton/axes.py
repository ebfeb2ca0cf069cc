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
from gpulin._solvers.problem import Problem
from gpulin._solvers.rows import Rows

# A sample of so many rows for each feature has the variances within a factor of 1.4.
AXES_ROWS_PER_FEATURE = 32
# Features are their own axes if, on average, one's squared correlations with the others add up to
# less than this. Whitened ones are, and then nothing has to be decomposed or rotated.
_UNCORRELATED = 0.35


class Axes(NamedTuple):
    """Each has a last row for the intercept, which the rotation leaves alone."""

    rotation: Array | None
    variances: Array
    means: Array


def shared_axes(problem: Problem, rows: Rows[LossTerm], dtype: np.dtype) -> Axes:
    """Those of the unweighted rows, found once for all the folds and values of C of a search."""
    memo = problem.shard.matrix.memo if problem.is_local else getattr(problem.rows, "memo", {})
    with memo.setdefault("lock", threading.Lock()):
        if ("axes", dtype) not in memo:
            memo["axes", dtype] = find_axes(problem, rows, dtype, weighted=False)
        return memo["axes", dtype]


def find_axes(problem: Problem, rows: Rows[LossTerm], dtype: np.dtype, *, weighted: bool) -> Axes:
    xp, width = problem.backend.xp, problem.summary.features + 1
    gram = xp.empty((width, width), dtype=dtype)
    rows.run(LossTerm.second_moments, weighted, AXES_ROWS_PER_FEATURE * width, out=[gram])
    moments = gram.astype(float)
    moments /= xp.clip(moments[-1, -1], 1e-300, None)
    # Where a mean dwarfs the spread, this outweighs what rounding leaves of the variance.
    moments.reshape(-1)[: -1 : width + 1] *= 1 + 100 * float(np.finfo(dtype).eps)
    means = moments[:, -1:].copy()
    moments -= means * means.T
    variances = xp.abs(xp.linalg.diagonal(moments))[:, None]
    inverses = 1 / (variances + 1e-300)
    if xp.sum((moments * moments) @ inverses * inverses) <= (1 + _UNCORRELATED) * xp.sum(
        variances > 0
    ):
        return Axes(None, variances.astype(dtype), means.astype(dtype))
    gram.fill(0)
    variances[:-1, 0], gram[:-1, :-1] = xp.linalg.eigh(moments[:-1, :-1])
    gram[-1, -1] = 1
    return Axes(gram, xp.abs(variances).astype(dtype), means.astype(dtype))


class AxesInverse:
    def __init__(self, problem: Problem, axes: Axes, sums: Array, penalised: Array) -> None:
        """`sums` is (d + 1, k): the rows, with a last feature of 1, weighted by their curvature."""
        backend, xp, bias = problem.backend, problem.backend.xp, problem.summary.bias
        self._backend, self._rotation = backend, axes.rotation
        self._rotated, self._scaled = xp.empty_like(sums), xp.empty_like(sums)
        self._rates, self._probe, self._by_intercept, self._by_probe, means = (
            xp.empty_like(sums) for _ in range(5)
        )
        self._dots, is_last = xp.empty((1, sums.shape[1])), xp.zeros_like(axes.variances)
        is_last[-1] = 1
        operands = (self._along_axes(sums), sums[-1:], axes.variances, is_last)
        backend.apply(_diagonal, *operands, out=[self._rates, means], sums=self._dots)
        terms = (means, self._rates, self._dots, sums[-1:], is_last, penalised[-1:], float(bias))
        backend.apply(_rank_one, *terms, out=[self._probe, self._by_intercept, self._by_probe])

    def _along_axes(self, array: Array) -> Array:
        if self._rotation is None:
            return array
        self._backend.multiply(self._rotation.T, array, self._rotated)
        return self._rotated

    def solve(self, residual: Array, out: Array) -> None:
        backend, rotated = self._backend, self._along_axes(residual)
        scaled = out if self._rotation is None else self._scaled
        backend.apply(products, rotated, self._probe, sums=self._dots)
        terms = (self._rates, rotated[-1:], self._by_intercept, self._dots, self._by_probe)
        backend.apply(_solved, rotated, *terms, out=[scaled])
        if self._rotation is not None:
            backend.multiply(self._rotation, scaled, out)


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
    penalised: Array,
    bias: Array,
) -> tuple[Array, ...]:
    """Eliminate the intercept, and meet what is left of the mean by Sherman and Morrison's rule."""
    held = penalised + 1e-6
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
