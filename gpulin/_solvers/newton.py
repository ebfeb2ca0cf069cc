"""Truncated Newton's method, which needs only products with `X`.

It solves `Problem` until the certified gap of every column is within `tol`. With the loss's own
slopes as the dual point, the gap is `|gradient|**2 / 2`, which says when to certify.

The true hinge is solved as a run of smooth problems, by the augmented Lagrangian method. Its gap
has a second part, from the rows; once that part dominates, the multipliers move. So is an L1
penalty, whose second part comes from the weights.
"""

import numpy as np

from gpulin._arrays import Array
from gpulin._solvers.conjugate_gradient import ConjugateGradient
from gpulin._solvers.line_search import LineSearch
from gpulin._solvers.penalty import Penalty, SparsePenalty
from gpulin._solvers.preconditioner import Preconditioner
from gpulin._solvers.problem import Problem, Progress, Solution, Status
from gpulin._solvers.shard import Shard

_FORCING = 0.2
_SHARPNESS_GROWTH = 2.0
_MAX_SHARPNESS = {np.dtype(np.float32): 1e2, np.dtype(np.float64): 1e5}
_MAX_FAILED_CERTIFICATES = 6
_WARM_SHARPNESS = 30.0
# Multiply-adds in a product, from which finished columns are worth a new start without them.
MIN_THINNED_WORK = 5_000_000


def solve_newton(
    problem: Problem,
    start: np.ndarray,
    start_slopes: Array | None,
    dtype: np.dtype,
    tol: float,
    max_iter: int,
    progress: Progress,
) -> Solution:
    backend = problem.backend
    weights = backend.from_host(start.astype(dtype))
    gradient = backend.xp.empty_like(weights)
    sums = backend.from_host(np.zeros((5, problem.count)))
    shard = problem.open_shard(problem, weights) if problem.open_shard else Shard(problem, dtype)
    penalty = SparsePenalty(problem, weights) if problem.l1 else Penalty(problem)
    smoothed = shard if not problem.loss.smooth else None if penalty.smooth else penalty
    preconditioner, line_search = Preconditioner(shard, penalty), LineSearch(shard, penalty)
    system = ConjugateGradient(shard, penalty, preconditioner, weights)
    watch = _StallWatch(problem, dtype)
    sharpness, targets = np.ones(problem.count), np.full(problem.count, 0.9 * tol)
    iterations = failed_certificates = 0
    just_anchored = False

    if start.any():
        shard.restart(weights)
    if not problem.loss.smooth and start.any():
        sharpness *= _WARM_SHARPNESS
        shard.guess_slopes(start_slopes)
        shard.move_anchor(*(backend.from_host(x[None], dtype) for x in (sharpness > 0, sharpness)))
    while True:
        shard.expand(gradient, sums[2:])
        penalty.expand(weights, gradient, sums)
        penalties, gradient_gap, losses, _, row_gap = backend.to_host(sums)
        objectives = np.maximum(penalties + losses, 1e-300)
        gaps = (gradient_gap + row_gap) / objectives
        running = ~(gaps <= targets)

        stalled = watch.has_stalled(objectives, gaps, running)
        thinned = _is_worth_thinning(problem, running)
        if stalled or thinned or iterations >= max_iter or not running.any():
            solved = penalty.solution(weights)
            certificate = shard.certify(solved)
            short = certificate.gaps > tol
            failed_certificates += 1
            stalled |= failed_certificates >= _MAX_FAILED_CERTIFICATES
            thinned &= not (stalled or iterations >= max_iter or short.all())
            if stalled or thinned or iterations >= max_iter or not short.any():
                break
            # The estimate flattered: aim lower, from scores that have not drifted.
            targets[short] = 0.5 * (gaps * tol / certificate.gaps)[short]
            shard.restart(weights)
            continue

        moving = running & (gradient_gap <= row_gap)
        if smoothed and moving.any() and not just_anchored:
            grown = np.minimum(sharpness * _SHARPNESS_GROWTH, _MAX_SHARPNESS[dtype])
            sharpness = np.where(moving, grown, sharpness)
            smoothed.move_anchor(*(backend.from_host(x[None], dtype) for x in (moving, sharpness)))
            just_anchored = True
            continue
        just_anchored = False

        flags = backend.from_host(running[None], dtype)
        if not running.all():
            shard.freeze(flags)
        preconditioner.update(sums[3:4], running)
        forcing = _FORCING
        if problem.loss.quadratic:  # one step could finish, and a restart would lose momentum
            forcing = float(np.clip(0.3 * np.sqrt(np.min(targets / gaps)), 1e-4, _FORCING))
        steps = system.solve(gradient, flags, forcing, preconditioner.max_steps)
        preconditioner.record(steps)
        line_search.step(weights, system.solution, gradient)
        iterations += 1
        progress(1, float(min(gaps.max(), 1)))

    status = Status.THINNED if thinned else Status.STALLED if stalled else Status.OUT_OF_ITERATIONS
    return Solution(
        backend.to_host(solved),
        float(certificate.objectives.sum()),
        float(certificate.gaps.max()),
        iterations,
        status if short.any() else Status.CONVERGED,
        shard.slopes,
        (certificate.objectives, certificate.gaps),
    )


def _is_worth_thinning(problem: Problem, running: np.ndarray) -> bool:
    large = problem.count >= 16 and problem.count * problem.matrix.entries >= MIN_THINNED_WORK
    return large and not problem.open_shard and 2 * int(running.sum()) <= problem.count


class _StallWatch:
    """Notices when no running problem has set a record, in objective or gap, for a while."""

    def __init__(self, problem: Problem, dtype: np.dtype) -> None:
        self._objectives = np.full(problem.count, np.inf)
        self._gaps = np.full(problem.count, np.inf)
        self._resolution = 8 * float(np.finfo(dtype).eps)
        self._patience = 8 if problem.loss.smooth and not problem.l1 else 20
        self._idle = 0

    def has_stalled(self, objectives: np.ndarray, gaps: np.ndarray, running: np.ndarray) -> bool:
        lower = objectives < self._objectives * (1 - self._resolution)
        tighter = gaps < 0.8 * self._gaps
        self._objectives[lower], self._gaps[tighter] = objectives[lower], gaps[tighter]
        self._idle = 0 if ((lower | tighter) & running).any() else self._idle + 1
        return self._idle > self._patience or not np.isfinite(gaps).all()
