"""The table that chooses the solver.

Every route that takes a problem gets a turn, from the top, until the problem is certified. The
docstrings of the conditions and the budgets are the cells of the table in docs/solvers.md.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from gpulin._arrays import Array, is_mapped
from gpulin._losses import MarginLoss
from gpulin._solvers import cost_model
from gpulin._solvers.batch_dual.solver import solve_batch_dual
from gpulin._solvers.direct.active_set import typical_step_work
from gpulin._solvers.direct.plan import BARRIER_STEPS, Plan, is_copied, plan_direct
from gpulin._solvers.direct.solver import solve_active_set, solve_direct
from gpulin._solvers.dual_cd.metric import has_frequent_features
from gpulin._solvers.dual_cd.solver import solve_dual_cd
from gpulin._solvers.newton.preconditioner import plan_gram, step_work
from gpulin._solvers.newton.solver import solve_newton
from gpulin._solvers.objective import is_hinge
from gpulin._solvers.problem import Problem, Solution, Stopping
from gpulin._solvers.proximal.solver import solve_proximal
from gpulin._solvers.working_set.solver import solve_working_sets

Solver: TypeAlias = Callable[[Problem, np.ndarray, Array | None, Stopping], Solution]
"""Called with the weights to start from and, if there are any, the duals."""


@dataclass
class Fit:
    """A problem, and the facts that several routes ask about."""

    problem: Problem
    max_iter: int | None = None
    may_leave_gpu: bool = True

    @functools.cached_property
    def plan(self) -> Plan:
        return plan_direct(self.problem)

    @property
    def is_factorisable(self) -> bool:
        """A barrier also needs enough iterations to get near its end."""
        has_time = self.problem.smooth or self.max_iter is None or self.max_iter > BARRIER_STEPS
        return has_time and math.isfinite(self.plan.work)

    @property
    def direct_cost(self) -> float:
        """It is known from the shape of `X`, while the other solvers' depends on the values."""
        return self.plan.steps * self.plan.work if factorisable(self) else math.inf

    @functools.cached_property
    def is_sparse(self) -> bool:
        """CSR, not tiny, and on this process's CPU."""
        return self.problem.is_local and bool(self.problem.shard.matrix.sequential_arrays)

    @functools.cached_property
    def suits_dual(self) -> bool:
        """Few and frequent features slow a dual method, and make Newton's Gram matrix cheap."""
        problem = self.problem
        is_cheap = problem.loss.smooth and plan_gram(problem).steps_per_build <= 12
        return problem.penalty.smooth and not (is_cheap and has_frequent_features(problem))


def small_unpenalised(fit: Fit) -> bool:
    """No penalty, smooth, and factorisable with up to about 10,000 x 200"""
    return unpenalised(fit) and factorisable(fit) and fit.plan.work <= 5e8


def unpenalised(fit: Fit) -> bool:
    """No penalty, smooth"""
    return fit.problem.is_stage and fit.problem.smooth


def rare_labels(fit: Fit) -> bool:
    """L2 `LinearSVC`, sparse, with 32 or more labels, typically on under 1 row in 32"""
    problem = fit.problem
    if problem.positive_share > 1 / 32 or problem.free_intercept or not is_hinge(problem.loss):
        return False
    # Under a stronger penalty, on the weights or the intercept, most rows lie inside the margin.
    summary = problem.summary
    is_loose = problem.difficulty >= 0.05 and summary.total_costs.mean() * summary.bias**2 >= 100
    return is_loose and summary.rows < 2**32 and sparse_l2(fit)


def small_l1_softmax(fit: Fit) -> bool:
    """L1 softmax, sparse and small"""
    return small_l1(fit) and sparse_l1(fit)


def small_l1(fit: Fit) -> bool:
    """L1, small, and dense or softmax"""
    problem = fit.problem
    if problem.penalty.smooth or not problem.loss.smooth or not is_copied(problem):
        return False
    return math.isfinite(fit.plan.work) and (problem.loss.coupled or not fit.is_sparse)


def sparse_l1(fit: Fit) -> bool:
    """L1, sparse"""
    problem = fit.problem
    if problem.penalty.smooth or not fit.is_sparse:
        return False
    # The solver copies the matrix feature by feature, with 32-bit row numbers.
    return problem.summary.rows < 2**32 and not is_mapped(problem.shard.matrix.values.data)


def large_on_a_gpu(fit: Fit) -> bool:
    """L2 classifier but softmax, on a GPU, with millions of sparse entries or more than it holds"""
    problem = fit.problem
    if not (problem.is_local and problem.backend.fuses_formulas):
        return False
    # Dense features are mostly correlated, so only the uploads that it saves could repay it.
    matrix = problem.shard.matrix
    is_large = (matrix.is_sparse or matrix.min_batches > 1) and cost_model.beats_newton(problem)
    return is_large and isinstance(problem.loss, MarginLoss) and fit.suits_dual


def sparse_l2(fit: Fit) -> bool:
    """L2, sparse; but not a smooth loss on a few hundred frequent features"""
    return fit.is_sparse and fit.suits_dual


def easy_dense_svm(fit: Fit) -> bool:
    """L2 `LinearSVC`, dense, large and easy; if smooth, with up to 16 classes"""
    problem, summary = fit.problem, fit.problem.summary
    if not (problem.is_local and is_hinge(problem.loss) and problem.shard.matrix.can_compress):
        return False
    is_large = summary.entries * summary.outputs >= 800_000  # or it isn't worth loading a kernel
    is_easy = problem.difficulty <= summary.features / 32
    is_narrow = problem.count <= 16 or not problem.smooth  # Newton's Hessian of many is sparse
    return is_large and is_easy and is_narrow and fit.suits_dual


def tiny_or_wide(fit: Fit) -> bool:
    """Factorisable, and either tiny, or sparse with fewer rows than features"""
    # Such a step costs no more than Python does in any other solver's.
    return factorisable(fit) and (fit.plan.work <= 2e7 or (fit.is_sparse and fit.plan.by_rows))


def anything(_fit: Fit) -> bool:
    """Anything"""
    return True


def factorisable(fit: Fit) -> bool:
    """Factorisable"""
    return fit.is_factorisable and fit.problem.backend.has_lapack


def factorisable_on_a_gpu(fit: Fit) -> bool:
    """Factorisable but for being on a GPU; `X` moves to the CPU"""
    return fit.is_factorisable and fit.may_leave_gpu and not factorisable(fit)


def until_it_stalls(_fit: Fit) -> float:
    """until it stalls"""
    return math.inf


def a_stage_of_steps(fit: Fit) -> float:
    """600 Hessian products and six Gram matrices"""
    build = plan_gram(fit.problem).steps_per_build
    steps = 600 + (6 * build if math.isfinite(build) else 0)
    return max(steps * step_work(fit.problem), 2e9)


def one_exact_step(fit: Fit) -> float:
    """one `active_set` step"""
    return typical_step_work(fit.problem)


def four_exact_steps(fit: Fit) -> float:
    """four such steps"""
    return 4 * typical_step_work(fit.problem)


def half_a_direct_solve(fit: Fit) -> float:
    """half a direct solve"""
    return fit.direct_cost / 2


SOLVERS: dict[str, Solver] = {
    "working_set": solve_working_sets,
    "proximal": solve_proximal,
    "active_set": solve_active_set,
    "batch_dual": solve_batch_dual,
    "dual_cd": solve_dual_cd,
    "direct": solve_direct,
    "newton": solve_newton,
    "newton64": functools.partial(solve_newton, dtype=np.float64),
}


class Route(NamedTuple):
    takes: Callable[[Fit], bool]
    solver: str
    budget: Callable[[Fit], float] = until_it_stalls
    """In the units of `Stopping.max_work`. Work is counted, never timed, so the choice repeats."""
    is_last: bool = False
    """Whether its result stands, even without a certificate."""


ROUTES = [
    Route(small_unpenalised, "direct", is_last=True),
    Route(unpenalised, "newton64", a_stage_of_steps, is_last=True),
    Route(rare_labels, "working_set"),
    # Coordinate steps find the weights cheaply, but are slow to settle a row's classes.
    Route(small_l1_softmax, "proximal", one_exact_step),
    Route(small_l1, "active_set"),
    Route(small_l1_softmax, "proximal", four_exact_steps),
    Route(small_l1_softmax, "active_set"),
    Route(sparse_l1, "proximal", half_a_direct_solve),
    Route(large_on_a_gpu, "batch_dual"),
    Route(sparse_l2, "dual_cd", half_a_direct_solve),
    Route(easy_dense_svm, "dual_cd", half_a_direct_solve),
    Route(tiny_or_wide, "direct"),
    Route(anything, "newton", half_a_direct_solve),
    Route(factorisable, "direct"),
    Route(anything, "newton64"),  # also after float64, since a fresh smoothing may end a stall
    Route(factorisable_on_a_gpu, "direct"),
]
