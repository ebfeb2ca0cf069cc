"""The loss of multinomial logistic regression."""

from gpulin._arrays import Array, Ops
from gpulin._losses import softmax_dual
from gpulin._losses.logistic import MAX_EXPONENT, x_log_complement, x_log_x
from gpulin._losses.simplex import SimplexLoss


class Softmax(SimplexLoss):
    """`log(sum(exp(scores))) - scores[label]`.

    Everything is computed from the wrong classes' probabilities, which stay accurate when the
    right one rounds to 1. The curvature is the probabilities.
    """

    typical_curvature = 0.25
    _dual = softmax_dual

    def value(self, ops: Ops, scores: Array, targets: Array) -> Array:
        return _Exponentials(ops, scores, targets).value()

    def derivatives(
        self, ops: Ops, scores: Array, targets: Array, *smoothing: Array
    ) -> tuple[Array, Array]:
        return _Exponentials(ops, scores, targets).derivatives()

    def value_and_derivatives(
        self, ops: Ops, scores: Array, targets: Array, *smoothing: Array
    ) -> tuple[Array, Array, Array]:
        exponentials = _Exponentials(ops, scores, targets)
        return exponentials.value(), *exponentials.derivatives()

    def hessian_diagonal(self, ops: Ops, weighted_curvature: Array, costs: Array) -> Array:
        return weighted_curvature * ops.abs(
            1 - weighted_curvature * (1 / ops.maximum(costs, 1e-37))
        )

    def conjugate(self, ops: Ops, duals: Array, targets: Array) -> Array:
        wrong = ops.maximum(duals, 0)
        own = x_log_complement(ops, ops.row_sum(wrong))
        return x_log_x(ops, wrong) + ops.maximum(targets, 0) * own

    def log_probability(self, ops: Ops, scores: Array) -> Array:
        return scores


class _Exponentials:
    """The classes' probabilities, before they are scaled to sum to 1."""

    def __init__(self, ops: Ops, scores: Array, targets: Array) -> None:
        self._ops, self._right = ops, ops.maximum(targets, 0)
        self._shifted = scores - ops.row_max(scores)
        self._all = ops.exp(ops.maximum(self._shifted, -MAX_EXPONENT))
        self._wrong = self._all * (1 - self._right)
        self._wrong_total = ops.row_sum(self._wrong)

    def value(self) -> Array:
        ops = self._ops
        own = ops.row_sum(self._shifted * self._right)
        return self._right * (ops.log1p(self._wrong_total + (ops.exp(own) - 1)) - own)

    def derivatives(self) -> tuple[Array, Array]:
        scale = 1 / self._ops.row_sum(self._all)
        return (self._wrong - self._wrong_total * self._right) * scale, self._all * scale
