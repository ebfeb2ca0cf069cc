"""Approximate inverses of the Hessian.

The first is diagonal, and free. With few features, an inverted Gram matrix of sampled rows makes
badly scaled and correlated features harmless. It is built, and later rebuilt, whenever conjugate
gradients have spent as much as building it would, so it at most doubles an easy problem's time.
A cheap one is built at the start.
"""

from typing import NamedTuple

import numpy as np

from gpulin._arrays import Array, Ops
from gpulin._solvers.newton.loss_term import LossTerm
from gpulin._solvers.newton.penalty_term import PenaltyTerm
from gpulin._solvers.problem import Problem
from gpulin._solvers.rows import Rows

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


class GramPlan(NamedTuple):
    groups: int
    """How many Gram matrices serve the outputs."""
    sample_size: int
    steps_per_build: float
    """The cost of a build, in steps of conjugate gradients. Infinite if there will be none."""


def step_work(problem: Problem) -> float:
    """Multiply-adds in a step of conjugate gradients, less Python's overhead."""
    return problem.summary.entries * (_COST_OF_READING_AN_ENTRY + 2 * problem.summary.outputs)


def plan_gram(problem: Problem) -> GramPlan:
    summary, is_host = problem.summary, problem.backend.is_host
    outputs = summary.outputs
    width = summary.features + 1
    row_cost = summary.gram_work / summary.rows
    if width > MAX_GRAM_WIDTH or not (is_host or width**2 <= max(summary.entries // 32, 2**16)):
        return GramPlan(1, 0, np.inf)
    # On a GPU one Gram matrix serves all outputs, so that launches don't grow with them.
    # That would not do under L1, where each output has other weights in use.
    separate = (is_host or not problem.penalty.smooth) and outputs * width**2 <= _MAX_GRAM_ELEMENTS
    alike = problem.quadratic and len(summary.total_costs) == 1
    groups = outputs if separate and not alike else 1
    step = step_work(problem)
    cheap_rows = int(_CHEAP_STEPS * step / (groups * row_cost + 1))
    sample_size = max(_SAMPLE_ROWS_PER_FEATURE * width, 1024, cheap_rows)
    build = min(sample_size, summary.rows) * row_cost + 2 * width**3
    return GramPlan(groups, sample_size, groups * (build + _CALL_COST) / (step + _CALL_COST))


class Preconditioner:
    def __init__(
        self, problem: Problem, rows: Rows[LossTerm], penalty: PenaltyTerm, dtype: np.dtype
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
        self._groups, self._sample_size, self._steps_per_build = plan_gram(problem)
        self._steps_since_built, self._steps_spent = _CHEAP_STEPS, 0.0
        self._step_work = step_work(problem) + _CALL_COST / 2
        is_exact = problem.quadratic and self._groups == 1 and len(summary.total_costs) == 1
        whole = (summary.gram_work + 2 * summary.features**3) / self._step_work
        if is_exact and self._backend.is_host and self._sample_size and whole <= _STEPS_SAVED:
            self._sample_size, self._steps_since_built = summary.rows, int(self._steps_per_build)

    @property
    def work(self) -> float:
        """All that builds and steps have cost so far."""
        return self._steps_spent * self._step_work

    def max_steps(self, max_work: float) -> int:
        """How long conjugate gradients should run before a better preconditioner is due."""
        affordable = 1 + max(max_work - self.work, 0) / self._step_work
        return int(min(max(2 * self._steps_per_build, 16), _MAX_STEPS, affordable))

    def record(self, steps: int) -> None:
        self._steps_since_built += steps
        self._steps_spent += steps + _CHEAP_STEPS  # the gradient and the line search

    def update(self, total_curvature: Array, running: np.ndarray) -> None:
        outputs = np.broadcast_to(running, self._diagonal.shape[1])
        # An output that was at rest for every build so far may have been woken by the certificate.
        lacking = any(x is None and flag for x, flag in zip(self._inverses, outputs, strict=False))
        if self._inverses and self._problem.quadratic and not lacking:
            return  # the Hessian never changes
        if lacking or self._steps_since_built + 1 >= self._steps_per_build:
            self._build(outputs)
            self._steps_since_built = 0
            self._steps_spent += self._steps_per_build
        elif not self._inverses:
            # A coupled problem's one sum covers all its outputs.
            share, floor = len(running) / self._diagonal.shape[1], self._penalty.curvature
            if self._problem.penalty.smooth:
                share, floor = _DIAGONAL_SHARE * share, 1.0
            operands = (self._diagonal, self._mean_squares, total_curvature, share, floor)
            self._backend.apply(_inverse_diagonal, *operands, self._max_rate, out=[self._diagonal])

    def _build(self, running: np.ndarray) -> None:
        self._rows.run(LossTerm.find_diagonal)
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
        if not self._inverses:
            backend.apply(_scaled, residual, self._diagonal, out=[out], sums=norms)
            return
        if self._groups == 1:
            backend.multiply(self._inverses[0], residual, out)
        else:
            for output, inverse in enumerate(self._inverses):
                out[:, output] = 0 if inverse is None else inverse @ residual[:, output].copy()
            if self._problem.loss.coupled and self._problem.penalty.smooth:
                # Softmax weights sum to zero over classes, and separate inverses would undo that.
                out -= backend.xp.mean(out, axis=1, keepdims=True)
        backend.apply(_product, residual, out, sums=norms)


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


def _product(_ops: Ops, left: Array, right: Array) -> tuple[Array]:
    return (left * right,)
