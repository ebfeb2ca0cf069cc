"""Newton's method with exact steps, for few rows or few features. It works in float64, on the CPU.

Problem: any `Problem` whose smaller side can be factorised.
Update: a step solves Newton's system by Cholesky's method, so neither the features' scales nor C
slow it. The kinks of the hinges and of the L1 norm each get a barrier, which makes it a primal-dual
interior point method: a first solve predicts how far the barriers can fall, and a second corrects
for that. Backtracking keeps a smooth loss near its quadratic model. While an L1 fit has few weights
in use, `active_set.py` does without the barrier.
Stops: when the certificate agrees with the gap of its own duals.
Source: Mehrotra (SIAM Journal on Optimization, 1992); Ferris and Munson (the same, 2002).
"""

from dataclasses import replace

import numpy as np

from gpulin._arrays import Array
from gpulin._solvers.certificate import DualPoint
from gpulin._solvers.direct.active_set import ActiveSetIterate
from gpulin._solvers.direct.iterate import Iterate
from gpulin._solvers.direct.plan import BARRIER_STEPS
from gpulin._solvers.problem import Problem, Solution, Status, Stopping
from gpulin._solvers.retry import Aim, Candidate, as_it_is, until_certified

# Most hard problems take about thirty steps, and the worst under a hundred.
_MAX_STEPS = 200
# Without a barrier an L1 fit takes about ten, or twice that on rows that it separates.
_MAX_STEPS_ON_ACTIVE_SET = 30
# Whatever `tol` is, an L1 fit heads for this gap, so that it selects the right features.
_SELECTING = 1e-4
# Under L1, a few more steps head for this gap, at which a zero is plain.
_MAX_POLISHING_STEPS, _POLISHED = 4, 1e-8
# Where Newton's method takes more steps than this on the squared hinge, a barrier ends sooner.
# So it does once a step is blocked, but for the first few, which mend a warm start.
_MAX_STEPS_WITHOUT_BARRIER, _MIN_STEPS_WITHOUT_BARRIER = 12, 3


def solve_direct(
    problem: Problem, start: np.ndarray, duals: Array | None, stopping: Stopping
) -> Solution:
    if duals is not None and not problem.smooth:  # a barrier has no use for a warm start
        given = as_it_is(problem, stopping, start, duals)
        if given.status is Status.CONVERGED:
            return given
    state = Iterate(problem, start)
    if problem.penalty.smooth:
        return _descend(problem, state, stopping, _MAX_STEPS)
    # Only near its end does the barrier show which weights are zero.
    rough = _descend(
        problem, state, stopping._replace(tol=min(stopping.tol, _SELECTING)), _MAX_STEPS
    )
    if rough.status is Status.CONVERGED and rough.iterations and stopping.tol > _POLISHED:
        later = stopping.after(rough.iterations)._replace(tol=_POLISHED)
        fine = _descend(problem, state, later, _MAX_POLISHING_STEPS)
        iterations = rough.iterations + fine.iterations
        rough = replace(fine if fine.gap <= stopping.tol else rough, iterations=iterations)
    return replace(rough, status=stopping.status(rough.gaps, rough.iterations))


def solve_active_set(
    problem: Problem, start: np.ndarray, _duals: Array | None, stopping: Stopping
) -> Solution:
    """For an L1 penalty, while few weights are in use. It stalls if they grow too many."""
    own = stopping._replace(tol=min(stopping.tol, _SELECTING))
    found = _descend(problem, ActiveSetIterate(problem, start), own, _MAX_STEPS_ON_ACTIVE_SET)
    if found.status is Status.STALLED:
        return found
    return replace(found, status=stopping.status(found.gaps, found.iterations))


def _descend(problem: Problem, state: Iterate, stopping: Stopping, max_steps: int) -> Solution:
    iterations = 0

    def descend(aim: Aim) -> Candidate:
        nonlocal iterations
        tolerances = aim.gaps[:, None]
        while True:
            gaps = state.estimate_gaps()
            running = ~(gaps <= tolerances)
            ended = iterations >= max_steps or stopping.is_spent(iterations)
            ended |= state.has_given_up or not np.isfinite(gaps).all()
            if ended or not running.any():
                # Polishing only picks the zeros, so it need not outdo the weights' rounding.
                ended |= max_steps == _MAX_POLISHING_STEPS
                weights, duals = state.solution(aim.dtype)
                points = problem.rows.map(DualPoint, problem.loss, duals)
                return Candidate(weights, points, gaps[:, 0], iterations, ended, duals)
            is_due = iterations == _MAX_STEPS_WITHOUT_BARRIER
            is_due |= state.is_blocked and iterations >= _MIN_STEPS_WITHOUT_BARRIER
            if is_due and problem.smooth and not stopping.is_spent(BARRIER_STEPS):
                state.add_row_barrier()
                state.estimate_gaps()
            state.step(running, tolerances)
            iterations += 1
            stopping.progress(1, float(min(gaps.max(), 1)))

    return until_certified(problem, stopping, descend)
