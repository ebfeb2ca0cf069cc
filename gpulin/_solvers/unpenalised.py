"""The loss alone, as the limit of a ridge penalty that fades.

Such a problem has no duality gap, and may have no optimum or many. The limit is the optimum with
the smallest weights. Late stages are hard to certify, and need only lower the loss, so the table
gives a smooth loss one solver for each, and a budget.
Stops: when the penalty is too weak for any feature to feel, and the loss has stopped falling; or
when next to none of the loss is left.
"""

from dataclasses import replace

import numpy as np

from gpulin._arrays import Array, NumpyOps
from gpulin._losses import ResidualLoss
from gpulin._solvers.dispatch import solve
from gpulin._solvers.objective import losses_at
from gpulin._solvers.problem import Problem, Solution, Status, Stopping
from gpulin._solvers.shard import Shard

# From one stage to the next, and the first stage's difficulty.
_GROWTH = 100.0
# The loss's curvature along the faintest feature must be this many times the penalty's.
_FAINTEST = 1e4
# Enough for features whose scales lie 10**10 apart.
_MAX_STAGES = 14
# Weights whose norm grows by this factor in a last stage are on their way to infinity.
_RUNAWAY = 1.05


def solve_unpenalised(
    problem: Problem, start: np.ndarray, duals: Array | None, stopping: Stopping
) -> Solution:
    """Its objectives are the losses, and its gaps are NaN."""
    problem = replace(problem, penalty=replace(problem.penalty, l1=0.0), is_stage=True)
    squares, tol = problem.summary.feature_squares[:-1], stopping.tol
    faintest = squares[squares > 0].min(initial=np.inf) * problem.typical_curvature.min()
    regresses, cost = isinstance(problem.loss, ResidualLoss), _GROWTH / (problem.difficulty or 1)
    losses = losses_at(problem, np.zeros_like(start))
    negligible, norms, spent = losses * tol ** (1 + regresses), np.zeros(problem.count), 0
    status = Status.STALLED
    for stage in range(_MAX_STAGES):
        scaled = replace(problem, rows=problem.rows.map(Shard.scale_costs, cost))
        found = solve(scaled, start, None, stopping.after(spent))
        spent += found.iterations
        latest = losses_at(problem, found.weights)
        gains = losses - latest
        if not stage or gains.sum() > 0:  # or else rounding has won
            start, losses, before = found.weights, latest, norms
            penalties = problem.penalty.value(NumpyOps, start[:-1].astype(float))
            norms = np.sqrt(problem.by_problem(penalties.sum(axis=0)).sum(axis=1))
        is_level = (gains <= tol * losses) & (cost * faintest >= _FAINTEST)
        if stage and (is_level | (losses <= negligible)).all():
            runs_away = not regresses and (norms > _RUNAWAY * before).any()
            status = Status.UNBOUNDED if runs_away else Status.CONVERGED
            break
        if stopping.is_spent(spent):
            status = Status.OUT_OF_ITERATIONS
            break
        cost *= _GROWTH
    gaps = np.full(problem.count, np.nan)
    return Solution(start, losses, gaps, spent, status, None, found.solver, found.on_host)
