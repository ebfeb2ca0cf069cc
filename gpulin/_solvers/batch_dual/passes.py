"""Passes over the rows that shrinking has left. A pass waits for the device only at its end."""

from typing import NamedTuple

import numpy as np

from gpulin._arrays import Array, Ops
from gpulin._losses import MarginLoss
from gpulin._solvers.batch_dual.metric import Metric
from gpulin._solvers.problem import Problem

# The centre moves this many times its distance from the duals' own weights in a pass. Faster, it
# would swing before the rows could answer.
_RECENTRINGS = 5.0
# Of the estimate of overlap, the share that carries over from the pass before.
_MEMORY = 0.3


class Iterate(NamedTuple):
    alpha: Array
    """(n, k)."""
    dual_weights: Array
    """`X.T @ (costs * targets * alpha)`, which the weights equal at the optimum."""
    weights: Array


class PassSums(NamedTuple):
    """By output, from each row as it came up."""

    row_gap: np.ndarray
    dual_value: np.ndarray
    drift: np.ndarray
    """The root mean square of the margins' moves since the pass before."""


class _BatchSums(NamedTuple):
    """For each output: `_row_steps` gives six, `_projections` three, and `_lengths` the last."""

    intercept_move: Array
    gain: Array
    alone: Array
    """The step's curvature, if its rows were orthogonal."""
    row_gap: Array
    dual_value: Array
    drift: Array
    square: Array
    along: Array
    lag_along: Array
    length: Array


class ActiveRows:
    """Some rows, dealt into batches, with their own copy of what a step reads."""

    def __init__(
        self,
        problem: Problem,
        metric: Metric,
        iterate: Iterate,
        scores: Array,
        rows: np.ndarray,
        count: int,
    ) -> None:
        self._problem, self._metric, self._iterate, self._count = problem, metric, iterate, count
        shard, backend, dtype = problem.shard, problem.backend, scores.dtype
        xp, size, outputs = backend.xp, -(-len(rows) // count), scores.shape[1]
        # Repeats fill the last batches, and have no cost.
        order = np.resize(rows, count * size)
        self._batches, placed = shard.matrix.batches(order, size), backend.from_host(order)
        self._rows = rows  # on the host, since a GPU that cannot hold `X` has little room to spare
        whole = (iterate.alpha, scores, shard.device_targets, shard.device_costs, metric.row_norms)
        self._alpha, self._scores, self._targets, costs, norms = (
            x.take(placed, axis=0) for x in whole
        )
        self._costs, self._change = costs.astype(dtype, copy=False), xp.empty_like(self._alpha)
        self._costs[len(rows) :] = 0
        by_row = (self._scores, self._change, self._alpha, self._targets, self._costs, norms)
        self._by_batch = list(zip(*(x.reshape(count, size, -1) for x in by_row), strict=True))

        self._residuals = xp.empty((size, outputs), dtype=dtype)
        self._move = xp.zeros_like(iterate.weights)
        self._constant = xp.zeros((len(self._move), 1), dtype=bool)
        self._constant[-1] = True
        self._sums_by_batch = xp.empty((count, len(_BatchSums._fields), outputs), dtype=dtype)

    def run_pass(self, overlap: np.ndarray, generator: np.random.Generator) -> PassSums:
        """Update the iterate's weights, and `overlap`: how far the steps of a batch add up."""
        problem, backend, metric = self._problem, self._problem.backend, self._metric
        (_, dual_weights, weights), loss, bias = self._iterate, problem.loss, problem.shard.bias
        features, intercept, feature_move = weights[:-1], weights[-1:], self._move[:-1]
        damping = backend.from_host(overlap[None], weights.dtype)
        rate, residuals = _RECENTRINGS / self._count, self._residuals
        by_feature = (
            self._move,
            self._constant,
            dual_weights,
            weights,
            problem.penalised,
            metric.diagonal,
            metric.mean,
        )
        for batch in generator.permutation(self._count).tolist():
            by_row, sums = self._by_batch[batch], self._sums_by_batch[batch]
            self._batches.product(batch, features, residuals)
            operands = (residuals, intercept, bias, damping, loss, by_row[0], *by_row[2:])
            backend.apply(_row_steps, *operands, out=[residuals, *by_row[:2]], sums=sums[:6])
            self._batches.transposed_product(batch, residuals, feature_move)
            own = _BatchSums(*sums[:, None])
            backend.apply(_projections, *by_feature, own.intercept_move, sums=sums[6:9])
            found = (own.intercept_move, own.gain, own.square, own.along, own.lag_along)
            backend.apply(_update, *by_feature, *found, rate, out=[dual_weights, weights])

        # No row comes up twice in a pass, so one step can update all their duals.
        every = _BatchSums(*self._sums_by_batch.transpose(1, 0, 2))
        backend.apply(_lengths, every.gain, every.square, every.along, out=[every.length])
        change = self._change.reshape(self._count, -1, len(overlap))
        change *= every.length[:, None]
        self._alpha += self._change

        every = _BatchSums(*backend.to_host(self._sums_by_batch).astype(float).transpose(1, 0, 2))
        total = _BatchSums(*np.sum(every, axis=1))
        together = np.sum(every.square - every.along**2, axis=0)
        latest = np.maximum(together / (total.alone + 1e-300), 1)
        overlap[...] = overlap**_MEMORY * latest ** (1 - _MEMORY)
        return PassSums(total.row_gap, total.dual_value, np.sqrt(total.drift / len(self._alpha)))

    def count_unsettled(self, threshold: np.ndarray) -> int:
        by_row = (self._scores, self._alpha, self._targets, self._costs)
        return int(unsettled(self._problem, *by_row, threshold).sum())

    def write_back(self) -> None:
        """It takes no more passes after this."""
        del self._batches
        placed = self._problem.backend.from_host(self._rows)
        self._iterate.alpha[placed] = self._alpha[: len(placed)]


def unsettled(
    problem: Problem,
    scores: Array,
    alpha: Array,
    targets: Array,
    costs: Array,
    threshold: np.ndarray,
) -> Array:
    """Flags for the rows that would move, in some output, if their margins moved by `threshold`."""
    backend = problem.backend
    flags = backend.xp.empty(scores.shape, dtype=bool)
    threshold = backend.from_host(threshold[None])
    backend.apply(_would_move, scores, alpha, targets, costs, threshold, problem.loss, out=[flags])
    return flags.any(axis=1)


def _would_move(
    ops: Ops,
    scores: Array,
    alpha: Array,
    targets: Array,
    costs: Array,
    threshold: Array,
    loss: MarginLoss,
) -> tuple[Array]:
    up, down = (
        loss.dual_step(ops, alpha, targets * scores + x, 1.0) for x in (-threshold, threshold)
    )
    return (((up > alpha) | (down < alpha)) & (costs > 0),)


def _row_steps(
    ops: Ops,
    products: Array,
    intercept: Array,
    bias: Array,
    overlap: Array,
    loss: MarginLoss,
    earlier: Array,
    alpha: Array,
    targets: Array,
    costs: Array,
    norms: Array,
) -> tuple[Array, ...]:
    scores, norms = products + bias * intercept, costs * norms
    margins, drift = targets * scores, scores - earlier
    change = loss.dual_step(ops, alpha, margins, overlap * norms) - alpha
    residuals, value = costs * targets * change, loss.dual_value(ops, alpha)
    alone = costs * norms * change * change
    # The step's own optimality bounds the gain from below, where rounding would hide it.
    gain = costs * (loss.dual_value(ops, alpha + change) - value - change * margins)
    sums = (bias * residuals, ops.maximum(gain, overlap * alone), alone)
    return (
        residuals,
        scores,
        change,
        *sums,
        costs * loss.dual_gap(ops, alpha, margins),
        costs * value,
        drift * drift,
    )


def _projections(
    _ops: Ops,
    move: Array,
    constant: Array,
    dual_weights: Array,
    weights: Array,
    penalised: Array,
    diagonal: Array,
    mean: Array,
    intercept_move: Array,
) -> tuple[Array, ...]:
    move = move + constant * intercept_move
    return diagonal * move * move, mean * move, mean * (dual_weights - penalised * weights)


def _lengths(ops: Ops, gain: Array, square: Array, along: Array) -> tuple[Array]:
    """The dual is concave, so it rises by at least `length * gain - length**2 * curvature / 2`."""
    curvature = ops.maximum(square - along * along, 1e-5 * square)
    return (ops.minimum((gain + 1e-37) / (curvature + 1e-37), 1),)


def _update(
    ops: Ops,
    move: Array,
    constant: Array,
    dual_weights: Array,
    weights: Array,
    penalised: Array,
    diagonal: Array,
    mean: Array,
    intercept_move: Array,
    gain: Array,
    square: Array,
    along: Array,
    lag_along: Array,
    rate: Array,
) -> tuple[Array, Array]:
    (length,) = _lengths(ops, gain, square, along)
    move = length * (move + constant * intercept_move)
    step = move + rate * (dual_weights - penalised * weights)
    along_mean = length * along + rate * lag_along
    return dual_weights + move, weights + diagonal * step - mean * along_mean
