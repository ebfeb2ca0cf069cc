"""Truncated Newton's method, which needs only products with `X`, and so runs anywhere.

Problem: any `Problem`.
Update: `w += length * s`, where conjugate gradients roughly solve `H @ s = -gradient` and a line
search finds the length. The hinge and the L1 norm become runs of smooth problems, by the augmented
Lagrangian method, whose multipliers move whenever the smoothing makes most of the gap.
Stops: when the certificate agrees with the estimated gap, `|gradient|**2 / 2` plus that part.
Source: Lin, Weng and Keerthi (JMLR 2008), with a line search in place of their trust region.
"""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from gpulin._arrays import Array
from gpulin._solvers.certificate import certify
from gpulin._solvers.newton.blocks import dual_points, open_loss_term
from gpulin._solvers.newton.conjugate_gradient import ConjugateGradient
from gpulin._solvers.newton.line_search import LineSearch
from gpulin._solvers.newton.loss_term import LossTerm
from gpulin._solvers.newton.penalty_term import PenaltyTerm, SmoothedPenaltyTerm
from gpulin._solvers.newton.preconditioner import Preconditioner
from gpulin._solvers.problem import Problem, Solution, Stopping, solve_outputs
from gpulin._solvers.rows import StateLost

# Far above the few hundred that a hard problem takes, so it only ends a hopeless one.
_DEFAULT_MAX_ITER = 1000
# A step's system is solved to this share of its residual. More is wasted, as the Hessian changes.
_FORCING = 0.2
# Doubling keeps each smooth problem near enough to the last for a few steps to solve it.
_SIGMA_GROWTH = 2.0
# Beyond these, `sigma` magnifies the rounding of the scores more than it helps.
_MAX_SIGMA = {np.dtype(np.float32): 1e2, np.dtype(np.float64): 1e5}
# A warm start is near the optimum, and a gentler smoothing would lead it away again.
_WARM_SIGMA = 30.0
# Each failure at least halves the tolerance, so by this many it is rounding that holds the gap up.
_MAX_FAILED_CERTIFICATES = 6
# Workers that lose their state this often in one solve will go on losing it.
_MAX_RESTARTS = 10
# Multiply-adds in a product, from which finished outputs are worth a new start without them.
MIN_SHRINKING_WORK = 5_000_000


def solve_newton(
    problem: Problem, start: np.ndarray, duals: Array | None, stopping: Stopping, dtype: Any
) -> Solution:
    if stopping.max_iter is None:
        stopping = stopping._replace(max_iter=_DEFAULT_MAX_ITER)
    weights, restarts = problem.backend.from_host(start.astype(dtype)), 0
    while True:
        try:
            whole, paused = _iterate(
                problem, weights, duals, stopping, bool(restarts or start.any())
            )
            break
        except StateLost:
            if (restarts := restarts + 1) == _MAX_RESTARTS:
                raise
    if not paused:
        return whole
    left = np.flatnonzero(whole.gaps > stopping.tol)
    return solve_outputs(
        functools.partial(solve_newton, dtype=dtype), problem, left, whole, stopping
    )


def _iterate(
    problem: Problem, weights: Array, duals: Array | None, stopping: Stopping, warm: bool
) -> tuple[Solution, bool]:
    """Update `weights` in place. Also returns whether it paused, for finished outputs to leave."""
    backend, loss, dtype, tol = problem.backend, problem.loss, weights.dtype, stopping.tol
    rows = open_loss_term(problem, weights)
    penalty = (
        PenaltyTerm(problem) if problem.penalty.smooth else SmoothedPenaltyTerm(problem, weights)
    )
    preconditioner = Preconditioner(problem, rows, penalty, dtype)
    system = ConjugateGradient(problem, rows, penalty, preconditioner, weights)
    line_search, smooth = LineSearch(problem, rows, penalty), problem.smooth
    watch = _StallWatch(problem.count, dtype, smooth)
    gradient, sums = backend.xp.empty_like(weights), backend.from_host(np.zeros((5, problem.count)))
    # A little under `tol`, so that rounding seldom fails the first certificate.
    sigma, tolerances = np.ones(problem.count), np.full(problem.count, 0.9 * tol)
    iterations = failed_certificates = 0
    just_updated = False

    def placed(by_problem: np.ndarray) -> Array:
        return backend.from_host(by_problem[None], dtype)

    if warm:
        rows.run(LossTerm.restart, weights)
    if warm and not loss.smooth:
        sigma *= _WARM_SIGMA
        rows.run(LossTerm.start_multipliers, duals, placed(sigma))
    while True:
        rows.run(LossTerm.gradient, out=[gradient, sums[2:]])
        penalty.add_gradient(weights, gradient, sums)
        penalties, gradient_gap, losses, _, smoothing_gap = backend.to_host(sums)
        objectives = np.maximum(penalties + losses, 1e-300)
        gaps = (gradient_gap + smoothing_gap) / objectives
        running = ~(gaps <= tolerances)

        ended = watch.has_stalled(objectives, gaps, running) or stopping.is_spent(iterations)
        ended |= preconditioner.work > stopping.max_work
        pausing = _is_worth_shrinking(problem, running)
        if ended or pausing or not running.any():
            solved = penalty.solution(weights)
            certificate = certify(problem, solved, dual_points(problem, rows))
            short, failed_certificates = certificate.gaps > tol, failed_certificates + 1
            ended |= failed_certificates >= _MAX_FAILED_CERTIFICATES or not short.any()
            if ended or (pausing and not short.all()):
                break
            # The estimate flattered: aim lower, from scores that have not drifted.
            tolerances[short] = 0.5 * (gaps * tol / certificate.gaps)[short]
            rows.run(LossTerm.restart, weights)
            continue

        chosen = running & (gradient_gap <= smoothing_gap)
        just_updated = not smooth and chosen.any() and not just_updated
        if just_updated:
            if (sigma[chosen] < _MAX_SIGMA[dtype]).any():
                watch.note_progress()
            sigma = np.where(chosen, np.minimum(sigma * _SIGMA_GROWTH, _MAX_SIGMA[dtype]), sigma)
            update = (placed(chosen), placed(sigma))
            penalty.update_multipliers(*update)
            if not loss.smooth:
                rows.run(LossTerm.update_multipliers, *update)
            continue

        flags = placed(running)
        if not running.all():
            rows.run(LossTerm.freeze, flags)
        preconditioner.update(sums[3:4], running)
        forcing = _FORCING
        if problem.quadratic:  # one step could finish, and a restart would lose momentum
            forcing = float(np.clip(0.3 * np.sqrt(np.min(tolerances / gaps)), 1e-4, _FORCING))
        max_steps = preconditioner.max_steps(stopping.max_work)
        preconditioner.record(system.solve(gradient, flags, forcing, max_steps))
        line_search.step(weights, system.solution, gradient)
        iterations += 1
        stopping.progress(1, float(min(gaps.max(), 1)))

    status = stopping.status(certificate.gaps, iterations)
    solution = Solution(
        backend.to_host(solved), certificate.objectives, certificate.gaps, iterations, status
    )
    if problem.is_local and not loss.smooth:  # otherwise the weights imply them
        solution = replace(solution, duals=rows.total(LossTerm.duals))
    return solution, not ended


def _is_worth_shrinking(problem: Problem, running: np.ndarray) -> bool:
    # With fewer outputs than a vector holds, a product is hardly cheaper for losing half of them.
    large = problem.count >= 16 and problem.count * problem.summary.entries >= MIN_SHRINKING_WORK
    return large and problem.is_local and 2 * int(running.sum()) <= problem.count


class _StallWatch:
    """Notices when no running problem has set a record, in objective or gap, for a while."""

    def __init__(self, count: int, dtype: np.dtype, smooth: bool) -> None:
        self._objectives, self._gaps = np.full((2, count), np.inf)
        self._resolution = 8 * float(np.finfo(dtype).eps)
        # The objective may rise for some steps after the multipliers move.
        self._patience, self._idle = 8 if smooth else 20, 0

    def note_progress(self) -> None:
        self._idle = 0

    def has_stalled(self, objectives: np.ndarray, gaps: np.ndarray, running: np.ndarray) -> bool:
        lower = objectives < self._objectives * (1 - self._resolution)
        tighter = gaps < 0.8 * self._gaps
        self._objectives[lower], self._gaps[tighter] = objectives[lower], gaps[tighter]
        self._idle = 0 if ((lower | tighter) & running).any() else self._idle + 1
        return self._idle > self._patience or not np.isfinite(gaps).all()
