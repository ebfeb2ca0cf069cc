"""The steps of an epoch, by matrix products. A GPU takes these, and `kernels.py` mirrors them."""

from typing import Any, NamedTuple

import numpy as np

from gpulin._arrays import Array, Matrix, Ops
from gpulin._solvers.minibatch.preconditioner import Preconditioner
from gpulin._solvers.minibatch.rule import LossForm, UpdateRule, prox
from gpulin._solvers.targets import TargetMatrix, place_targets


class Period(NamedTuple):
    """Batches that share a step size, and one proximal step of the penalty."""

    batches: np.ndarray
    step_size: float
    penalty_step: float
    average_share: float
    """Of each step's weights in the average, or 0 before averaging starts."""


class Stepper:
    """Steps over the rows in `order`. Row arrays are in that order too.

    A step scores a batch, and subtracts the preconditioned `step_size * sum(cost * derivative *
    row)`. That update joins the average too, times `average_share` for each step that it lives
    through. Any `caps`, (n, 1), limit the size of each row's derivative.
    The centres come off a batch's scores and its update as a whole, so sparse rows stay sparse.
    """

    def __init__(
        self,
        matrix: Matrix,
        rule: UpdateRule,
        order: np.ndarray,
        targets: TargetMatrix,
        preconditioner: Preconditioner,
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
        self._preconditioner, self._latest_pulls = preconditioner, None
        self._rates = backend.from_host(preconditioner.rates[:, None], matrix.dtype)
        self._common = backend.from_host(preconditioner.common, np.int64)
        self._centres = backend.xp.zeros_like(self._rates)
        self._centres[self._common] = backend.from_host(
            preconditioner.centres[:, None], matrix.dtype
        )
        self._offsets = backend.xp.zeros((1, targets.shape[1]), dtype=matrix.dtype)
        self.scores = backend.xp.empty(targets.shape, dtype=matrix.dtype)
        """Each row's score when its batch last came up, before that batch's update."""
        self._prepare()

    def _prepare(self) -> None:
        backend, dtype, outputs = self._backend, self._matrix.dtype, self.scores.shape[1]
        (_, common, centres, directions), xp = self._preconditioner, backend.xp
        self._batches = self._matrix.batches(self._order, self._size)
        self._residuals = xp.empty((self._size, outputs), dtype=dtype)
        self._gradient = xp.empty((len(self._rates), outputs), dtype=dtype)
        self._excess: list[Array] = []
        if len(directions):
            # The intercept's row of a gradient is the sum by which the centres come off.
            inward = np.column_stack([directions, -directions @ centres])
            self._rows = backend.from_host(np.append(common, len(self._rates) - 1), np.int64)
            self._factors = [backend.from_host(x, dtype) for x in (inward, directions.T)]
            heights = (len(common) + 1, len(directions), len(common))
            self._scratch = [xp.zeros((height, outputs), dtype=dtype) for height in heights]
            self._excess = [xp.zeros_like(self._gradient)]
            self._common_rates = self._rates[self._common]

    def plain_intercept(self, weights: Array) -> Array:
        """(1, k): the intercept for rows that are not centred, until the next step."""
        if not len(self._common):
            return weights[-1:]
        self._backend.apply(_product, weights, self._centres, sums=self._offsets)
        return self._backend.xp.subtract(weights[-1:], self._offsets, out=self._offsets)

    def run(self, weights: Array, average: Array, costs: Array, periods: list[Period]) -> None:
        pulls = self._pulls(weights)
        for period in periods:
            if period.penalty_step and self._rule.shrinks_first:
                self._shrink(weights, pulls, period.penalty_step)
            if period.average_share:
                share = period.average_share * len(period.batches)
                self._backend.apply(_blend, average, weights, share, out=[average])
            self._descend(weights, average, costs, period)
            if period.penalty_step and not self._rule.shrinks_first:
                self._shrink(weights, pulls, period.penalty_step)

    def _pulls(self, weights: Array) -> Array:
        """(m, k): the penalty's latest subgradient on the common features, if that is needed."""
        if self._latest_pulls is None:
            is_needed = self._rule.alpha and len(self._preconditioner.directions)
            own, penalty = weights[self._common if is_needed else slice(0)], self._rule.penalty
            self._latest_pulls = penalty.l2 * own + penalty.l1 * self._backend.xp.sign(own)
        return self._latest_pulls

    def _shrink(self, weights: Array, pulls: Array, step: float) -> None:
        """A proximal step knows only the rates, so it goes too far along the stiff directions.

        What the one before had of that is added beforehand, which leaves the optimum where it is.
        """
        apply, l1, common = self._backend.apply, self._rule.penalty.l1, self._common
        if self._excess:
            vector, _, moved = self._scratch
            vector[:-1], vector[-1:] = pulls, 0
            self._project()
            own = weights.take(common, axis=0, out=vector[:-1])
            apply(_before_prox, moved, own, self._common_rates, step, l1, out=[moved, pulls])
            weights[common] = moved
        apply(_prox, weights[:-1], self._rates[:-1], step, l1, out=[weights[:-1]])

    def _project(self) -> None:
        for index, factor in enumerate(self._factors):
            self._backend.multiply(factor, *self._scratch[index : index + 2])

    def _descend(self, weights: Array, average: Array, costs: Array, period: Period) -> None:
        apply, gradient = self._backend.apply, self._gradient
        out = [weights, average][: 1 + bool(period.average_share)]
        features, intercept = weights[:-1], weights[-1:]
        by_feature, by_intercept = gradient[:-1], gradient[-1:]
        if is_centred := len(self._common) > 0:
            apply(_product, weights, self._centres, sums=self._offsets)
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
            for excess in self._excess:
                gradient.take(self._rows, axis=0, out=self._scratch[0])
                self._project()
                excess[self._common] = self._scratch[-1]
            left = len(period.batches) - position
            metric = (self._centres, self._rates, *(self._excess or [0.0]))
            operands = (gradient, by_intercept, *metric, period.step_size)
            operands += (period.average_share * left, *out)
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
    excess: Array,
    step_size: Array,
    share: Array,
    weights: Array,
    *average: Array,
) -> tuple[Array, ...]:
    change = step_size * (rates * (gradient - centres * residual_sums) - excess)
    return weights - change, *(each - share * change for each in average)


def _centred_step(
    ops: Ops, gradient: Array, residual_sums: Array, centres: Array, *rest: Array
) -> tuple[Array, ...]:
    """Also sums what the centres take off the next batch's scores, which saves a launch."""
    results = _step(ops, gradient, residual_sums, centres, *rest)
    return *results, results[0] * centres


def _prox(ops: Ops, weights: Array, rates: Array, step: Array, l1: Array) -> tuple[Array]:
    return (prox(ops, weights, step * rates, l1),)


def _before_prox(
    ops: Ops, excess: Array, weights: Array, rates: Array, step: Array, l1: Array
) -> tuple[Array, Array]:
    moved = weights + step * excess
    return moved, (moved - prox(ops, moved, step * rates, l1)) / (step * rates)


def _blend(_ops: Ops, average: Array, weights: Array, share: Array) -> tuple[Array]:
    return (average * (1 - share) + share * weights,)
