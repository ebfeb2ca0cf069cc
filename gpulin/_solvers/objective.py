"""The objective at given weights, in float64 over every row, and what pruning does to it."""

from dataclasses import replace

import numpy as np

from gpulin._arrays import Array, NumpyOps, Ops
from gpulin._jit.threads import spans
from gpulin._losses import CertifiedLoss, MarginLoss
from gpulin._solvers.problem import Problem, Solution
from gpulin._solvers.shard import Shard

# Coupled outputs cannot be taken in groups, so their rows are taken in runs of this many scores.
_MAX_COUPLED_SCORES = 1 << 18


def is_hinge(loss: CertifiedLoss) -> bool:
    """Whether it is a function of `max(0, 1 - margin)`, and so zero outside the margin."""
    return isinstance(loss, MarginLoss) and loss.dual_curvature is not None


def losses_at(problem: Problem, weights: np.ndarray) -> np.ndarray:
    return problem.rows.total(_losses, weights, problem.loss, problem.count)


def half_squares(problem: Problem, weights: np.ndarray) -> np.ndarray:
    """The L2 penalty of each problem. It is its own conjugate."""
    penalised = weights[: len(weights) - problem.free_intercept]
    return 0.5 * problem.by_problem(np.einsum("ij,ij->j", penalised, penalised)).sum(axis=1)


def penalties_at(problem: Problem, weights: np.ndarray) -> np.ndarray:
    weights = weights.astype(float)
    if problem.penalty.smooth:
        return half_squares(problem, weights)
    penalised = weights[: len(weights) - problem.free_intercept]
    penalties = problem.penalty.value(NumpyOps, penalised).sum(axis=0)
    return problem.by_problem(penalties).sum(axis=1)


def pruned(problem: Problem, solution: Solution, threshold: float) -> Solution:
    """Without the weights of a smaller size, and with their gaps from the same lower bounds."""
    weights = solution.weights * (np.abs(solution.weights) >= threshold)
    weights[-1] = solution.weights[-1]
    objectives = losses_at(problem, weights)
    if not np.isnan(solution.gaps).all():  # a fit with no penalty has no gaps
        objectives += penalties_at(problem, weights)
    objectives *= solution.objectives > 0  # an output with one target stays out of the gap
    excess = objectives - solution.objectives * (1 - solution.gaps)
    gaps = np.maximum(excess, 0) / np.maximum(objectives, 1e-300)
    gaps[np.isinf(solution.gaps)] = np.inf
    return replace(solution, weights=weights, objectives=objectives, gaps=gaps)


def _losses(shard: Shard, weights: np.ndarray, loss: CertifiedLoss, count: int) -> np.ndarray:
    backend, (rows, outputs) = shard.backend, shard.targets.shape
    weights = backend.from_host(weights, float)
    if loss.coupled and rows > (height := max(_MAX_COUPLED_SCORES // outputs, 1)):
        runs = map(shard.take_run, spans(rows, height))
        return np.sum([_losses(run, weights, loss, count) for run in runs], axis=0)
    scores, sums = backend.xp.empty((rows, outputs)), backend.xp.empty((1, count))
    shard.scores(weights, scores)
    backend.apply(_weighted, scores, shard.device_targets, shard.device_costs, loss, sums=sums)
    return backend.to_host(sums)[0]


def _weighted(
    ops: Ops, scores: Array, targets: Array, costs: Array, loss: CertifiedLoss
) -> tuple[Array]:
    return (costs * loss.value(ops, scores, targets),)
