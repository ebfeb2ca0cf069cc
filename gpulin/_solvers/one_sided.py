"""Columns with no finite optimum are set aside before a solver sees them."""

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
    sides, keep_duals = _sides(problem), keep_duals and not problem.loss.quadratic
    if not sides.any():
        solution = solve_certified(problem, start, duals, tol, max_iter, progress)
        return solution, np.abs(problem.backend.to_host(solution.slopes)) if keep_duals else None

    solved, kept = np.flatnonzero(sides == 0), np.zeros(problem.signs.shape) if keep_duals else None
    solution = Solution(start[:, :0], 0.0, 0.0, 0, Status.CONVERGED)
    if len(solved):
        start, duals = start.take(solved, axis=1), None if duals is None else duals[:, solved]
        solution = solve_certified(problem.subset(solved), start, duals, tol, max_iter, progress)
        if kept is not None:
            kept[:, solved] = np.abs(problem.backend.to_host(solution.slopes))
    # No finite intercept is optimal, so give the label the odds of half a row.
    weights = np.zeros((len(start), len(sides)), solution.weights.dtype)
    weights[-1] = sides * np.log(2 * len(problem.signs) + 1)
    weights[:, solved] = solution.weights
    return dataclasses.replace(solution, weights=weights), kept


def _sides(problem: Problem) -> np.ndarray:
    """For each column, -1 if no weighted row has its label, +1 if all do, and otherwise 0."""
    signs, costs = problem.signs, problem.costs
    if problem.loss.quadratic or not problem.free_intercept:
        return np.zeros(signs.shape[1])
    weighted = signs if costs.all() else signs * (costs > 0)
    return (weighted > 0).any(axis=0).astype(int) - (weighted < 0).any(axis=0)
