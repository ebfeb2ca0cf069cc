"""The loss of multinomial logistic regression."""

import math

from gpulin._arrays import Array, Ops
from gpulin._losses.base import CertifiedLoss, ScalarDual, x_log_x
from gpulin._losses.logistic import x_log_complement


def _softmax_step(
    classes: float, duals: Array, margins: Array, signs: Array, norm: float, updated: Array
) -> float:
    """Move towards the scores' own duals, by a length that never overshoots.

    The margins are overwritten with those duals.
    """
    label, top = 0, -math.inf
    for column in range(int(classes)):
        top = max(top, signs[column] * margins[column])
        if signs[column] > 0:
            label = column
    own, others = math.exp(max(margins[label] - top, -60.0)), 0.0
    for column in range(int(classes)):
        margins[column] = 0.0 if column == label else math.exp(max(-margins[column] - top, -60.0))
        others += margins[column]
    margins[label] = others
    scale = 1 / (own + others)
    # `bend` is the entropy's least curvature on the way.
    bend = distance = 0.0
    for column in range(int(classes)):
        dual, target = duals[column], margins[column] * scale
        largest = 1 - min(dual, target) if column == label else max(dual, target)
        bend += (target - dual) ** 2 / (largest + 1e-300)
        distance += (target - dual) ** 2
        margins[column] = target
    length = bend / (bend + norm * distance + 1e-300)
    for column in range(int(classes)):
        updated[column] = duals[column] + length * (margins[column] - duals[column])
    return length


def _softmax_gap(classes: float, duals: Array, targets: Array, signs: Array) -> float:
    # The Kullback-Leibler divergence, to second order.
    gap = 0.0
    for column in range(int(classes)):
        middle = 0.5 * (duals[column] + targets[column])
        middle = 1 - middle if signs[column] > 0 else middle
        gap += 0.5 * (duals[column] - targets[column]) ** 2 / max(middle, 1e-300)
    return gap


def _softmax_earning(dual: float, sign: float) -> float:
    probability = 1 - dual if sign > 0 else dual
    return -probability * math.log(probability) if probability > 0 else 0.0


class Softmax(CertifiedLoss):
    """`log(sum(exp(scores))) - scores[label]`.

    Everything is computed from the wrong classes' probabilities, which stay accurate when the
    right one rounds to 1.
    """

    coupled = True
    scalar_dual = ScalarDual(_softmax_step, _softmax_gap, _softmax_earning)
    typical_curvature = 0.25

    def value(self, ops: Ops, scores: Array, signs: Array) -> Array:
        return _Masses(ops, scores, signs).value()

    def expand(
        self, ops: Ops, scores: Array, signs: Array, *smoothing: Array
    ) -> tuple[Array, Array]:
        return _Masses(ops, scores, signs).expansion()

    def value_and_expansion(
        self, ops: Ops, scores: Array, signs: Array, *smoothing: Array
    ) -> tuple[Array, Array, Array]:
        masses = _Masses(ops, scores, signs)
        return masses.value(), *masses.expansion()

    def feasible(self, ops: Ops, slopes: Array, signs: Array) -> Array:
        right = ops.maximum(signs, 0)
        wrong = ops.maximum(slopes, 0) * (1 - right)
        total = ops.row_sum(wrong)
        return (wrong - total * right) * (1 / ops.maximum(total, 1))

    def conjugate(self, ops: Ops, slopes: Array, signs: Array) -> Array:
        wrong = ops.maximum(slopes, 0)
        own = x_log_complement(ops, ops.row_sum(wrong))
        return x_log_x(ops, wrong) + ops.maximum(signs, 0) * own


class _Masses:
    """The classes' probabilities, before they are scaled to sum to 1."""

    def __init__(self, ops: Ops, scores: Array, signs: Array) -> None:
        self._ops, self._right = ops, ops.maximum(signs, 0)
        self._shifted = scores - ops.row_max(scores)
        # Subnormal floats would slow every product that follows.
        self._all = ops.exp(ops.maximum(self._shifted, -60))
        self._wrong = self._all * (1 - self._right)
        self._wrong_total = ops.row_sum(self._wrong)

    def value(self) -> Array:
        ops = self._ops
        own = ops.row_sum(self._shifted * self._right)
        return self._right * (ops.log1p(self._wrong_total + (ops.exp(own) - 1)) - own)

    def expansion(self) -> tuple[Array, Array]:
        scale = 1 / self._ops.row_sum(self._all)
        return (self._wrong - self._wrong_total * self._right) * scale, self._all * scale
