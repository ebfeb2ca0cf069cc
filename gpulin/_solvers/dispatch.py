"""Which solver takes which problem."""

import functools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from gpulin._arrays import Array, is_mapped
from gpulin._losses import MarginLoss
from gpulin._solvers import cost_model
from gpulin._solvers.batch_dual.solver import solve_batch_dual
from gpulin._solvers.certificate import feasible_copy
from gpulin._solvers.direct.active_set import typical_step_work
from gpulin._solvers.direct.plan import BARRIER_STEPS, is_copied, plan_direct
from gpulin._solvers.direct.solver import solve_active_set, solve_direct
from gpulin._solvers.dual_cd.metric import has_frequent_features
from gpulin._solvers.dual_cd.solver import solve_dual_cd
from gpulin._solvers.newton.preconditioner import plan_gram
from gpulin._solvers.newton.solver import solve_newton
from gpulin._solvers.objective import is_hinge
from gpulin._solvers.problem import (
    COST_OF_AN_ENTRY,
    Problem,
    Solution,
    Status,
    Stopping,
    solve_outputs,
)
from gpulin._solvers.proximal.solver import solve_proximal
from gpulin._solvers.shard import Shard
from gpulin._solvers.working_set.solver import solve_working_sets

Solver: TypeAlias = Callable[[Problem, np.ndarray, Array | None, Stopping], Solution]
"""Called with the weights to start from and, if there are any, the duals."""

# A Gram matrix that costs at most this many Hessian products lets Newton end in a few steps.
_CHEAP_GRAM_STEPS = 12
# A direct step with less work than this costs no more than Python does in any other solver's.
_TRIVIAL_WORK = 2e7
# Newton's method takes several times as many steps over a kink, which outweighs their lower cost
# up to this much work, unless the problem is easier than this.
_MAX_BARRIER_WORK, _MIN_BARRIER_DIFFICULTY = 1.5e8, 0.05
# The share of a direct solve's work that an iterative one may spend first.
_PATIENCE = 0.5
# Before its first step, a direct solve takes as long as this many passes to copy a sparse `X`.
_PASSES_IN_A_SET_UP = 16
# A share of less work than this would all go to the set-up and certificate of a second try.
_MIN_WORK_FOR_TWO_TRIES = 2e8
# Newton's method with a Gram matrix of its own seldom does worse than the direct solve, but for a
# sharp margin.
_PATIENCE_WITH_GRAM = 2.0
# On a dense matrix, passes beat Newton's steps while it has this many features for each unit of
# difficulty. With fewer multiply-adds in a product than this, neither is worth loading a kernel.
_FEATURES_PER_DIFFICULTY, _MIN_DENSE_WORK = 32, 800_000
# The work, in exact steps, that coordinate steps may do before each try of those.
_STEPS_BEFORE_ACTIVE_SET = (1.5, 4)
# On a smooth loss a Newton step does far more than a pass, so under `max_iter` passes leave this
# share, up to this many. Below this limit it is plain that a rough model is wanted.
_SHARE_FOR_STEPS, _ENOUGH_STEPS, _MIN_SHARED_LIMIT = 0.65, 100, 20
# Under a stronger penalty, on the weights or on the intercept, most rows lie inside the margin.
_MIN_RARE_DIFFICULTY, _MIN_INTERCEPT_CURVATURE = 0.05, 100


def _is_compiled_csr(problem: Problem) -> bool:
    """Sparse, not tiny, and on this process's CPU."""
    return problem.is_local and bool(problem.shard.matrix.sequential_arrays)


def _suits_proximal(problem: Problem) -> bool:
    if problem.penalty.smooth or not _is_compiled_csr(problem):
        return False
    # It copies the matrix feature by feature, with 32-bit row numbers.
    return problem.summary.rows < 2**32 and not is_mapped(problem.shard.matrix.values.data)


def _suits_active_set(problem: Problem) -> bool:
    is_lasso = problem.loss.smooth and not problem.penalty.smooth
    return is_lasso and is_copied(problem)


def _suits_dual(problem: Problem) -> bool:
    """Few and frequent features slow a dual method, and make Newton's Gram matrix cheap."""
    cheap = problem.loss.smooth and plan_gram(problem).steps_per_build <= _CHEAP_GRAM_STEPS
    return problem.penalty.smooth and not (cheap and has_frequent_features(problem))


def _suits_batch_dual(problem: Problem) -> bool:
    if not (problem.is_local and isinstance(problem.loss, MarginLoss)):
        return False
    if problem.backend.is_host:
        wins = _is_compiled_csr(problem) and cost_model.beats_coordinate_descent(problem)
    else:
        # Dense features are mostly correlated, so only the uploads that it saves could repay it.
        matrix = problem.shard.matrix
        wins = (matrix.is_sparse or matrix.min_batches > 1) and cost_model.beats_newton(problem)
    return wins and _suits_dual(problem)


def _suits_dual_cd(problem: Problem) -> bool:
    is_readable = _is_compiled_csr(problem) or _is_easy_dense_hinge(problem)
    return is_readable and _suits_dual(problem) and bool(problem.loss.compiled_dual())


def _is_easy_dense_hinge(problem: Problem) -> bool:
    """Dense rows are mostly correlated, so passes win only under a strong penalty."""
    if not (problem.is_local and is_hinge(problem.loss) and problem.penalty.smooth):
        return False
    summary = problem.summary
    is_easy = problem.difficulty * _FEATURES_PER_DIFFICULTY <= summary.features
    is_large = summary.entries * summary.outputs >= _MIN_DENSE_WORK
    return is_easy and is_large and problem.shard.matrix.can_compress


# The first solver that takes a problem starts it. If that stalls, the next goes on from there.
SOLVERS: list[tuple[Callable[[Problem], bool], Solver]] = [
    (_suits_proximal, solve_proximal),
    (_suits_batch_dual, solve_batch_dual),
    (_suits_dual_cd, solve_dual_cd),
    (
        lambda problem: problem.summary.dtype == np.float32,
        functools.partial(solve_newton, dtype=np.float32),
    ),
    (lambda problem: True, functools.partial(solve_newton, dtype=np.float64)),
]


_falls_back = ContextVar("falls_back", default=True)


@contextmanager
def without_host_fallback() -> Iterator[None]:
    """For a check of a GPU, whose faults the CPU would otherwise make up for."""
    token = _falls_back.set(False)
    try:
        yield
    finally:
        _falls_back.reset(token)


def _turns(problem: Problem, stopping: Stopping) -> Iterator[tuple[Solver, float]]:
    """Solvers, each with the most work that it may do.

    A direct solve has a known cost, while that of the others depends on the data. So the first of
    them is tried for a share of that cost, and neither choice can go far wrong.
    """
    plan, iterative = plan_direct(problem), (x for takes, x in SOLVERS if takes(problem))
    is_open = math.isfinite(plan.work) and (problem.smooth or not stopping.is_spent(BARRIER_STEPS))
    if math.isfinite(plan.work) and _suits_active_set(problem):
        yield from _active_set_turns(problem)
    if is_open and problem.backend.is_host:
        if not _starts_directly(problem, plan.work):
            yield from _first_tries(problem, plan.steps * plan.work)
        yield solve_direct, math.inf
    yield from ((solver, math.inf) for solver in iterative)
    if is_open and not problem.backend.is_host and _falls_back.get():  # it brings `X` to the host
        yield solve_direct, math.inf


def _active_set_turns(problem: Problem) -> Iterator[tuple[Solver, float]]:
    if not _is_compiled_csr(problem):
        yield solve_active_set, math.inf
    elif problem.loss.coupled and _suits_proximal(problem):
        # Coordinate steps find the weights cheaply, but are slow to settle a row's classes.
        for steps in _STEPS_BEFORE_ACTIVE_SET:
            yield solve_proximal, steps * typical_step_work(problem)
            yield solve_active_set, math.inf


def _first_tries(problem: Problem, work: float) -> Iterator[tuple[Solver, float]]:
    for solver in (x for takes, x in SOLVERS if takes(problem)):
        if solver in (solve_dual_cd, solve_batch_dual) and not problem.has_sharp_margin:
            a_pass = COST_OF_AN_ENTRY * problem.count * problem.summary.entries
            yield solver, max(_PATIENCE * work / 2, _PASSES_IN_A_SET_UP * a_pass)
            if work < _MIN_WORK_FOR_TWO_TRIES:
                return
            continue  # Newton's method is next, and often the cure
        is_nearly_direct = (
            problem.smooth
            and not problem.has_sharp_margin
            and math.isfinite(plan_gram(problem).steps_per_build)
        )
        yield solver, (_PATIENCE_WITH_GRAM if is_nearly_direct else _PATIENCE) * work
        return


def _starts_directly(problem: Problem, work: float) -> bool:
    if _is_compiled_csr(problem) or _suits_dual_cd(problem):
        return False
    is_hard = not problem.smooth and problem.difficulty >= _MIN_BARRIER_DIFFICULTY
    return work <= (_MAX_BARRIER_WORK if is_hard else _TRIVIAL_WORK)


def solve(problem: Problem, start: np.ndarray, duals: Array | None, stopping: Stopping) -> Solution:
    """Solve until every gap is certified within `tol`. `max_iter` covers all solvers together."""
    if duals is not None:  # the loss may have changed since
        duals = feasible_copy(problem.shard, problem.loss, duals)
    if problem.penalty.positive:
        start = np.vstack([np.maximum(start[:-1], 0), start[-1:]])
    if not problem.free_intercept:
        return _solve_with_retry(problem, start, duals, stopping)

    # An output whose rows all have one target needs only an intercept.
    found = np.array(problem.rows.total(Shard.constant_targets))
    lowest, highest = np.fmin.reduce(found), np.fmax.reduce(found)
    varies = (lowest < highest) | np.isinf(highest)
    if varies.all():
        return _solve_with_retry(problem, start, duals, stopping)
    weights = start * varies
    weights[-1, ~varies] = problem.loss.constant_score(
        np.nan_to_num(lowest[~varies]), problem.summary.rows
    )
    objectives, gaps = np.zeros((2, problem.count))
    whole = Solution(weights, objectives, gaps, 0, Status.CONVERGED, duals)
    if not varies.any():
        return whole
    return solve_outputs(_solve_with_retry, problem, np.flatnonzero(varies), whole, stopping)


def suits_rare(problem: Problem) -> bool:
    """Whether `solve_rare` takes it. Only an intercept puts most negatives outside the margin."""
    if not is_hinge(problem.loss) or problem.free_intercept:
        return False
    if not (_is_compiled_csr(problem) and _suits_dual_cd(problem)):
        return False
    summary = problem.summary
    is_loose = summary.total_costs.mean() * summary.bias**2 >= _MIN_INTERCEPT_CURVATURE
    return is_loose and problem.difficulty >= _MIN_RARE_DIFFICULTY and summary.rows < 2**32


def solve_rare(problem: Problem, row_norms: np.ndarray, stopping: Stopping) -> Solution:
    """As `solve` from zero, for a panel of outputs with few positives. `row_norms` are squared."""
    own = stopping.after(_steps_to_leave(stopping.max_iter))
    whole = replace(solve_working_sets(problem, row_norms, own), solver="working_set")
    if whole.status is Status.CONVERGED or stopping.is_spent(whole.iterations):
        return whole
    whole.weights[:, np.isinf(whole.gaps)] = 0
    return solve_outputs(solve, problem, np.flatnonzero(whole.gaps > stopping.tol), whole, stopping)


def _solve_with_retry(
    problem: Problem, start: np.ndarray, duals: Array | None, stopping: Stopping
) -> Solution:
    """A warm start may be worse than none."""
    warm = _solve_in_turn(problem, start, duals, stopping)
    if warm.status is Status.CONVERGED or stopping.max_iter is not None or not start.any():
        return warm
    cold = _solve_in_turn(problem, np.zeros_like(start), None, stopping)
    better = min(cold, warm, key=lambda attempt: attempt.gap)
    return replace(better, iterations=warm.iterations + cold.iterations)


def _steps_to_leave(limit: int | None) -> int:
    if limit is None or limit < _MIN_SHARED_LIMIT:
        return 0
    return int(min(_SHARE_FOR_STEPS * limit, _ENOUGH_STEPS))


def _solve_in_turn(
    problem: Problem, start: np.ndarray, duals: Array | None, stopping: Stopping
) -> Solution:
    best, spent = None, 0
    for solver, max_work in _turns(problem, stopping):
        own = stopping.after(spent)._replace(max_work=max_work)
        left = own.max_iter
        if solver in (solve_dual_cd, solve_batch_dual) and problem.smooth:
            own = own.after(_steps_to_leave(left))
        attempt = solver(problem, start, duals, own)
        name = getattr(solver, "func", solver).__name__.removeprefix("solve_")
        attempt = replace(attempt, solver=name, on_host=name in ("direct", "active_set"))
        spent += attempt.iterations
        if attempt.status is Status.OUT_OF_ITERATIONS and own.max_iter != left:
            attempt = replace(attempt, status=Status.STALLED)
        best = attempt if best is None or attempt.gap <= best.gap else best
        if attempt.status is not Status.STALLED:
            break
        if np.isfinite(best.gap):
            start, duals = best.weights, best.duals
    assert best is not None
    return replace(best, iterations=spent, status=attempt.status)
