"""What a certified solver is given, and what every solver returns."""

import dataclasses
import enum
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from gpulin._arrays import Array, Backend, Matrix, Ops
from gpulin._losses import CertifiedLoss

Progress: TypeAlias = Callable[[int, float], None]
"""Called with the iterations just done, and the latest gap or loss."""


@dataclass(frozen=True)
class Problem:
    """Minimise `penalty(w) + sum(costs * loss(X @ w + bias * b))` for each column of weights.

    The penalty is `l1 * sum(|w|) + (1 - l1) * |w|**2 / 2`.
    Weights are (d + 1, k), and their last row is `b`, which is part of `w` unless it is free.
    """

    matrix: Matrix
    loss: CertifiedLoss
    signs: np.ndarray
    """(n, k), in int8, or the targets of a regression in float64."""
    costs: np.ndarray
    """(n, 1) or (n, k), float64."""
    bias: float
    """The constant feature's value, or 0 for no intercept."""
    free_intercept: bool
    seed: int = 0
    """For a solver that visits rows in a random order."""
    l1: float = 0.0
    open_shard: Callable[..., Any] | None = None
    """For rows that are elsewhere: from this problem and the weights, a stand-in for a `Shard`."""
    columns: np.ndarray | None = None
    """Which of the original columns these are, if not all."""

    def subset(self, columns: np.ndarray) -> "Problem":
        costs = self.costs.take(columns, axis=1) if self.costs.shape[1] > 1 else self.costs
        signs, kept = (
            self.signs.take(columns, axis=1),
            columns if self.columns is None else self.columns[columns],
        )
        return dataclasses.replace(self, signs=signs, costs=costs, columns=kept)

    @property
    def backend(self) -> Backend:
        return self.matrix.backend

    @property
    def count(self) -> int:
        """How many independent problems the columns form."""
        return 1 if self.loss.coupled else self.signs.shape[1]

    @functools.cached_property
    def device_signs(self) -> Array:
        return self.backend.from_host(self.signs)

    @functools.cached_property
    def device_costs(self) -> Array:
        return self.backend.from_host(self.costs)

    @functools.cached_property
    def penalised(self) -> Array:
        """(d + 1, 1): 1 for a row of the weights that the penalty covers, and otherwise 0."""
        mask = np.ones((self.matrix.shape[1] + 1, 1), self.matrix.dtype)
        mask[-1] = not self.free_intercept
        return self.backend.from_host(mask)

    def scores(self, weights: Array, out: Array) -> None:
        self.matrix.product(weights[:-1], out)
        if self.bias:
            self.backend.apply(_add_intercept, out, weights[-1:], self.bias, out=[out])

    def transposed_product(self, residuals: Array, out: Array, scratch: Array) -> None:
        """The adjoint of `scores`. `scratch` is (1, k) in float64."""
        self.matrix.transposed_product(residuals, out[:-1])
        if self.bias:
            self.backend.apply(_scale, residuals, self.bias, sums=scratch)
        out[-1:] = scratch if self.bias else 0


def _add_intercept(_ops: Ops, scores: Array, intercept: Array, bias: Array) -> tuple[Array]:
    return (scores + bias * intercept,)


def _scale(_ops: Ops, values: Array, factor: Array) -> tuple[Array]:
    return (values * factor,)


class Status(enum.Enum):
    CONVERGED = enum.auto()
    OUT_OF_ITERATIONS = enum.auto()
    STALLED = enum.auto()
    THINNED = enum.auto()
    """Most problems are solved, and the rest would go faster on their own."""


@dataclass(frozen=True)
class Solution:
    weights: np.ndarray
    """(d + 1, k), on the host."""
    objective: float
    """Summed over independent problems."""
    gap: float
    """The worst relative duality gap, or NaN from a solver that has none."""
    iterations: int
    status: Status
    slopes: Array | None = None
    """The dual point, on the device, for a solver that goes on from here."""
    by_problem: tuple[np.ndarray, np.ndarray] | None = None
    """Each problem's objective and gap, if they were thinned."""
