"""What a direct step would cost, and on which side it is cheaper."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpulin._arrays import cholesky
from gpulin._solvers.direct.operators import Copy, InPlace
from gpulin._solvers.direct.systems import FeatureSystem, RowSystem
from gpulin._solvers.problem import Problem

# Float64 numbers in the factors and the copy of `X` together, and in the other arrays: 256 MiB.
_MAX_CELLS = 1 << 25
# Those other arrays, each the size of the scores or of the weights.
_ARRAYS = 25
# With few features, a matrix larger than this is read where it is.
_MAX_COPIED_ENTRIES = 1 << 19
# Waking a thread takes about as long as this much work.
_MIN_THREADED_WORK = 2e7
# SciPy's product of sparse matrices, for each pair of entries, in multiply-adds of BLAS.
_COST_OF_A_PAIR = 100
# Scaling a cell before BLAS reads it, and copying or clearing one of a factor, in the same units.
_COST_OF_A_CELL = 25
# NumPy's work in a step, for each score and each weight.
_COST_OF_AN_ELEMENT = 1000
# A feature with this many times the penalty's curvature drowns the others in the rows' products.
_MAX_STIFFNESS_BY_ROWS = 1e11
# A barrier has no model to show until near its end, which may take this many steps.
BARRIER_STEPS = 50
# Under the squared error, one Gram matrix serves about this many of its steps.
_BARRIER_REUSE = 10


class Plan(NamedTuple):
    by_rows: bool
    work: float
    """Multiply-adds in a step. Infinite if the problem is too large."""
    steps: int = 1
    """Roughly, how many a hard problem takes."""


def plan_direct(problem: Problem) -> Plan:
    summary, loss = problem.summary, problem.loss
    if not problem.is_local or problem.shard.matrix.min_batches > 1:
        return Plan(False, math.inf)
    rows, outputs = summary.rows, summary.outputs
    width = 1 + int(np.count_nonzero(summary.feature_squares[:-1]))
    share = summary.entries / (rows * width)
    if (rows + width) * outputs * _ARRAYS > _MAX_CELLS:
        return Plan(False, math.inf)

    def gram(size: int, depth: int) -> float:
        dense = size * depth * (size / 2 + _COST_OF_A_CELL)
        return min(dense, dense * 8 * share + _COST_OF_A_PAIR * size * size)

    def factor(size: int) -> float:
        return size * size * (size / 5 + _COST_OF_A_CELL)

    factors = 1 if problem.quadratic and len(summary.total_costs) == 1 else outputs
    size, a_gram = width, gram(width, rows)
    if _is_in_place(problem):
        size, a_gram = summary.features + 1, summary.gram_work + _COST_OF_A_CELL * summary.entries
    a_gram /= _BARRIER_REUSE if loss.quadratic and not problem.smooth else 1
    by_features, cells = factors * (a_gram + factor(size)), factors * size**2
    by_rows = factors * (factor(rows) + gram(rows, width) * (0.1 if problem.penalty.smooth else 1))
    if loss.coupled:
        by_features = math.comb(outputs, 2) * a_gram + factor(outputs * size)
        cells, by_rows = 2 * (outputs * size) ** 2, by_rows + (2 * outputs + 1) * factor(rows)
    copied = min(rows * width, summary.entries / cholesky.DENSE_SHARE)
    if cells + copied * (not _is_in_place(problem)) > _MAX_CELLS:
        by_features = math.inf
    if (factors + 1) * rows**2 + copied > _MAX_CELLS:
        by_rows = math.inf
    stiffness = problem.typical_curvature.max() * summary.feature_squares[:-1].max(initial=0)
    if stiffness > _MAX_STIFFNESS_BY_ROWS and math.isfinite(by_features):
        by_rows = math.inf
    work = min(by_features, by_rows) + _COST_OF_AN_ELEMENT * (rows + width) * outputs
    has_kinks = problem.has_sharp_margin or not problem.smooth
    steps = 15 if has_kinks else 2 if loss.quadratic else 8
    return Plan(by_rows < by_features, work, steps)


def is_copied(problem: Problem) -> bool:
    """Whether `X` is on the CPU, and small enough for a direct solve to copy at little cost."""
    return problem.backend.has_lapack and not _is_in_place(problem)


def _is_in_place(problem: Problem) -> bool:
    return problem.backend.has_lapack and problem.summary.entries > _MAX_COPIED_ENTRIES


def open_system(problem: Problem) -> FeatureSystem | RowSystem:
    shard, coupled, plan = problem.shard, problem.loss.coupled, plan_direct(problem)

    def in_turn(function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
        return list(map(function, items))

    each = problem.backend.map if plan.work > _MIN_THREADED_WORK else in_turn
    if plan.by_rows:
        return RowSystem(Copy(shard, True), coupled, each, shard.bias * problem.free_intercept)
    if _is_in_place(problem):  # each Gram matrix uses every thread
        return FeatureSystem(InPlace(shard), coupled, in_turn)
    return FeatureSystem(Copy(shard, False), coupled, each)
