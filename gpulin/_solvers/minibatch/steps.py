"""The steps of an epoch, by matrix products. This is the oracle for the kernels that mirror it."""

from typing import Any, NamedTuple

import numpy as np

from gpulin._arrays import Array, Matrix, Ops
from gpulin._solvers.minibatch.rule import LossForm, UpdateRule, prox
from gpulin._solvers.targets import TargetMatrix, place_targets

# Thread blocks of the CUDA kernel that a mid-sized GPU runs side by side.
BLOCKS_AT_ONCE = 64


class Pace(NamedTuple):
    """Coordinates in which the features learn alike, on the host. They leave the problem alone."""

    rates: np.ndarray
    """(d + 1,) factors on the steps. The last is the intercept's."""
    centred: np.ndarray = np.zeros(0, np.int64)
    """Features that count from their `centres`. The intercept is the score at that point."""
    centres: np.ndarray = np.zeros(0)

    def centre_scores(self, weights: np.ndarray) -> np.ndarray:
        """(k,): what the centred features would add to the scores, at their centres."""
        return self.centres @ weights[self.centred]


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
    Any `caps`, (n, 1), limit the size of each row's derivative.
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
        caps: Array | None,
    ) -> None:
        backend = self._backend = matrix.backend
        self._matrix, self._rule, self._order, self._size = matrix, rule, order, batch_size
        self._loss, self._epsilon = LossForm.of(rule.step_loss)
        self._caps = backend.xp.empty((0, 1), dtype=matrix.dtype) if caps is None else caps
        self.targets = place_targets(backend, targets)
        if self.targets.dtype.kind == "f":
            self.targets = self.targets.astype(matrix.dtype, copy=False)
        self.rates = backend.from_host(pace.rates[:, None], matrix.dtype)
        self.centred = backend.from_host(pace.centred, np.int64)
        self.centres = backend.from_host(pace.centres[:, None], matrix.dtype)
        self._all_centres = backend.xp.zeros_like(self.rates)
        self._all_centres[self.centred] = self.centres
        self._offsets = backend.xp.zeros((1, targets.shape[1]), dtype=matrix.dtype)
        self.scores = backend.xp.empty(targets.shape, dtype=matrix.dtype)
        """Each row's score when its batch last came up, before that batch's update."""
        self._prepare()

    def _prepare(self) -> None:
        xp, dtype, outputs = self._backend.xp, self._matrix.dtype, self.scores.shape[1]
        self._batches = self._matrix.batches(self._order, self._size)
        self._residuals = xp.empty((self._size, outputs), dtype=dtype)
        self._gradient = xp.empty((len(self.rates), outputs), dtype=dtype)

    def plain_intercept(self, weights: Array) -> Array:
        """(1, k): the intercept for rows that are not centred, until the next step."""
        if not len(self.centred):
            return weights[-1:]
        self._backend.apply(_product, weights, self._all_centres, sums=self._offsets)
        return self._backend.xp.subtract(weights[-1:], self._offsets, out=self._offsets)

    def run(self, weights: Array, average: Array, costs: Array, periods: list[Period]) -> None:
        apply, penalty, features = self._backend.apply, self._rule.penalty, weights[:-1]
        for period in periods:
            shrinking = (features, self.rates[:-1], period.penalty_step, penalty.l1)
            if period.penalty_step and penalty.smooth:
                apply(_prox, *shrinking, out=[features])
            if period.average_share:
                share = period.average_share * len(period.batches)
                apply(_blend, average, weights, share, out=[average])
            self._descend(weights, average, costs, period)
            if period.penalty_step and not penalty.smooth:  # last, so that the zeros are exact
                apply(_prox, *shrinking, out=[features])

    def _descend(self, weights: Array, average: Array, costs: Array, period: Period) -> None:
        apply = self._backend.apply
        gradient = self._gradient
        out = [weights, average][: 1 + bool(period.average_share)]
        features = weights[:-1]
        intercept = weights[-1:]
        by_feature = gradient[:-1]
        by_intercept = gradient[-1:]
        if is_centred := len(self.centred) > 0:
            apply(_product, weights, self._all_centres, sums=self._offsets)
        for position, batch in enumerate(period.batches.tolist()):
            rows = slice(batch * self._size, (batch + 1) * self._size)
            scores = self.scores[rows]
            residuals = self._residuals[: len(scores)]
            self._batches.product(batch, features, residuals)
            caps = [self._caps[rows]] if len(self._caps) else []
            by_row = (self.targets[rows], costs[rows], self._loss, self._epsilon, *caps)
            operands: tuple[Any, ...] = (residuals, self._offsets, intercept, *by_row)
            apply(_residuals, *operands, out=[scores, residuals], sums=by_intercept)
            self._batches.transposed_product(batch, residuals, by_feature)
            left = len(period.batches) - position
            pace = (self._all_centres, self.rates, period.step_size)
            operands = (gradient, by_intercept, *pace, period.average_share * left, *out)
            if is_centred and left > 1:
                apply(_centred_step, *operands, out=out, sums=self._offsets)
            else:
                apply(_step, *operands, out=out)


def _product(_ops: Ops, weights: Array, centres: Array) -> tuple[Array]:
    return (weights * centres,)


def _residuals(
    ops: Ops,
    products: Array,
    offsets: Array,
    intercept: Array,
    targets: Array,
    costs: Array,
    loss: LossForm,
    epsilon: Array,
    *caps: Array,
) -> tuple[Array, ...]:
    scores = products + (intercept - offsets)
    derivatives = loss.derivative(ops, scores, targets, epsilon)
    for cap in caps:
        derivatives = ops.minimum(ops.maximum(derivatives, -cap), cap)
    residuals = costs * derivatives
    return scores, residuals, residuals


def _step(
    _ops: Ops,
    gradient: Array,
    residual_sums: Array,
    centres: Array,
    rates: Array,
    step_size: Array,
    share: Array,
    weights: Array,
    *average: Array,
) -> tuple[Array, ...]:
    change = step_size * rates * (gradient - centres * residual_sums)
    return weights - change, *(each - share * change for each in average)


def _centred_step(
    ops: Ops, gradient: Array, residual_sums: Array, centres: Array, *rest: Array
) -> tuple[Array, ...]:
    """Also sums what the centres take off the next batch's scores, which saves a launch."""
    results = _step(ops, gradient, residual_sums, centres, *rest)
    return *results, results[0] * centres


def _prox(ops: Ops, weights: Array, rates: Array, step: Array, l1: Array) -> tuple[Array]:
    return (prox(ops, weights, step * rates, l1),)


def _blend(_ops: Ops, average: Array, weights: Array, share: Array) -> tuple[Array]:
    return (average * (1 - share) + share * weights,)
