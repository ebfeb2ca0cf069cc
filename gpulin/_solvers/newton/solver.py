"""Truncated Newton's method, which needs only products with `X`, and so runs anywhere.

Problem: any `Problem`.
Update: `w += length * s`, where conjugate gradients roughly solve `H @ s = -gradient` and a line
search finds the length. The hinge and the L1 norm become runs of smooth problems, by the augmented
Lagrangian method, whose multipliers move whenever the smoothing makes most of the gap.
Stops: when the certificate agrees with the estimated gap, `|gradient|**2 / 2` plus that part.
Source: Lin, Weng and Keerthi (JMLR 2008), with a line search in place of their trust region.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from gpulin._arrays import Array
from gpulin._losses import ResidualLoss
from gpulin._solvers.newton.blocks import dual_points, open_loss_term
from gpulin._solvers.newton.conjugate_gradient import ConjugateGradient
from gpulin._solvers.newton.line_search import LineSearch
from gpulin._solvers.newton.loss_term import LossTerm
from gpulin._solvers.newton.penalty_term import PenaltyTerm, SmoothedPenaltyTerm
from gpulin._solvers.newton.preconditioner import Preconditioner
from gpulin._solvers.problem import Problem, Solution, Stopping
from gpulin._solvers.retry import Aim, Candidate, until_certified
from gpulin._solvers.rows import StateLost

# Far above the few hundred that a hard problem takes, so it only ends a hopeless one.
_DEFAULT_MAX_ITER = 1000
# A step's system is solved to this share of its residual. More is wasted, as the Hessian changes.
_FORCING, _DAMPED_FORCING = 0.2, 0.3
# Doubling keeps each smooth problem near enough to the last for a few steps to solve it.
_SIGMA_GROWTH = 2.0
# Beyond these, `sigma` magnifies the rounding of the scores more than it helps.
_MAX_SIGMA = {np.dtype(np.float32): 1e2, np.dtype(np.float64): 1e5}
# A warm start is near the optimum, and a gentler smoothing would lead it away again.
_WARM_SIGMA = 30.0
# With about this many rows for each feature, or fewer, classes tend to be separable.
_SEPARABLE_ROWS = 8
# With over this many for each weight they seldom are, and a wider smoothing only costs steps.
_TALL_ROWS = 32
# Twenty doublings undo this. A harder margin is left to caps on its costs.
_MAX_WIDENING = 1e6
# Workers that lose their state this often in one solve will go on losing it.
_MAX_RESTARTS = 10


def solve_newton(
    problem: Problem, start: np.ndarray, duals: Array | None, stopping: Stopping, dtype: Any = None
) -> Solution:
    """In the float type of `X`, unless another is given."""
    if stopping.max_iter is None:
        stopping = stopping._replace(max_iter=_DEFAULT_MAX_ITER)
    if problem.loss.coupled and problem.penalty.smooth:  # it lowers the penalty, and no step would
        start = start - start.mean(axis=1, keepdims=True)
    dtype = problem.summary.dtype if dtype is None else dtype
    weights, restarts = problem.backend.from_host(start.astype(dtype)), 0
    while True:
        try:
            is_warm = bool(restarts or start.any())
            return _Descent(problem, weights, duals, stopping, is_warm).solve()
        except StateLost:
            restarts += 1
            if restarts == _MAX_RESTARTS:
                raise


class _Descent:
    """It updates `weights` in place."""

    def __init__(
        self, problem: Problem, weights: Array, duals: Array | None, stopping: Stopping, warm: bool
    ) -> None:
        self._problem, self._weights, self._stopping = problem, weights, stopping
        self._rows = rows = open_loss_term(problem, weights)
        self._penalty = penalty = (
            PenaltyTerm(problem)
            if problem.penalty.smooth
            else SmoothedPenaltyTerm(problem, weights)
        )
        self._preconditioner = Preconditioner(problem, rows, penalty, weights.dtype, warm)
        self._system = ConjugateGradient(problem, rows, penalty, self._preconditioner, weights)
        self._line_search = LineSearch(problem, rows, penalty)
        self._watch = _StallWatch(problem.count, weights.dtype, problem.smooth)
        self._gradient = problem.backend.xp.empty_like(weights)
        self._sums = problem.backend.from_host(np.zeros((5, problem.count)))
        self._sigma, self._iterations = np.ones(problem.count), 0
        rows.run(LossTerm.allow_rounding, True)
        if warm:
            rows.run(LossTerm.restart, weights)
        if not problem.loss.smooth:
            self._sigma *= _WARM_SIGMA if warm else _cold_sigma(problem)
            rows.run(LossTerm.start_smoothing, warm, duals, self._placed(self._sigma))

    def solve(self) -> Solution:
        problem, stopping = self._problem, self._stopping
        if stopping.certified or not problem.smooth:
            solution = until_certified(problem, stopping, self._candidate)
        else:
            objectives, gaps, _ = self._descend(np.full(problem.count, stopping.tol))
            weights, steps = problem.backend.to_host(self._weights), self._iterations
            gaps = np.where(np.isfinite(gaps), gaps, np.inf)
            solution = Solution(weights, objectives, gaps, steps, stopping.status(gaps, steps))
        if problem.is_local and not problem.loss.smooth:  # otherwise the weights imply them
            solution = replace(solution, duals=self._rows.total(LossTerm.duals))
        return solution

    def _candidate(self, aim: Aim) -> Candidate:
        if aim.failed:  # the cached scores may have drifted
            self._rows.run(LossTerm.restart, self._weights)
        _, gaps, is_last = self._descend(aim.gaps)
        weights = self._penalty.solution(self._weights)
        points = dual_points(self._problem, self._rows)
        is_last |= aim.dtype.itemsize > self._weights.itemsize  # the next try is in float64
        return Candidate(weights, points, gaps, self._iterations, is_last)

    def _placed(self, by_problem: np.ndarray) -> Array:
        return self._problem.backend.from_host(by_problem[None], self._weights.dtype)

    def _descend(self, aims: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
        """The objectives and estimated gaps at which it stopped, and whether it cannot go on."""
        problem, stopping, sums, just_updated = self._problem, self._stopping, self._sums, False
        while True:
            self._rows.run(LossTerm.gradient, out=[self._gradient, sums[2:]])
            self._penalty.add_gradient(self._weights, self._gradient, sums)
            penalties, gradient_gap, losses, _, smoothing_gap = problem.backend.to_host(sums)
            objectives = np.maximum(penalties + losses, 1e-300)
            gaps = (gradient_gap + smoothing_gap) / objectives
            running = ~(gaps <= aims)

            ended = self._watch.has_stalled(objectives, gaps, running)
            ended |= stopping.is_spent(self._iterations)
            ended |= self._preconditioner.work > stopping.max_work
            if ended or not running.any():
                return objectives, gaps, ended

            chosen = running & (gradient_gap <= smoothing_gap)
            just_updated = not problem.smooth and chosen.any() and not just_updated
            if just_updated:
                self._update_multipliers(chosen)
                continue
            forcing = _DAMPED_FORCING if self._preconditioner.axes else _FORCING
            if problem.quadratic:  # one step could finish, and a restart would lose momentum
                forcing = float(np.clip(0.3 * np.sqrt(np.min(aims / gaps)), 1e-4, _FORCING))
            self._step(running, forcing)
            stopping.progress(1, float(min(gaps.max(), 1)))

    def _update_multipliers(self, chosen: np.ndarray) -> None:
        sigma, most = self._sigma, _MAX_SIGMA[self._weights.dtype]
        if (sigma[chosen] < most).any():
            self._watch.note_progress()
        self._sigma = np.where(chosen, np.minimum(sigma * _SIGMA_GROWTH, most), sigma)
        update = (self._placed(chosen), self._placed(self._sigma))
        self._penalty.update_multipliers(*update)
        if not self._problem.loss.smooth:
            self._rows.run(LossTerm.update_multipliers, *update)

    def _step(self, running: np.ndarray, forcing: float) -> None:
        preconditioner, gradient = self._preconditioner, self._gradient
        flags = self._placed(running)
        if not running.all():
            self._rows.run(LossTerm.freeze, flags)
        preconditioner.update(self._sums[3:4], running)
        max_steps = preconditioner.max_steps(self._stopping.max_work)
        steps = self._system.solve(gradient, flags, forcing, max_steps)
        lengths = self._line_search.step(self._weights, self._system.solution, gradient)
        preconditioner.record(steps)
        if preconditioner.axes:
            preconditioner.axes.learn(lengths)
        if steps >= max_steps > 0 or self._watch.idle_steps > 1:  # rounding may be the cause
            self._rows.run(LossTerm.allow_rounding, False)
        self._iterations += 1


def _cold_sigma(problem: Problem) -> float:
    """The duals of separable classes stay far below C, so their smoothing must be wider."""
    summary = problem.summary
    is_tall = summary.rows > _TALL_ROWS * summary.features * summary.outputs
    if is_tall or isinstance(problem.loss, ResidualLoss):
        return 1.0
    widening = _SEPARABLE_ROWS * summary.features / summary.rows * problem.difficulty
    return 1 / min(max(widening, 1), _MAX_WIDENING)


class _StallWatch:
    """Notices when no running problem has set a record, in objective or gap, for a while."""

    def __init__(self, count: int, dtype: np.dtype, smooth: bool) -> None:
        self._objectives, self._gaps = np.full((2, count), np.inf)
        self._resolution = 8 * float(np.finfo(dtype).eps)
        # The objective may rise for some steps after the multipliers move.
        self._patience, self.idle_steps = 8 if smooth else 50, 0

    def note_progress(self) -> None:
        self.idle_steps = 0

    def has_stalled(self, objectives: np.ndarray, gaps: np.ndarray, running: np.ndarray) -> bool:
        lower = objectives < self._objectives * (1 - self._resolution)
        tighter = gaps < 0.8 * self._gaps
        self._objectives[lower], self._gaps[tighter] = objectives[lower], gaps[tighter]
        self.idle_steps = 0 if ((lower | tighter) & running).any() else self.idle_steps + 1
        return self.idle_steps > self._patience or not np.isfinite(gaps).all()
