"""A problem's walk down the table of `routes.py`."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

import numpy as np

from gpulin._arrays import Array
from gpulin._solvers import routes
from gpulin._solvers.certificate import feasible_copy
from gpulin._solvers.problem import Problem, Solution, Status, Stopping, solve_outputs
from gpulin._solvers.retry import as_it_is
from gpulin._solvers.rows import LocalRows
from gpulin._solvers.shard import Shard

# On a smooth loss a Newton step does far more than a pass over the rows, so under `max_iter` passes
# leave this share, up to this many. Below this limit it is plain that a rough model is wanted.
_SHARE_FOR_STEPS, _ENOUGH_STEPS, _MIN_SHARED_LIMIT = 0.65, 100, 20
# The difficulty under the first cap on the costs, and its growth from one cap to the next.
_FIRST_CAP, _CAP_GROWTH = 100.0, 30.0
# A direct solve seldom needs caps, and one of this much work is soon tried.
_CHEAP = 3e9
_BY_PASSES = ("working_set", "batch_dual", "dual_cd")
_ON_HOST = ("direct", "active_set")

_may_leave_gpu = ContextVar("may_leave_gpu", default=True)


def has_rare_labels(problem: Problem) -> bool:
    """Whether it starts with working sets, which take one thread and a panel of outputs."""
    return routes.rare_labels(routes.Fit(problem))


@contextmanager
def without_host_fallback() -> Iterator[None]:
    """For a check of a GPU, whose faults the CPU would otherwise make up for."""
    token = _may_leave_gpu.set(False)
    try:
        yield
    finally:
        _may_leave_gpu.reset(token)


def solve(problem: Problem, start: np.ndarray, duals: Array | None, stopping: Stopping) -> Solution:
    """Solve until every gap is certified within `tol`. `max_iter` covers all solvers together."""
    if duals is not None:  # the loss may have changed since
        duals = feasible_copy(problem.shard, problem.loss, duals)
    if problem.penalty.positive:
        start = np.vstack([np.maximum(start[:-1], 0), start[-1:]])
    if not problem.free_intercept:
        return _solve_warm_or_cold(problem, start, duals, stopping)

    # An output whose rows all have one target needs only an intercept.
    found = np.array(problem.rows.total(Shard.constant_targets))
    lowest, highest = np.fmin.reduce(found), np.fmax.reduce(found)
    varies = (lowest < highest) | np.isinf(highest)
    if varies.all():
        return _solve_warm_or_cold(problem, start, duals, stopping)
    weights = start * varies
    weights[-1, ~varies] = problem.loss.constant_score(
        np.nan_to_num(lowest[~varies]), problem.summary.rows
    )
    objectives, gaps = np.zeros((2, problem.count))
    whole = Solution(weights, objectives, gaps, 0, Status.CONVERGED, duals)
    if not varies.any():
        return whole
    return solve_outputs(_solve_warm_or_cold, problem, np.flatnonzero(varies), whole, stopping)


def _solve_warm_or_cold(
    problem: Problem, start: np.ndarray, duals: Array | None, stopping: Stopping
) -> Solution:
    """A warm start may be worse than none, and a hard margin may need caps on its costs."""
    fit = routes.Fit(problem, stopping.max_iter)
    is_hard = not problem.loss.smooth and problem.has_hard_margin and problem.is_local
    if is_hard and not start.any() and fit.direct_cost > _CHEAP:
        return _walk_under_caps(problem, start, stopping)
    first = _walk(routes.ROUTES, problem, start, duals, stopping)
    is_final = stopping.max_iter is not None or not (start.any() or is_hard)
    if first.status is Status.CONVERGED or is_final or routes.unpenalised(fit):
        return first
    if is_hard:
        cold = _walk_under_caps(problem, np.zeros_like(start), stopping)
    else:
        cold = _walk(routes.ROUTES, problem, np.zeros_like(start), None, stopping)
    better = min(cold, first, key=lambda attempt: attempt.gap)
    return replace(better, iterations=first.iterations + cold.iterations)


def _walk_under_caps(problem: Problem, start: np.ndarray, stopping: Stopping) -> Solution:
    """Solvers stall on a kink under huge costs, so those are capped, ever higher.

    Once no row's dual needs more than the cap, a higher one has the same optimum.
    """
    costs, mean = problem.shard.device_costs, float(problem.typical_curvature.mean())
    cap, duals, spent = _FIRST_CAP * mean / problem.difficulty, None, 0
    while cap < mean:
        shard = replace(problem.shard, costs=problem.shard.costs.clip(None, cap))
        shares, own = cap / costs.clip(cap, None), stopping._replace(tol=stopping.tol / 3)
        duals = None if duals is None else duals / shares
        stage = _walk(
            routes.ROUTES, replace(problem, rows=LocalRows(shard)), start, duals, own.after(spent)
        )
        assert stage.duals is not None
        start, duals, spent = stage.weights, stage.duals * shares, spent + stage.iterations
        found = as_it_is(problem, stopping, start, duals, spent)
        # A stage that proves nothing has met rounding, which a higher cap would only make worse.
        if found.status is not Status.STALLED or stage.gap >= 1:
            return replace(found, solver=stage.solver, on_host=stage.on_host)
        cap *= _CAP_GROWTH
    found = _walk(routes.ROUTES, problem, start, duals, stopping.after(spent))
    return replace(found, iterations=spent + found.iterations)


def _walk(
    table: list[routes.Route],
    problem: Problem,
    start: np.ndarray,
    duals: Array | None,
    stopping: Stopping,
    best: Solution | None = None,
) -> Solution:
    """Each solver goes on from the best weights so far, with the outputs not yet certified."""
    fit = routes.Fit(problem, stopping.max_iter, _may_leave_gpu.get())
    spent, status = 0, Status.STALLED
    for index, (takes, name, budget, is_last) in enumerate(table):
        if not takes(fit):
            continue
        own = stopping.after(spent)._replace(max_work=budget(fit))
        left = own.max_iter or 0
        if name in _BY_PASSES and problem.smooth and left >= _MIN_SHARED_LIMIT:
            own = own.after(int(min(_SHARE_FOR_STEPS * left, _ENOUGH_STEPS)))
        found = routes.SOLVERS[name](problem, start, duals, own)
        spent += found.iterations
        if best is None or found.gap <= best.gap or found.status is Status.CONVERGED:
            best = replace(found, solver=name.removesuffix("64"), on_host=name in _ON_HOST)
        if found.status is Status.CONVERGED or stopping.is_spent(spent) or is_last:
            status = stopping.status(best.gaps, spent)
            break
        if np.isfinite(best.gap):
            start, duals, short = best.weights, best.duals, np.flatnonzero(best.gaps > stopping.tol)
            if 0 < len(short) < problem.count:
                rest = functools.partial(_walk, table[index + 1 :], best=best.of_outputs(short))
                whole = replace(best, iterations=spent)
                return solve_outputs(rest, problem, short, whole, stopping)
    assert best is not None
    return replace(best, iterations=spent, status=status)
