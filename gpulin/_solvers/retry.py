"""The one loop around the certificate: descend, certify and, if that fails, aim lower."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpulin._arrays import Array, to_numpy
from gpulin._solvers.certificate import Certificate, DualPoint, certify
from gpulin._solvers.problem import Problem, Solution, Stopping
from gpulin._solvers.rows import Rows

# A hair under `tol`, for rounding. More would cost passes and spare few failures: the estimate is
# either close, or misses whole rows that shrinking has dropped.
_FIRST_AIM = 0.99
# The first failures come of a rough estimate. Later ones point to rounding, so float64 is tried,
# and after the last the problem goes to the next solver.
_FAILURES_IN_FLOAT32, _MAX_FAILURES = 4, 12


class Aim(NamedTuple):
    gaps: np.ndarray
    """For each problem, the estimated gap at which to stop."""
    dtype: np.dtype
    """The float type of the weights, for a solver that has the choice."""
    failed: Certificate | None = None
    """That of the last candidate, if there was one."""


class Candidate(NamedTuple):
    weights: Array
    """On the problem's device. A softmax's intercepts get centred in place."""
    points: Rows[DualPoint]
    estimates: np.ndarray
    """Each problem's gap, by the solver's own account."""
    iterations: int
    """Since the solver started."""
    is_last: bool
    """Whether the solver has stalled, or has spent its budget."""
    duals: Array | None = None
    """See `Solution.duals`."""


def until_certified(
    problem: Problem, stopping: Stopping, descend: Callable[[Aim], Candidate]
) -> Solution:
    """The best of the candidates. Each call of `descend` goes on from where the last one ended."""
    tol, failures, best = stopping.tol, 0, None
    aim = Aim(np.full(problem.count, _FIRST_AIM * tol), problem.summary.dtype)
    while True:
        found = descend(aim)
        if problem.loss.coupled and problem.free_intercept:  # any shift of them all is as good
            found.weights[-1] -= found.weights[-1].mean()
        certificate = certify(problem, found.weights, found.points)
        if problem.has_hard_margin and (short := certificate.gaps > tol).any():
            # Each margin a hair below 1 may cost more than all the rest. This clears them, and
            # gives up at most a third of the tolerance.
            scales = problem.backend.from_host(1 + short * min(tol, 1e-3) / 6, found.weights.dtype)
            cleared = certify(problem, scales * found.weights, found.points)
            if cleared.gaps.max() < certificate.gaps.max():
                found, certificate = found._replace(weights=scales * found.weights), cleared
        (objectives, gaps, _), steps = certificate, found.iterations
        status, short = stopping.status(gaps, steps), gaps > tol
        # A candidate that was offered early, on the chance, is no failure of the estimate.
        flattered = short & (found.estimates <= aim.gaps)
        failures += bool(flattered.any())
        is_over = found.is_last or not short.any() or failures == _MAX_FAILURES
        if best is None or gaps.max() <= best.gap:
            weights, duals = to_numpy(found.weights), found.duals
            if not is_over:  # the solver may write over them
                weights, duals = weights.copy(), None if duals is None else duals.copy()
            best = Solution(weights, objectives, gaps, steps, status, duals)
        if is_over:
            return replace(best, iterations=steps, status=status)
        # Under a hinge, a gap far above the estimate comes of dropped rows, which are soon mended.
        least = 0.02 if problem.loss.dual_curvature is None else 0.5
        lower = found.estimates * np.maximum(0.8 * tol / np.maximum(gaps, tol), least)
        dtype = np.dtype(float) if failures >= _FAILURES_IN_FLOAT32 else aim.dtype
        aim = Aim(np.where(flattered, lower, aim.gaps), dtype, certificate)
        del found  # its duals may be large


def as_it_is(
    problem: Problem, stopping: Stopping, weights: np.ndarray, duals: Array, iterations: int = 0
) -> Solution:
    """The certificate of weights that no solver is at work on."""
    placed = problem.backend.from_host(weights.copy())
    points = problem.rows.map(DualPoint, problem.loss, duals)
    offer = Candidate(placed, points, np.zeros(problem.count), iterations, True, duals)
    return until_certified(problem, stopping, lambda _: offer)
