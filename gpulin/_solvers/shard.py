"""Everything that Newton's method asks of the rows, as steps whose results are sums over rows.

A step reads the shard's rows, its own cached state and its arguments, and nothing else. Every
state can be rebuilt from the weights by `restart`, so sums may come from any number of shards.
"""

from typing import ClassVar

import numpy as np

from gpulin._arrays import Array, Ops
from gpulin._losses import CertifiedLoss
from gpulin._solvers.certificate import Certificate, DualPoint, certify
from gpulin._solvers.problem import Problem


class Shard:
    # Each step, and how many of its last arguments it fills with sums.
    STEPS: ClassVar[dict[str, int]] = {
        **dict.fromkeys(("restart", "guess_slopes", "freeze", "move_anchor", "aim", "advance"), 0),
        **dict.fromkeys(("open_dual", "balance", "shrink"), 0),
        **dict.fromkeys(("hessian_product", "line_derivatives", "gram", "imbalance", "pull"), 1),
        **dict.fromkeys(("expand", "row_terms"), 2),
    }

    def __init__(self, problem: Problem, dtype: np.dtype) -> None:
        self.problem, self.dtype = problem, dtype
        self._backend, self._loss = problem.backend, problem.loss
        xp, shape = self._backend.xp, problem.signs.shape
        self._signs = problem.device_signs
        self._costs = xp.astype(problem.device_costs, dtype, copy=False)
        self._scores = xp.zeros(shape, dtype=dtype)  # those of zero weights
        self.slopes, self.curvature, self._scratch = (xp.empty_like(self._scores) for _ in range(3))
        self._column_sums = xp.empty((1, shape[1]), dtype=xp.float64)
        self._smoothing: tuple[Array, ...] = ()
        if not self._loss.smooth:
            self._smoothing = (xp.zeros(shape, dtype=dtype), xp.ones((1, shape[1]), dtype=dtype))

    def restart(self, weights: Array) -> None:
        self.problem.scores(weights, self._scores)

    def guess_slopes(self, earlier: Array | None) -> None:
        """Without duals, take the middle of their range for the rows on the margin."""
        self.slopes[...] = -0.5 * self._signs if earlier is None else earlier

    def certify(self, weights: Array) -> Certificate:
        return certify(self.problem, weights, self.slopes)

    def open_dual(self, weights: Array) -> None:
        """Offer a certificate's steps, for a caller that sums them over several shards."""
        dual = DualPoint(self.problem, weights, self.slopes)
        self.imbalance, self.balance, self.pull = dual.imbalance, dual.balance, dual.pull
        self.shrink, self.row_terms = dual.shrink, dual.row_terms

    def gram(self, column: int | None, sample_size: int, out: Array) -> None:
        """Roughly one column's block of the loss's Hessian, or the sum of them all."""
        xp = self._backend.xp
        curvature = self.curvature if column is None else self.curvature[:, column : column + 1]
        if self._loss.coupled:
            given, curvature = curvature, xp.empty(curvature.shape, dtype=self.dtype)
            self._backend.apply(_coupled_diagonal, given, self._costs, out=[curvature])
        weights = xp.sum(curvature, axis=1) if column is None else curvature[:, 0]
        out[...] = self.problem.matrix.gram(weights, self.problem.bias, sample_size)

    def expand(self, gradient: Array, sums: Array) -> None:
        """Give the loss's gradient, and sums of the loss, the curvature and the rows' gaps."""
        operands = (self._scores, self._signs, self._costs, self._loss, *self._smoothing)
        out = [self.slopes, self._scratch, self.curvature]
        self._backend.apply(
            _expansion, *operands, out=out, sums=sums[: 2 + (not self._loss.smooth)]
        )
        self.problem.transposed_product(self._scratch, gradient, self._column_sums)

    def freeze(self, running: Array) -> None:
        """Drop the curvature of problems whose flag is 0, so that products can skip their rows."""
        self.curvature *= running

    def move_anchor(self, moving: Array, sharpness: Array) -> None:
        """For the flagged problems, take the augmented Lagrangian's step on its multipliers."""
        anchor = self._smoothing[0]
        self._backend.apply(_choose, anchor, self.slopes, moving, out=[anchor])
        self._smoothing = (anchor, sharpness)

    def hessian_product(self, direction: Array, out: Array) -> None:
        problem, coupled, scratch = self.problem, self._loss.coupled, self._scratch
        matrix = problem.matrix
        if not matrix.fused_curved_product(direction, problem.bias, self.curvature, coupled, out):
            matrix.product(direction[:-1], scratch)
            operands = (scratch, direction[-1:], problem.bias, self.curvature, coupled)
            self._backend.apply(_curved_scores, *operands, out=[scratch])
            problem.transposed_product(scratch, out, self._column_sums)

    def aim(self, direction: Array) -> None:
        """Cache the direction's scores, so that a line search reads no more of `X`."""
        self.problem.scores(direction, self._scratch)

    def line_derivatives(self, lengths: Array, sums: Array) -> None:
        """Sum the loss's first and second derivatives along the line, at each problem's length."""
        operands = (self._scores, self._scratch, lengths, self._signs, self._costs, self._loss)
        self._backend.apply(_line_derivatives, *operands, *self._smoothing, sums=sums)

    def advance(self, lengths: Array) -> None:
        self._backend.apply(moved, self._scores, self._scratch, lengths, out=[self._scores])


def moved(_ops: Ops, start: Array, direction: Array, lengths: Array) -> tuple[Array]:
    return (start + lengths * direction,)


def _coupled_diagonal(ops: Ops, curvature: Array, costs: Array) -> tuple[Array]:
    return (ops.maximum(curvature * (1 - curvature / ops.maximum(costs, 1e-37)), 0),)


def _choose(ops: Ops, old: Array, new: Array, flags: Array) -> tuple[Array]:
    return (ops.where(flags > 0, new, old),)


def _expansion(
    ops: Ops, scores: Array, signs: Array, costs: Array, loss: CertifiedLoss, *smoothing: Array
) -> tuple[Array, ...]:
    value, slopes, curvature = loss.value_and_expansion(ops, scores, signs, *smoothing)
    weighted = costs * curvature
    diagonal = weighted * (1 - curvature) if loss.coupled else weighted
    results = (slopes, costs * slopes, weighted, costs * value, diagonal)
    if loss.smooth:  # a true slope leaves no gap in its row
        return results
    return *results, costs * (value + loss.conjugate(ops, slopes, signs) - slopes * scores)


def _centred(ops: Ops, scores: Array, curvature: Array) -> Array:
    return scores - ops.row_sum(curvature * scores) / ops.maximum(ops.row_sum(curvature), 1e-37)


def _curved_scores(
    ops: Ops, products: Array, intercept: Array, bias: Array, curvature: Array, coupled: bool
) -> tuple[Array]:
    scores = products + bias * intercept
    return (curvature * (_centred(ops, scores, curvature) if coupled else scores),)


def _line_derivatives(
    ops: Ops,
    scores: Array,
    change: Array,
    lengths: Array,
    signs: Array,
    costs: Array,
    loss: CertifiedLoss,
    *smoothing: Array,
) -> tuple[Array, Array]:
    slopes, curvature = loss.expand(ops, scores + lengths * change, signs, *smoothing)
    if loss.coupled:
        change = _centred(ops, change, curvature)
    weighted = costs * change
    return weighted * slopes, weighted * change * curvature
