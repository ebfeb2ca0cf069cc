"""The steps of an epoch, by matrix products. This is the oracle for the kernels that mirror it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpulin._arrays import Array, Matrix, Ops, scalar_function
from gpulin._jit import LazyModule
from gpulin._losses import Loss
from gpulin._penalties import Penalty
from gpulin._solvers.targets import TargetMatrix, place_targets

# Thread blocks of the CUDA kernel that a mid-sized GPU runs side by side.
BLOCKS_AT_ONCE = 64

_kernels = LazyModule("gpulin._solvers.minibatch.kernels")


@dataclass(frozen=True)
class UpdateRule:
    loss: Loss
    penalty: Penalty
    alpha: float
    constant_step: float | None
    """None chooses step sizes from the data."""
    intercept_rate: float
    """Scales the intercept's constant step. 0 means no intercept."""


class Pace(NamedTuple):
    """Coordinates in which the features learn alike, on the host. They leave the problem alone."""

    rates: np.ndarray
    """(d + 1,) factors on the steps. The last is the intercept's."""
    centred: np.ndarray = np.zeros(0, np.int64)
    """Features that count from their `centres`. The intercept is the score at that point."""
    centres: np.ndarray = np.zeros(0)


class Period(NamedTuple):
    """Batches that share a step size, and one proximal step of the penalty."""

    batches: np.ndarray
    step_size: float
    penalty_step: float
    average_share: float
    """Of each step's weights in the average, or 0 before averaging starts."""


class Stepper:
    """Steps over the rows in `order`. Row arrays are in that order too.

    A step scores a batch and then subtracts `step_size * rates * sum(cost * derivative * row)`.
    That update joins the average too, times `average_share` for each step that it lives through.
    The centres come off a batch's scores and its update as a whole, so sparse rows stay sparse.
    """

    def __init__(
        self,
        matrix: Matrix,
        rule: UpdateRule,
        order: np.ndarray,
        targets: TargetMatrix,
        pace: Pace,
        batch_size: int,
    ) -> None:
        backend = self._backend = matrix.backend
        self._matrix, self._rule, self._order, self._size = matrix, rule, order, batch_size
        self.targets = place_targets(backend, targets)
        self.rates = backend.from_host(pace.rates[:, None], matrix.dtype)
        self.centred = backend.from_host(pace.centred, np.int64)
        self.centres = backend.from_host(pace.centres[:, None], matrix.dtype)
        self.scores = backend.xp.empty(targets.shape, dtype=matrix.dtype)
        """Each row's score when its batch last came up, before that batch's update."""
        self._prepare()

    def _prepare(self) -> None:
        xp, dtype, outputs = self._backend.xp, self._matrix.dtype, self.scores.shape[1]
        self._batches = self._matrix.batches(self._order, self._size)
        self._residuals = xp.empty((self._size, outputs), dtype=dtype)
        self._gradient = xp.empty((len(self.rates), outputs), dtype=dtype)

    def centre_scores(self, weights: Array) -> Array:
        """(k,): what the centred features would add to the scores, at their centres."""
        return (self.centres * weights[self.centred]).sum(axis=0)

    def run(self, weights: Array, average: Array, costs: Array, periods: list[Period]) -> None:
        apply, penalty, features = self._backend.apply, self._rule.penalty, weights[:-1]
        for period in periods:
            prox = (features, self.rates[:-1], period.penalty_step, penalty)
            if period.penalty_step and penalty.smooth:
                apply(_prox, *prox, out=[features])
            if period.average_share:
                apply(
                    _blend,
                    average,
                    weights,
                    period.average_share * len(period.batches),
                    out=[average],
                )
            self._descend(weights, average, costs, period)
            if period.penalty_step and not penalty.smooth:  # last, so that the zeros are exact
                apply(_prox, *prox, out=[features])

    def _descend(self, weights: Array, average: Array, costs: Array, period: Period) -> None:
        apply = self._backend.apply
        gradient = self._gradient
        out = [weights, average][: 1 + bool(period.average_share)]
        features = weights[:-1]
        intercept = weights[-1:]
        by_feature = gradient[:-1]
        by_intercept = gradient[-1:]
        for position, batch in enumerate(period.batches.tolist()):
            rows = slice(batch * self._size, (batch + 1) * self._size)
            scores = self.scores[rows]
            residuals = self._residuals[: len(scores)]
            self._batches.product(batch, features, residuals)
            if len(self.centred):
                residuals -= self.centre_scores(weights)
            operands = (residuals, intercept, self.targets[rows], costs[rows], self._rule.loss)
            apply(_residuals, *operands, out=[scores, residuals], sums=by_intercept)
            self._batches.transposed_product(batch, residuals, by_feature)
            if len(self.centred):
                gradient[self.centred] -= self.centres * by_intercept
            share = period.average_share * (len(period.batches) - position)
            apply(_step, gradient, self.rates, period.step_size, share, *out, out=out)


class CompiledStepper(Stepper):
    """A period in one call of a Numba kernel."""

    def _prepare(self) -> None:
        self._derivative = scalar_function(self._rule.loss.derivative, 2).address

    def _descend(self, weights: Array, average: Array, costs: Array, period: Period) -> None:
        kernel = _kernels.csr_steps if self._matrix.is_sparse else _kernels.dense_steps
        by_row = (self._order, self.targets, costs, self.scores, self._size)
        steps = (period.batches, period.step_size, period.average_share)
        kernel(
            self._matrix.kernel_arrays,
            self._derivative,
            weights,
            average,
            (self.rates[:, 0], self.centred, self.centres[:, 0]),
            *by_row,
            *steps,
        )


def _residuals(
    ops: Ops, products: Array, intercept: Array, targets: Array, costs: Array, loss: Loss
) -> tuple[Array, ...]:
    scores = products + intercept
    residuals = costs * loss.derivative(ops, scores, targets)
    return scores, residuals, residuals


def _step(
    _ops: Ops,
    gradient: Array,
    rates: Array,
    step_size: Array,
    share: Array,
    weights: Array,
    *average: Array,
) -> tuple[Array, ...]:
    change = step_size * rates * gradient
    return weights - change, *(each - share * change for each in average)


def _prox(ops: Ops, weights: Array, rates: Array, step: Array, penalty: Penalty) -> tuple[Array]:
    return (penalty.prox(ops, weights, step * rates),)


def _blend(_ops: Ops, average: Array, weights: Array, share: Array) -> tuple[Array]:
    return (average * (1 - share) + share * weights,)
