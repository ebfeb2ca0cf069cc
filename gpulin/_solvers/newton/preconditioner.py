"""Approximate inverses of the Hessian.

The first is diagonal, and free. With few features, a Gram matrix of sampled rows makes badly scaled
and correlated features harmless. Few outputs get an inverse each. Many share its principal axes,
and then their Hessian is sampled too. Each is built, and an inverse later rebuilt, when conjugate
gradients have spent as much as building it would, so it at most doubles an easy problem's time.
A cheap one is built at the start.
"""

from typing import NamedTuple

import numpy as np

from gpulin._arrays import Array, Ops
from gpulin._solvers.newton.axes import (
    AXES_ROWS_PER_FEATURE,
    Axes,
    AxesInverse,
    find_axes,
    products,
    shared_axes,
)
from gpulin._solvers.newton.loss_term import LossTerm
from gpulin._solvers.newton.penalty_term import PenaltyTerm
from gpulin._solvers.newton.sampling import CELLS_PER_DIRECTION, MAX_CUT, MIN_CUT
from gpulin._solvers.problem import Problem
from gpulin._solvers.rows import RowBlocks, Rows

# An inverse costs the cube of this, about a second. It admits 2,048 features and an intercept.
MAX_GRAM_WIDTH = 2049
# Separate inverses for each output may take this much room, 128 MiB in float64.
_MAX_GRAM_ELEMENTS = 1 << 24
# With fewer, a sample's Gram matrix is nearly singular where the whole is not.
_SAMPLE_ROWS_PER_FEATURE = 4
# By then the Hessian is out of date, and a new Newton step is the better buy.
_MAX_STEPS = 200
# The full diagonal does worse than none on text; see Hsia, Chiang and Lin (ACML 2018).
_DIAGONAL_SHARE = 0.01
# Python's overhead for a step, and a trip to memory, in multiply-adds of a large matrix product.
_CALL_COST, _COST_OF_READING_AN_ENTRY = 4_000_000, 20
# A sample may grow until it costs this many steps, and a build this cheap is made at the start.
_CHEAP_STEPS = 4
# Under the squared error, the Gram matrix of all rows is the Hessian, and saves about this many.
_STEPS_SAVED = 16
# An eigendecomposition in float64: work for the width's cube, and memory for its square.
_AXES_WORK, _BYTES_IN_A_BUILD = 6, 96
# Axes this cheap are found at the start. A warm start is mostly one of many fits that share them.
_CHEAP_AXES_STEPS, _CHEAP_SHARED_AXES_STEPS = 20, 200
# A system that takes this many steps shows that the axes do not describe the Hessian.
_HARD_STEPS = 100
# Of the preconditioner, added to the Hessian at first: see `Preconditioner.damping`.
_DAMPING, _WARM_DAMPING = 0.1, 0.01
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
    """On a GPU, a Gram matrix has to be small beside `X`, unless it serves several outputs."""
    summary, size = problem.summary, _BYTES_IN_A_BUILD * width**2
    if width**2 <= max(summary.entries // 32, 2**16):
        return True
    is_shared = problem.penalty.smooth and summary.outputs > 1
    return (
        is_shared
        and 4 * width**2 <= summary.entries
        and size <= (problem.backend.free_bytes(size) or 0)
    )


def plan_gram(problem: Problem) -> GramPlan:
    summary, backend = problem.summary, problem.backend
    outputs = summary.outputs
    width = summary.features + 1
    row_cost = summary.gram_work / summary.rows
    if width > MAX_GRAM_WIDTH or not (backend.has_cheap_calls or _has_room(problem, width)):
        return GramPlan(1, 0, np.inf)
    # On a GPU one Gram matrix serves all outputs, so that launches don't grow with them.
    # That would not do under L1, where each output has other weights in use.
    separate = backend.has_cheap_calls or not problem.penalty.smooth
    separate &= outputs * width**2 <= _MAX_GRAM_ELEMENTS
    alike = problem.quadratic and len(summary.total_costs) == 1
    groups = outputs if separate and not alike else 1
    step = step_work(problem)
    cheap_rows = int(_CHEAP_STEPS * step / (groups * row_cost + 1))
    sample_size = max(_SAMPLE_ROWS_PER_FEATURE * width, 1024, cheap_rows)
    build = min(sample_size, summary.rows) * row_cost + 2 * width**3
    return GramPlan(groups, sample_size, groups * (build + _CALL_COST) / (step + _CALL_COST))


def _steps_for_axes(problem: Problem, plan: GramPlan) -> float:
    """Their cost, in steps. Infinite where inverses are as cheap, or no less exact."""
    summary, width = problem.summary, problem.summary.features + 1
    if not (plan.sample_size and problem.penalty.smooth and summary.outputs > 1):
        return np.inf
    if problem.quadratic and len(summary.total_costs) == 1:
        return np.inf
    share = min(AXES_ROWS_PER_FEATURE * width / summary.rows, 1)
    steps = (share * summary.gram_work + _AXES_WORK * width**3) / (step_work(problem) + _CALL_COST)
    return steps if plan.groups == 1 or plan.steps_per_build > max(steps, _STEPS_SAVED) else np.inf


class Preconditioner:
    def __init__(
        self,
        problem: Problem,
        rows: Rows[LossTerm],
        penalty: PenaltyTerm,
        dtype: np.dtype,
        warm: bool = True,
    ) -> None:
        self._problem, self._rows, self._penalty = problem, rows, penalty
        self._backend, summary = problem.backend, problem.summary
        squares, self._max_rate = summary.feature_squares[:, None], 1e30
        if problem.quadratic and (least := problem.frequent_above(0)):
            squares, self._max_rate = (
                np.maximum(squares - least, 0),
                min(summary.rows / least, 1e30),
            )
        mean_squares = squares / summary.rows
        self._mean_squares = self._backend.from_host(mean_squares, dtype)
        self._diagonal = self._backend.xp.empty((len(mean_squares), summary.outputs), dtype=dtype)
        self._inverses: list[Array] = []
        self._groups, self._sample_size, self._steps_per_build = plan = plan_gram(problem)
        self._axes: Axes | None = None
        self._by_axes: AxesInverse | None = None
        self._steps_for_axes, self._is_at_zero = _steps_for_axes(problem, plan), not warm
        if self._steps_for_axes <= (_CHEAP_SHARED_AXES_STEPS if warm else _CHEAP_AXES_STEPS):
            self._steps_for_axes = 0
        self._damping = self._backend.from_host(
            np.full((1, problem.count), _WARM_DAMPING if warm else _DAMPING), dtype
        )
        self._step_share = 1.0
        self._steps_since_built, self._steps_spent = _CHEAP_STEPS, 0.0
        self._step_work = step_work(problem) + _CALL_COST / 2
        is_exact = problem.quadratic and self._groups == 1 and len(summary.total_costs) == 1
        whole = (summary.gram_work + 2 * summary.features**3) / self._step_work
        if (
            is_exact
            and self._backend.has_cheap_calls
            and self._sample_size
            and whole <= _STEPS_SAVED
        ):
            self._sample_size, self._steps_since_built = summary.rows, int(self._steps_per_build)

    @property
    def work(self) -> float:
        """All that builds and steps have cost so far."""
        return self._steps_spent * self._step_work

    @property
    def damping(self) -> Array | None:
        """For each problem, the share of the preconditioner to add to the Hessian, if any.

        A row far from the margin has no curvature until a step brings it back, which the line
        search then cuts short. The axes count all rows, so this is Levenberg and Marquardt's cure.
        """
        return self._damping if self._by_axes and not self._problem.quadratic else None

    @property
    def spare(self) -> Array:
        """A weight-sized array that it has no use for under `damping`."""
        return self._diagonal

    def max_steps(self, max_work: float) -> int:
        """How long conjugate gradients should run before a better preconditioner is due."""
        affordable = 1 + max(max_work - self.work, 0) / (self._step_work * self._step_share)
        if self._by_axes:  # at zero all rows curve alike, and it is the Hessian's inverse
            return 0 if self._is_at_zero else int(min(_MAX_STEPS, affordable))
        return int(min(max(2 * self._steps_per_build, 16), _MAX_STEPS, affordable))

    def record(self, steps: int, lengths: Array | None = None) -> None:
        """A system's steps, and the lengths that the line search then found."""
        if not self._by_axes or steps >= _HARD_STEPS:
            self._steps_since_built += steps * self._step_share
        self._steps_spent += steps * self._step_share + _CHEAP_STEPS  # the gradient and line search
        if self.damping is not None and lengths is not None and steps:
            self._backend.apply(_next_damping, self._damping, lengths, out=[self._damping])
        self._is_at_zero = False

    def update(self, total_curvature: Array, running: np.ndarray) -> None:
        outputs = np.broadcast_to(running, self._diagonal.shape[1])
        # An output that was at rest for every build so far may have been woken by the certificate.
        lacking = any(x is None and flag for x, flag in zip(self._inverses, outputs, strict=False))
        if self._inverses and self._problem.quadratic and not lacking:
            return  # the Hessian never changes
        is_due = self._steps_since_built + (not self._axes) >= self._steps_per_build
        if 2 * self._steps_since_built >= self._steps_for_axes and not self._axes:
            self._axes = shared_axes(self._problem, self._rows, self._diagonal.dtype)
            self._steps_spent, self._steps_since_built = self._steps_spent + self._steps_for_axes, 0
        elif lacking or (is_due and (self._axes or np.isinf(self._steps_for_axes))):
            self._build(outputs)
            self._steps_since_built = 0
            self._steps_spent += self._steps_per_build
        self._by_axes, self._step_share = None, 1.0
        if self._axes and not self._inverses:
            self._model_by_axes(self._axes, total_curvature)
        elif not self._inverses:
            # A coupled problem's one sum covers all its outputs.
            share, floor = len(running) / self._diagonal.shape[1], self._penalty.curvature
            if self._problem.penalty.smooth:
                share, floor = _DIAGONAL_SHARE * share, 1.0
            operands = (self._diagonal, self._mean_squares, total_curvature, share, floor)
            self._backend.apply(_inverse_diagonal, *operands, self._max_rate, out=[self._diagonal])

    def _model_by_axes(self, axes: Axes, total_curvature: Array) -> None:
        problem, backend, summary = self._problem, self._backend, self._problem.summary
        sums = backend.xp.empty_like(self._diagonal)
        if self._is_at_zero:
            sums[...] = axes.means * total_curvature * (problem.count / summary.outputs)
        else:
            # Blocks that are built anew for every sum would forget a sample.
            cuts = None if isinstance(self._rows, RowBlocks) else self._cuts(axes, total_curvature)
            entries = backend.xp.empty(1)
            self._rows.run(LossTerm.first_moments, cuts, out=[sums, entries])
            if backend.has_cheap_calls:  # whatever the sample, a step has other work too
                self._step_share = min(float(entries[0]) / max(summary.entries, 1) + 0.1, 1)
        self._by_axes = AxesInverse(problem, axes, sums, self._penalty.curvature)

    def _cuts(self, axes: Axes, total_curvature: Array) -> Array:
        summary, xp = self._problem.summary, self._backend.xp
        stiffness = axes.variances * (xp.sum(total_curvature) / summary.outputs)
        cells = CELLS_PER_DIRECTION * xp.sum(stiffness / (1 + stiffness)) + 1
        share = xp.clip(summary.rows / summary.outputs / cells, MIN_CUT, MAX_CUT)
        costs = self._backend.from_host(summary.total_costs[None] + 1e-300)
        return (share * total_curvature / costs).astype(self._diagonal.dtype)

    def _build(self, running: np.ndarray) -> None:
        self._rows.run(LossTerm.find_diagonal)
        if self._groups == 1 and self._axes:
            self._axes = find_axes(self._problem, self._rows, self._diagonal.dtype, weighted=True)
            return
        if self._groups == 1:
            self._inverses = [self._inverse(None, 1 / int(running.sum()))]
            return
        previous = self._inverses or [None] * self._groups
        self._inverses = self._backend.map(
            lambda output: self._inverse(output, 1.0) if running[output] else previous[output],
            range(self._groups),
        )

    def _inverse(self, output: int | None, share: float) -> Array:
        curvature = self._penalty.curvature
        gram = self._backend.xp.empty((len(curvature),) * 2, dtype=self._diagonal.dtype)
        self._rows.run(LossTerm.gram, output, self._sample_size, out=[gram])
        gram *= share
        diagonal = gram.reshape(-1)[:: len(gram) + 1]
        # The relative part outweighs rounding, which could make the matrix indefinite.
        diagonal *= 1 + 100 * float(np.finfo(gram.dtype).eps)
        shared = output is None or curvature.shape[1] == 1
        diagonal += (curvature.mean(axis=1) if shared else curvature[:, output]) + 1e-6
        return self._backend.invert(gram)

    def solve(self, residual: Array, out: Array, norms: Array) -> None:
        """`out = inverse @ residual`, and `norms = sum(residual * out)`."""
        backend = self._backend
        if self._by_axes:
            self._by_axes.solve(residual, out)
        elif not self._inverses:
            backend.apply(_scaled, residual, self._diagonal, out=[out], sums=norms)
            return
        elif self._groups == 1:
            backend.multiply(self._inverses[0], residual, out)
        else:
            for output, inverse in enumerate(self._inverses):
                out[:, output] = 0 if inverse is None else inverse @ residual[:, output].copy()
        if self._problem.loss.coupled and self._problem.penalty.smooth:
            # Softmax weights sum to zero over classes, and each one's own inverse would undo that.
            backend.apply(_centred, out, residual, 1 / out.shape[1], out=[out], sums=norms)
        else:
            backend.apply(products, residual, out, sums=norms)


def _inverse_diagonal(
    ops: Ops,
    _grid: Array,
    mean_squares: Array,
    total_curvature: Array,
    share: Array,
    floor: Array,
    max_rate: Array,
) -> tuple[Array]:
    return (1 / (floor + 1e-30 + mean_squares * ops.minimum(share * total_curvature, max_rate)),)


def _scaled(_ops: Ops, residual: Array, diagonal: Array) -> tuple[Array, Array]:
    scaled = residual * diagonal
    return scaled, scaled * residual


def _centred(ops: Ops, solved: Array, residual: Array, share: Array) -> tuple[Array, Array]:
    centred = solved - share * ops.row_sum(solved)
    return centred, centred * residual


def _next_damping(ops: Ops, damping: Array, lengths: Array) -> tuple[Array]:
    """It falls after a step of over 0.63 of its length, and rises after a shorter one."""
    factor = ops.minimum(ops.maximum(0.4 / (lengths * lengths + 1e-6), 0.25), 4)
    return (ops.minimum(ops.maximum(damping * factor, 1e-9), 1),)
