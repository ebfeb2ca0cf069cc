"""What the descent asks of step sizes, however they are set."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpulin._arrays import Array, evenly_spaced
from gpulin._solvers.minibatch.preconditioner import Preconditioner
from gpulin._solvers.minibatch.rule import UpdateRule
from gpulin._solvers.minibatch.scale import SAMPLE_ROWS
from gpulin._solvers.shard import Shard

# The share of a weight that the penalty may take in one period.
_PERIOD_SHRINKAGE = 0.02

Model = Callable[[], tuple[Array, Array]]
"""It gives the latest weights and intercept, on the device."""


class TrainingRows(NamedTuple):
    """The rows that one call trains on."""

    shard: Shard
    order: np.ndarray
    costs: Array
    """In that order, on the device."""
    mean_cost: float
    """Of the output for which it is largest."""

    def sample(self) -> Shard:
        return self.shard.take_rows(
            np.sort(self.order[evenly_spaced(len(self.order), SAMPLE_ROWS)])
        )


class StepSizes(ABC):
    """For one call's rows."""

    rule: UpdateRule
    preconditioner: Preconditioner
    batch_size: int
    caps: Array | None = None
    """See `Stepper`."""
    carry_over = 1.0
    """A factor for the weights that training starts from."""
    longest_period: float = math.inf
    """In rows."""
    scale: tuple[Any, ...] | None = None
    error_size = 0.0
    """With `scale`, what the next call needs to know of these rows."""

    def _keep_periods_short(self, step: float) -> None:
        """A penalty that comes seldom, in large steps, leaves the weights too small."""
        self.longest_period = _PERIOD_SHRINKAGE / (step * self.rule.alpha + 1e-300)

    @abstractmethod
    def start_epoch(self, batches: np.ndarray, rows_seen: int, model: Model) -> Array:
        """The rows' costs, with any factors on their own steps."""

    @abstractmethod
    def step(self, rows_seen: int) -> float:
        """For the period that starts here."""

    def penalty_rows(self, rows_seen: int, rows: int) -> float:
        """How many times the penalty takes that step, in a period of so many rows."""
        return rows

    def end_epoch(self, has_gained: bool) -> None:  # noqa: B027
        """Hear whether the epoch lowered the measure that training stops by."""
