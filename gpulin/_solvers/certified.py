"""Pick a solver for a problem, and hand over to a surer one if it stalls."""

import dataclasses

import numpy as np

from gpulin._arrays import Array
from gpulin._solvers.certificate import feasible
from gpulin._solvers.coordinate import solve_coordinate
from gpulin._solvers.newton import solve_newton
from gpulin._solvers.preconditioner import plan_gram
from gpulin._solvers.problem import Problem, Progress, Solution, Status
from gpulin._solvers.proximal import solve_proximal
from gpulin._solvers.stiffness import has_stiff_features

_FLOAT64 = np.dtype(np.float64)
_DEFAULT_NEWTON_ITERATIONS = 1000
_CHEAP_GRAM_STEPS = 12
_UNLIMITED = 2**62


def solve_certified(
    problem: Problem,
    start: np.ndarray,
    start_duals: np.ndarray | None,
    tol: float,
    max_iter: int | None,
    progress: Progress,
) -> Solution:
    """`max_iter` covers all solvers together: passes of coordinate descent, and Newton steps.

    `start_duals` is `abs(slopes)` of an earlier solution.
    """
    slopes = None
    if start_duals is not None:  # the loss may have changed since
        slopes = problem.backend.from_host(-problem.signs * start_duals, float)
        problem.backend.apply(feasible, slopes, problem.device_signs, problem.loss, out=[slopes])
    solution = _solve(problem, start, slopes, tol, max_iter, progress)
    if solution.status is Status.CONVERGED or max_iter is not None or not start.any():
        return solution
    cold = _solve(problem, np.zeros_like(start), None, tol, None, progress)
    better = min(cold, solution, key=lambda attempt: attempt.gap)
    return dataclasses.replace(better, iterations=solution.iterations + cold.iterations)


def _suits_newton(problem: Problem) -> bool:
    """Few and frequent features slow coordinate descent, and make a Gram matrix cheap."""
    cheap = plan_gram(problem).steps_per_build <= _CHEAP_GRAM_STEPS
    return problem.loss.smooth and cheap and has_stiff_features(problem)


def _solve(
    problem: Problem,
    start: np.ndarray,
    slopes: Array | None,
    tol: float,
    max_iter: int | None,
    progress: Progress,
) -> Solution:
    matrix, loss = problem.matrix, problem.loss
    best: Solution | None = None
    limits = (tol, max_iter or _UNLIMITED, progress)
    dual = None if problem.l1 or _suits_newton(problem) else loss.scalar_dual
    if problem.l1 and (kernel := matrix.column_kernel()):
        best = solve_proximal(problem, kernel, start, *limits)
    elif dual and (kernel := matrix.coordinate_kernel(dual)):
        best = solve_coordinate(problem, kernel, start, slopes, *limits)
    spent = best.iterations if best else 0

    for dtype in dict.fromkeys((matrix.dtype, _FLOAT64)):
        if best is not None and best.status is not Status.STALLED:
            break
        if best is not None and np.isfinite(best.gap):
            start, slopes = best.weights, best.slopes
        allowed = _DEFAULT_NEWTON_ITERATIONS if max_iter is None else max_iter - spent
        attempt = _newton_on_unfinished(problem, start, slopes, dtype, tol, allowed, progress)
        spent += attempt.iterations
        if best is None or attempt.gap <= best.gap:
            best = attempt
        else:
            best = dataclasses.replace(best, status=attempt.status)
    assert best is not None
    if problem.l1 and loss.coupled and problem.free_intercept:
        best.weights[-1] -= best.weights[-1].mean()  # any shift of them all is as good
    return dataclasses.replace(best, iterations=spent)


def _newton_on_unfinished(
    problem: Problem,
    start: np.ndarray,
    slopes: Array | None,
    dtype: np.dtype,
    tol: float,
    max_iter: int,
    progress: Progress,
) -> Solution:
    """Newton's method, from which columns drop out as they finish."""
    whole = solve_newton(problem, start, slopes, dtype, tol, max_iter, progress)
    if whole.status is not Status.THINNED:
        return whole
    assert whole.by_problem is not None and whole.slopes is not None
    objectives, gaps = whole.by_problem
    left = np.flatnonzero(gaps > tol)
    on_device = problem.backend.from_host(left)
    start, slopes = whole.weights.take(left, axis=1), whole.slopes.take(on_device, axis=1)
    allowed = max_iter - whole.iterations
    rest = _newton_on_unfinished(problem.subset(left), start, slopes, dtype, tol, allowed, progress)
    whole.weights[:, left], whole.slopes[:, on_device] = rest.weights, rest.slopes
    objective = float(objectives[gaps <= tol].sum()) + rest.objective
    gap, iterations = (
        max(float(gaps[gaps <= tol].max()), rest.gap),
        whole.iterations + rest.iterations,
    )
    return Solution(whole.weights, objective, gap, iterations, rest.status, whole.slopes)
