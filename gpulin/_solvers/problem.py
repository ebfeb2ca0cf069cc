"""What a certified solver is given, and what every solver returns."""

import enum
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from gpulin._arrays import Array, Backend
from gpulin._losses import CertifiedLoss
from gpulin._penalties import Penalty
from gpulin._solvers.rows import LocalRows, Rows
from gpulin._solvers.shard import Shard, Summary

Progress: TypeAlias = Callable[[int, float], None]
"""Called with the iterations just done, and the latest gap or loss."""

# A coordinate method's read of a sparse entry, and its update, in the units of `max_work`.
COST_OF_AN_ENTRY = 40
# Between 8 and 32, it makes little difference.
_ROWS_PER_FREQUENT = 12
# From here on, a row that Newton's model left out can undo its whole step.
_SHARP_DIFFICULTY = 1000
# From here on, a separable problem is that of a margin which no row may enter.
_HARD_DIFFICULTY = 1e8


@dataclass(frozen=True)
class Problem:
    """Minimise `penalty(w) + sum(costs * loss(X @ w + bias * b, targets))`.

    Weights are (d + 1, k), with a column for each output. Their last row is `b`, which is part of
    `w` unless the intercept is free. Outputs are separate problems, unless the loss couples them.
    """

    rows: Rows[Shard]
    loss: CertifiedLoss
    penalty: Penalty
    free_intercept: bool
    seed: int = 0
    """For a solver that visits rows in a random order."""
    positive_share: float = 1.0
    """If the outputs are some of many, and start from zero: the median one's share of the rows."""
    is_stage: bool = False
    """Whether its penalty is only the fading one of `unpenalised.py`."""

    @property
    def backend(self) -> Backend:
        return self.rows.backend

    @property
    def is_local(self) -> bool:
        return isinstance(self.rows, LocalRows)

    @property
    def shard(self) -> Shard:
        """All the rows, for a solver that needs them in this process."""
        assert isinstance(self.rows, LocalRows)
        return self.rows.state

    @property
    def smooth(self) -> bool:
        return self.loss.smooth and self.penalty.smooth

    @property
    def quadratic(self) -> bool:
        """Whether the Hessian is the same everywhere."""
        return self.loss.quadratic and self.penalty.smooth

    @functools.cached_property
    def summary(self) -> Summary:
        return self.rows.total(Shard.summary)

    @functools.cached_property
    def count(self) -> int:
        """How many separate problems the outputs form."""
        return 1 if self.loss.coupled else self.summary.outputs

    def by_problem(self, by_output: Array) -> Array:
        """With a row for each problem, along which to reduce."""
        return by_output.reshape(self.count, -1)

    @functools.cached_property
    def penalised(self) -> Array:
        """(d + 1, 1): 1 for a row of the weights that the penalty covers, and otherwise 0."""
        mask = np.ones((self.summary.features + 1, 1), self.summary.dtype)
        mask[-1] = not self.free_intercept
        return self.backend.from_host(mask)

    @functools.cached_property
    def typical_curvature(self) -> np.ndarray:
        """(1,) or (k,): roughly, an average row's at the optimum, with its cost."""
        return self.summary.total_costs / self.summary.rows * self.loss.typical_curvature

    @functools.cached_property
    def difficulty(self) -> float:
        """A condition number: C, times the loss's curvature, times a row's mean squared norm."""
        squares = self.summary.feature_squares[:-1].sum() / self.summary.rows
        return float(self.typical_curvature.mean() * squares)

    @functools.cached_property
    def has_sharp_margin(self) -> bool:
        """Whether the loss has a kink, or is a squared hinge so heavy that it acts like one."""
        has_hinges = self.loss.dual_curvature is not None and not self.loss.quadratic
        return not self.loss.smooth or (has_hinges and self.difficulty >= _SHARP_DIFFICULTY)

    @property
    def has_hard_margin(self) -> bool:
        return self.has_sharp_margin and self.difficulty >= _HARD_DIFFICULTY

    def frequent_above(self, square: float) -> float:
        """A squared norm, at least this one, above which a feature may be scaled down.

        With more features than rows, those must be few. Scaling them all would lead the weights out
        of the rows' span, and at a large C little pulls them back.
        """
        squares, most = self.summary.feature_squares, self.summary.rows // _ROWS_PER_FREQUENT
        above = squares[squares > square]
        if len(above) <= most or np.count_nonzero(squares) <= self.summary.rows:
            return square
        return float(np.partition(above, -1 - most)[-1 - most])

    def take_outputs(self, outputs: np.ndarray) -> "Problem":
        return replace(self, rows=self.rows.map(Shard.take_outputs, outputs))


class Stopping(NamedTuple):
    tol: float
    """The relative duality gap that every problem must reach."""
    max_iter: int | None
    progress: Progress
    max_work: float = math.inf
    """Multiply-adds of BLAS, or their equal in time, after which a solver reports a stall."""
    certified: bool = True
    """If not, a solver may stop on its own estimate of the gap, for a model that is only scored."""

    def after(self, iterations: int) -> "Stopping":
        return self._replace(max_iter=self.max_iter and self.max_iter - iterations)

    def is_spent(self, iterations: int) -> bool:
        return self.max_iter is not None and iterations >= self.max_iter

    def status(self, gaps: np.ndarray, iterations: int) -> "Status":
        if (gaps <= self.tol).all():
            return Status.CONVERGED
        return Status.OUT_OF_ITERATIONS if self.is_spent(iterations) else Status.STALLED


class Status(enum.Enum):
    CONVERGED = enum.auto()
    OUT_OF_ITERATIONS = enum.auto()
    STALLED = enum.auto()
    UNBOUNDED = enum.auto()
    """With no penalty, the loss goes on falling as the weights grow."""


@dataclass(frozen=True)
class Solution:
    weights: np.ndarray
    """(d + 1, k), on the host."""
    objectives: np.ndarray
    gaps: np.ndarray
    """Each problem's relative duality gap, or NaN from a solver that has none."""
    iterations: int
    status: Status
    duals: Array | None = None
    """(n, k), on the device, where a solver that goes on from here needs more than the weights."""
    solver: str = "none"
    """The name of the one that found these weights, as in `routes.py`."""
    on_host: bool = False
    """Whether that solver brought the rows to the host, wherever they were."""

    @property
    def objective(self) -> float:
        return float(self.objectives.sum())

    @property
    def gap(self) -> float:
        return float(self.gaps.max())

    def of_outputs(self, outputs: np.ndarray) -> "Solution":
        """For outputs that are separate problems."""
        weights, objectives, gaps = (
            x[..., outputs] for x in (self.weights, self.objectives, self.gaps)
        )
        return replace(self, weights=weights, objectives=objectives, gaps=gaps, duals=None)


def solve_outputs(
    solver: Callable[..., Solution],
    problem: Problem,
    outputs: np.ndarray,
    whole: Solution,
    stopping: Stopping,
) -> Solution:
    """Take some outputs on from `whole`, and put their results in its arrays."""
    backend, placed = problem.backend, problem.backend.from_host(outputs)
    duals = None if whole.duals is None else whole.duals.take(placed, axis=1)
    start = whole.weights.take(outputs, axis=1)
    part = solver(problem.take_outputs(outputs), start, duals, stopping.after(whole.iterations))

    weights = whole.weights.astype(np.result_type(whole.weights, part.weights), copy=False)
    problems = outputs if problem.count > 1 else slice(None)
    weights[:, outputs] = part.weights
    whole.objectives[problems], whole.gaps[problems] = part.objectives, part.gaps
    duals = None
    if part.duals is not None:
        shape = (len(part.duals), weights.shape[1])
        duals = backend.xp.zeros(shape) if whole.duals is None else whole.duals
        duals[:, placed] = part.duals
    iterations = whole.iterations + part.iterations
    return replace(
        part,
        weights=weights,
        objectives=whole.objectives,
        gaps=whole.gaps,
        iterations=iterations,
        duals=duals,
    )
