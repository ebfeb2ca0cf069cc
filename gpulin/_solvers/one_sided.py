"""Columns whose weighted rows all have one target are set aside before a solver sees them."""

import dataclasses

import numpy as np

from gpulin._solvers.certified import solve_certified
from gpulin._solvers.problem import Problem, Progress, Solution, Status


def solve_columns(
    problem: Problem,
    start: np.ndarray,
    duals: np.ndarray | None,
    tol: float,
    max_iter: int | None,
    progress: Progress,
    *,
    keep_duals: bool,
) -> tuple[Solution, np.ndarray | None]:
    """`solve_certified` for any columns and, if asked, the duals from which to go on."""
    intercepts, keep_duals = _settled_intercepts(problem), keep_duals and not problem.loss.quadratic
    if np.isnan(intercepts).all():
        solution = solve_certified(problem, start, duals, tol, max_iter, progress)
        return solution, np.abs(problem.backend.to_host(solution.slopes)) if keep_duals else None

    solved, kept = (
        np.flatnonzero(np.isnan(intercepts)),
        np.zeros(problem.signs.shape) if keep_duals else None,
    )
    solution = Solution(start[:, :0], 0.0, 0.0, 0, Status.CONVERGED)
    if len(solved):
        start, duals = start.take(solved, axis=1), None if duals is None else duals[:, solved]
        solution = solve_certified(problem.subset(solved), start, duals, tol, max_iter, progress)
        if kept is not None:
            kept[:, solved] = np.abs(problem.backend.to_host(solution.slopes))
    weights = np.zeros((len(start), len(intercepts)), solution.weights.dtype)
    weights[-1] = intercepts
    weights[:, solved] = solution.weights
    return dataclasses.replace(solution, weights=weights), kept


def _settled_intercepts(problem: Problem) -> np.ndarray:
    """Those of columns with one target, which need no other weight. NaN for the rest."""
    signs, costs = problem.signs, problem.costs
    if not problem.free_intercept:
        return np.full(signs.shape[1], np.nan)
    weighted = np.broadcast_to(costs > 0, signs.shape)
    first = signs[weighted.argmax(axis=0), np.arange(signs.shape[1])].astype(float)
    varies = ((signs != first.astype(signs.dtype)) & weighted).any(axis=0)
    # For a label no finite intercept is optimal, so it gets the odds of half a row.
    scale = 1.0 if problem.loss.quadratic else np.log(2 * problem.matrix.shape[0] + 1)
    return np.where(varies, np.nan, scale * first * weighted.any(axis=0))
