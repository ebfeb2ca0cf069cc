"""Which approximate inverse of the Hessian serves a Newton step.

The first is diagonal, and free. With few features, a Gram matrix of sampled rows makes badly scaled
and correlated features harmless. Few outputs get an inverse each. Many share its principal axes,
and then their Hessian is sampled too. Each is built, and an inverse later rebuilt, when conjugate
gradients have spent as much as building it would, so it at most doubles an easy problem's time.
A cheap one is built at the start.
"""

from typing import Any, NamedTuple

import numpy as np

from gpulin._arrays import Array, Ops
from gpulin._solvers.newton.axes import AXES_ROWS_PER_FEATURE, AxesInverse, products
from gpulin._solvers.newton.inverses import BlockInverses, DiagonalInverse
from gpulin._solvers.newton.loss_term import LossTerm
from gpulin._solvers.newton.penalty_term import PenaltyTerm
from gpulin._solvers.problem import Problem
from gpulin._solvers.rows import Rows

# An inverse costs the cube of this, about a second. It admits 2,048 features and an intercept.
MAX_GRAM_WIDTH = 2049
# Axes are found once for all outputs, which repays twice the width on enough rows.
_MAX_AXES_WIDTH = 4097
# Separate inverses for each output may take this much room, 128 MiB in float64.
_MAX_GRAM_ELEMENTS = 1 << 24
# With fewer, a sample's Gram matrix is nearly singular where the whole is not.
_SAMPLE_ROWS_PER_FEATURE = 4
# By then the Hessian is out of date, and a new Newton step is the better buy.
_MAX_STEPS = 200
# Python's overhead for a step, and a trip to memory, in multiply-adds of a large matrix product.
_CALL_COST, _COST_OF_READING_AN_ENTRY = 4_000_000, 20
# A sample may grow until it costs this many steps, and a build this cheap is made at the start.
_CHEAP_STEPS = 4
# Under the squared error, the Gram matrix of all rows is the Hessian, and saves about this many.
_STEPS_SAVED = 16
# A class's own inverse knows nothing of how softmax couples the classes, so it saves fewer.
_SOFTMAX_STEPS_SAVED = 10
# An eigendecomposition in float64: work for the width's cube, and memory for its square.
_AXES_WORK, _BYTES_IN_A_BUILD = 6, 96
# Axes this cheap are found at the start. A warm start is mostly one of many fits that share them.
_CHEAP_AXES_STEPS, _CHEAP_SHARED_AXES_STEPS = 20, 200
# A system that takes this many steps shows that the axes do not describe the Hessian.
_HARD_STEPS = 100
# Multiply-adds that a GPU does in the time that it takes to report a result.
_WORK_IN_A_SYNC = 2e8


class GramPlan(NamedTuple):
    groups: int
    """How many Gram matrices serve the outputs."""
    sample_size: int
    steps_per_build: float
    """The cost of a build, in steps of conjugate gradients. Infinite if there will be none."""


def step_work(problem: Problem) -> float:
    """Multiply-adds in a step of conjugate gradients, less Python's overhead."""
    return problem.summary.entries * (_COST_OF_READING_AN_ENTRY + 2 * problem.summary.outputs)


def steps_per_sync(problem: Problem) -> int:
    """How many steps to queue before asking whether they were needed."""
    return min(problem.backend.steps_per_sync, 1 + int(_WORK_IN_A_SYNC / (step_work(problem) + 1)))


def _has_room(problem: Problem, width: int) -> bool:
    """For a Gram matrix that is large beside `X`, but serves several outputs."""
    summary, size = problem.summary, _BYTES_IN_A_BUILD * width**2
    if not (problem.penalty.smooth and summary.outputs > 1 and 4 * width**2 <= summary.entries):
        return False
    return size <= (problem.backend.free_bytes(size) or 0)


def plan_gram(problem: Problem) -> GramPlan:
    summary, backend = problem.summary, problem.backend
    outputs = summary.outputs
    width = summary.features + 1
    row_cost = summary.gram_work / summary.rows
    is_small = backend.has_cheap_calls or width**2 <= max(summary.entries // 32, 2**16)
    if width > MAX_GRAM_WIDTH or not (is_small or _has_room(problem, width)):
        return GramPlan(1, 0, np.inf)
    # On a GPU one Gram matrix serves all outputs, so that launches don't grow with them.
    # That would not do under L1, where each output has other weights in use.
    separate = backend.has_cheap_calls or not problem.penalty.smooth
    separate &= outputs * width**2 <= _MAX_GRAM_ELEMENTS
    groups = outputs if separate and not _has_one_hessian(problem) else 1
    step = step_work(problem)
    cheap_rows = int(_CHEAP_STEPS * step / (groups * row_cost + 1))
    sample_size = max(_SAMPLE_ROWS_PER_FEATURE * width, 1024, cheap_rows)
    build = min(sample_size, summary.rows) * row_cost + 2 * width**3
    return GramPlan(groups, sample_size, groups * (build + _CALL_COST) / (step + _CALL_COST))


def _steps_for_axes(problem: Problem, plan: GramPlan) -> float:
    """Their cost, in steps. Infinite where inverses are as cheap, or no less exact."""
    summary, width = problem.summary, problem.summary.features + 1
    # At a kink only the few rows on the margin curve, and the axes of all rows say little of them.
    if not problem.smooth or summary.outputs == 1 or _has_one_hessian(problem):
        return np.inf
    if not (plan.sample_size or (width <= _MAX_AXES_WIDTH and _has_room(problem, width))):
        return np.inf
    share = min(AXES_ROWS_PER_FEATURE * width / summary.rows, 1)
    steps = (share * summary.gram_work + _AXES_WORK * width**3) / (step_work(problem) + _CALL_COST)
    worth = _SOFTMAX_STEPS_SAVED if problem.loss.coupled else _STEPS_SAVED
    return steps if plan.groups == 1 or plan.steps_per_build > max(steps, worth) else np.inf


def _has_one_hessian(problem: Problem) -> bool:
    """The same for every output, at all weights."""
    return problem.quadratic and len(problem.summary.total_costs) == 1


class Preconditioner:
    def __init__(
        self,
        problem: Problem,
        rows: Rows[LossTerm],
        penalty: PenaltyTerm,
        dtype: np.dtype,
        warm: bool = True,
    ) -> None:
        self._problem, self._terms, self._warm = problem, (rows, penalty, dtype), warm
        self._inverse: Any = DiagonalInverse(problem, penalty, dtype)
        self.axes: AxesInverse | None = None
        """The inverse in use, if it is of that kind."""
        summary, self._plan = problem.summary, plan_gram(problem)
        self._steps_since_built: float = _CHEAP_STEPS
        self._steps_spent, self._step_work = 0.0, step_work(problem) + _CALL_COST / 2
        self._steps_for_axes = _steps_for_axes(problem, self._plan)
        is_shared = warm and summary.entries >= summary.rows * summary.features
        if self._steps_for_axes <= (_CHEAP_SHARED_AXES_STEPS if is_shared else _CHEAP_AXES_STEPS):
            self._steps_for_axes = 0
        whole = (summary.gram_work + 2 * summary.features**3) / self._step_work
        is_cheap = problem.backend.has_cheap_calls and whole <= _STEPS_SAVED
        if is_cheap and self._plan.sample_size and _has_one_hessian(problem):
            self._plan = self._plan._replace(sample_size=summary.rows)
            self._steps_since_built = self._plan.steps_per_build

    @property
    def work(self) -> float:
        """All that builds and steps have cost so far."""
        return self._steps_spent * self._step_work

    def max_steps(self, max_work: float) -> int:
        """How long conjugate gradients should run before a better preconditioner is due."""
        affordable = 1 + max(max_work - self.work, 0) / self._step_work
        if not self.axes:
            return int(min(max(2 * self._plan.steps_per_build, 16), _MAX_STEPS, affordable))
        if self.axes.is_at_zero:  # all rows curve alike, and the axes give the Hessian's inverse
            return 0
        return int(min(_MAX_STEPS, affordable / self.axes.step_share))

    def record(self, steps: int) -> None:
        whole_steps = steps * (self.axes.step_share if self.axes else 1)
        self._steps_spent += whole_steps + _CHEAP_STEPS  # the gradient and the line search
        if not self.axes or steps >= _HARD_STEPS:
            self._steps_since_built += whole_steps
        self._warm = True

    def update(self, total_curvature: Array, running: np.ndarray) -> None:
        outputs = np.broadcast_to(running, self._problem.summary.outputs)
        if self.axes or np.isinf(self._steps_for_axes):
            if self._steps_since_built + (not self.axes) >= self._plan.steps_per_build:
                self._build(outputs)
        elif 2 * self._steps_since_built >= self._steps_for_axes:
            self._inverse = self.axes = AxesInverse(self._problem, *self._terms, self._warm)
            self._steps_spent += self._steps_for_axes
            self._steps_since_built, self._steps_for_axes = 0, np.inf
        self._inverse.update(total_curvature, outputs)

    def _build(self, running: np.ndarray) -> None:
        groups, sample_size, steps = self._plan
        if self.axes and groups == 1:
            self.axes.weigh_rows()
        elif not isinstance(self._inverse, BlockInverses):
            self._inverse, self.axes = BlockInverses(*self._terms, groups, sample_size), None
        elif self._problem.quadratic:
            return  # the Hessian never changes
        else:
            self._inverse.build(running)
        self._steps_since_built, self._steps_spent = 0, self._steps_spent + steps

    def solve(self, residual: Array, out: Array, norms: Array) -> None:
        """`out = inverse @ residual`, and `norms = sum(residual * out)`."""
        problem = self._problem
        if isinstance(self._inverse, DiagonalInverse):
            self._inverse.solve(residual, out, norms)
            return
        self._inverse.solve(residual, out)
        if problem.loss.coupled and problem.penalty.smooth:
            # Softmax weights sum to zero over classes, and each one's own inverse would undo that.
            problem.backend.apply(_centred, out, residual, 1 / out.shape[1], out=[out], sums=norms)
        else:
            problem.backend.apply(products, residual, out, sums=norms)


def _centred(ops: Ops, solved: Array, residual: Array, share: Array) -> tuple[Array, Array]:
    centred = solved - share * ops.row_sum(solved)
    return centred, centred * residual
