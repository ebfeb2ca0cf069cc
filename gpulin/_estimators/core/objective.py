"""What a certified estimator minimises, and the same problem in a solver's units."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpulin._arrays import Array
from gpulin._losses import CertifiedLoss
from gpulin._penalties import Penalty
from gpulin._solvers import Problem, Rows, Shard, Solution, Stopping, solve, solve_unpenalised


class Objective(NamedTuple):
    """`C * sum(weight * loss) + alpha * (l1_ratio * sum(|w|) + l2 * |w|**2 / 2)`.

    Here `l2 = l2_factor * (1 - l1_ratio)`, and `w` includes `intercept / intercept_scaling`.
    An infinite `C`, or an `alpha` of 0, leaves the loss alone.
    """

    loss: CertifiedLoss
    C: float = 1.0
    alpha: Any = 1.0
    """A number, or one for each output."""
    l1_ratio: float = 0.0
    l2_factor: float = 1.0
    intercept_scaling: Any = math.inf
    """Infinity leaves the intercept free. A fit turns "auto" into that, or into 1."""
    is_mean: bool = False
    """Whether a fit is to divide `C` by the rows' total weight."""

    # A fit fills in the rest, which every estimator spells alike.
    fit_intercept: bool = True
    positive: bool = False
    seed: int = 0
    unit: float = 1.0
    """What a regression's targets are divided by for the solver."""

    @property
    def is_penalised(self) -> bool:
        return math.inf > self.C and bool(np.any(self.alpha))

    @property
    def free_intercept(self) -> bool:
        return self.fit_intercept and self.intercept_scaling == math.inf

    @property
    def bias(self) -> float:
        """The value of the constant feature whose weight gives the intercept."""
        if not self.fit_intercept:
            return 0.0
        return 1.0 if self.intercept_scaling in ("auto", math.inf) else self.intercept_scaling

    @property
    def _penalty_size(self) -> float:
        """A solver's two parts add up to 1."""
        return self.l1_ratio + self.l2_factor * (1 - self.l1_ratio) * self.unit

    @property
    def cost(self) -> Any:
        """The factor on each row's weight that leaves the optimum where it is."""
        if not self.is_penalised:
            return 1.0
        return self.unit ** (self.loss.degree - 1) / self._penalty_size * self.C / self.alpha

    def problem(self, shards: Rows[Shard]) -> Problem:
        penalty = Penalty(self.l1_ratio / self._penalty_size, self.positive)
        return Problem(shards, self.loss, penalty, self.free_intercept, self.seed)

    def solve(
        self, problem: Problem, start: np.ndarray, duals: Array | None, stopping: Stopping
    ) -> Solution:
        return (solve if self.is_penalised else solve_unpenalised)(problem, start, duals, stopping)

    def values(self, solution: Solution) -> np.ndarray:
        """The solver's objectives, as they are stated here."""
        with np.errstate(over="ignore"):
            if self.is_penalised:
                return solution.objectives * (self.unit * self._penalty_size) * self.alpha
            of_loss = self.C if math.inf > self.C else 1.0
            return solution.objectives * np.float64(self.unit) ** self.loss.degree * of_loss
