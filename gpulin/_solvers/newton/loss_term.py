"""All that Newton's method asks of the rows, as steps for `Rows.run`.

A step reads its shard, its own cached arrays and its arguments, and nothing else. The weights can
rebuild the cache, so sums may come from any number of shards.
"""

import functools

import numpy as np

from gpulin._arrays import Array, CsrParts, Ops
from gpulin._arrays.interface import take_run
from gpulin._losses import CertifiedLoss
from gpulin._solvers.certificate import DualPoint
from gpulin._solvers.newton.sampling import Sampler, shortening
from gpulin._solvers.shard import Shard

# Besides its outputs, a dense product's two reads of a row cost about this many more.
_OUTPUTS_IN_A_READ = 4
# A few rows this much longer than usual, squared, would set the axes, and soon have no curvature.
_OUTLYING_SQUARE = 64.0


class LossTerm:
    def __init__(self, shard: Shard, loss: CertifiedLoss, dtype: np.dtype) -> None:
        self._shard, self._loss, self.backend = shard, loss, shard.backend
        xp, shape = self.backend.xp, shard.targets.shape
        self._costs = shard.device_costs.astype(dtype, copy=False)
        self._scores = xp.zeros(shape, dtype=dtype)  # those of zero weights
        # A GPU works the curvature out faster than it reads it, which for softmax saves much room.
        is_lean = loss.coupled and loss.smooth and self.backend.fuses_formulas
        self._curvature: Array = None if is_lean else xp.empty_like(self._scores)
        self._normalisers = xp.empty((shape[0] * is_lean, 1), dtype=dtype)
        self._has_normalisers = False
        self._sampler = Sampler(shard.matrix, shape, self._costs)
        self._cells: CsrParts | None = None
        self._is_rough = False
        self._smoothing: tuple[Array, ...] = ()
        if not loss.smooth:
            self._smoothing = (xp.zeros_like(self._scores), xp.ones((1, shape[1]), dtype=dtype))

    @functools.cached_property
    def _scratch(self) -> Array:
        return self.backend.xp.empty_like(self._scores)

    @property
    def _terms(self) -> tuple[Array, ...]:
        return self._shard.device_targets, self._costs, self._loss, *self._smoothing

    def take_run(self, rows: slice) -> "LossTerm":
        """For a smooth loss. The scratch space makes room for it."""
        vars(self).pop("_scratch", None)
        part = LossTerm(self._shard.take_run(rows), self._loss, self._scores.dtype)
        part._scores = self._scores[rows]
        return part

    def restart(self, weights: Array) -> None:
        self._shard.scores(weights, self._scores)
        self._cells, self._has_normalisers = None, False

    def start_smoothing(self, warm: bool, duals: Array | None, sigma: Array) -> None:
        """A warm start without duals takes the middle of their range."""
        multipliers = self._smoothing[0]
        if warm:
            multipliers[...] = -0.5 * self._shard.device_targets if duals is None else duals
        self._smoothing = (multipliers, sigma)

    def update_multipliers(self, chosen: Array, sigma: Array) -> None:
        """The augmented Lagrangian's step, for the problems whose flag is 1."""
        multipliers = self._smoothing[0]
        self.backend.apply(_multipliers, self._scores, chosen, *self._terms, out=[multipliers])
        self._smoothing = (multipliers, sigma)

    def duals(self) -> Array:
        """The derivatives at the cached scores. They last until the next step."""
        self.backend.apply(_duals, self._scores, *self._terms, out=[self._scratch])
        return self._scratch

    def dual_point(self) -> DualPoint:
        return DualPoint(self._shard, self._loss, self.duals())

    def gradient(self, gradient: Array, sums: Array) -> None:
        """Also sum the loss, the Hessian's diagonal and, under smoothing, the rows' gaps."""
        out, sums = [self._scratch, self._curvature], sums[: 2 + bool(self._smoothing)]
        formula, out = (_lean_expansion, out[:1]) if self._curvature is None else (_expansion, out)
        self.backend.apply(formula, self._scores, *self._terms, out=out, sums=sums)
        self._shard.transposed_product(self._scratch, gradient)

    def freeze(self, running: Array) -> None:
        """Drop the curvature of problems whose flag is 0, so that products can skip their rows."""
        self._curvature *= running

    def allow_rounding(self, allowed: bool) -> None:
        """In the Hessian's products and Gram matrices, where it can cost only steps."""
        self._is_rough = allowed

    def _lean_terms(self) -> tuple[Array, ...]:
        if not self._has_normalisers:
            self._has_normalisers = True
            self.backend.apply(_normalisers, self._scores, out=[self._normalisers])
        return self._scores, self._normalisers, self._costs, self._loss

    def _sample(self, cuts: Array) -> float:
        """The share of a whole Hessian product that one costs from now on."""
        sampler, outputs = self._sampler, self._scores.shape[1]
        cost = self._shard.matrix.cell_cost(outputs) / (outputs + _OUTPUTS_IN_A_READ)
        if cost < 1:
            cost *= sampler.forecast(self._curvature_in(sampler.some_rows), cuts)
            if cost < 1:
                self._cells = sampler.sample(self._curvature_in(slice(None)), cuts)
        return min(cost, 1)

    def _curvature_in(self, rows: slice) -> Array:
        """An array for all the rows, which is right in these."""
        if self._curvature is not None:
            return self._curvature
        terms = take_run(self._lean_terms(), rows)
        self.backend.apply(_lean_curvature, *terms, out=[self._scratch[rows]])
        return self._scratch

    def hessian_product(self, direction: Array, out: Array) -> None:
        matrix, bias = self._shard.matrix, self._shard.bias
        if self._cells:
            matrix.cell_product(self._cells, self._loss.coupled, direction, bias, out)
            return
        hessian: tuple[Array, ...] = (self._loss.hessian_product, self._curvature)
        if self._curvature is None:
            hessian = (_lean_product, *self._lean_terms())
        with self.backend.rounding(self._is_rough):
            matrix.gram_product(direction, bias, out, self._scratch, *hessian)

    def find_diagonal(self) -> None:
        """Of each row's Hessian, for the calls of `gram` and `second_moments` that follow."""
        if self._curvature is None:
            self.backend.apply(_lean_diagonal, *self._lean_terms(), out=[self._scratch])
        else:
            self.backend.apply(
                _diagonal, self._curvature, self._costs, self._loss, out=[self._scratch]
            )

    def first_moments(self, cuts: Array | None, out: Array, work: Array) -> None:
        """For each output, the sum of the rows, with a last feature of 1, by that diagonal.

        With `cuts`, the Hessian is a sample until the weights move, if that is cheaper. `work` is
        the number of entries of `X` in a whole product of the same cost.
        """
        work[...] = self._shard.matrix.entries * (1 if cuts is None else self._sample(cuts))
        if self._cells:
            self._shard.matrix.cell_product(self._cells, self._loss.coupled, None, 1.0, out)
            return
        self.find_diagonal()
        with self.backend.rounding(self._is_rough):
            self._shard.matrix.biased_transposed_product(self._scratch, 1.0, out)

    def second_moments(self, weighted: bool, sample_size: int, out: Array) -> None:
        """Roughly the Gram matrix of those rows, perhaps weighted by all outputs' diagonals."""
        matrix = self._shard.matrix
        if weighted:
            weights = self._scratch.sum(axis=1)
        else:
            matrix = matrix.source or matrix
            weights = shortening(matrix, _OUTLYING_SQUARE)[:, 0].astype(out.dtype)
        with self.backend.rounding(self._is_rough):
            out[...] = matrix.gram(weights, 1.0, sample_size)

    def gram(self, output: int | None, sample_size: int, out: Array) -> None:
        """Roughly one output's block of the Hessian, or the sum of them all."""
        weights = self._scratch.sum(axis=1) if output is None else self._scratch[:, output]
        with self.backend.rounding(self._is_rough):
            out[...] = self._shard.matrix.gram(weights, self._shard.bias, sample_size)

    def set_direction(self, direction: Array) -> None:
        """Cache its scores, so that a line search reads no more of `X`."""
        self._shard.scores(direction, self._scratch)

    def line_derivatives(self, lengths: Array, sums: Array) -> None:
        """Sum the loss's first and second derivatives along the line, at each problem's length."""
        operands = (self._scores, self._scratch, lengths, *self._terms)
        self.backend.apply(_line_derivatives, *operands, sums=sums)

    def advance(self, lengths: Array) -> None:
        self.backend.apply(moved, self._scores, self._scratch, lengths, out=[self._scores])
        self._cells, self._has_normalisers = None, False


def moved(_ops: Ops, start: Array, direction: Array, lengths: Array) -> tuple[Array]:
    return (start + lengths * direction,)


def _duals(
    ops: Ops, scores: Array, targets: Array, _costs: Array, loss: CertifiedLoss, *smoothing: Array
) -> tuple[Array]:
    return loss.derivatives(ops, scores, targets, *smoothing)[:1]


def _multipliers(ops: Ops, scores: Array, chosen: Array, *terms: Array) -> tuple[Array]:
    return (ops.where(chosen > 0, _duals(ops, scores, *terms)[0], terms[-2]),)


def _expansion(
    ops: Ops, scores: Array, targets: Array, costs: Array, loss: CertifiedLoss, *smoothing: Array
) -> tuple[Array, ...]:
    value, duals, curvature = loss.value_and_derivatives(ops, scores, targets, *smoothing)
    curvature = costs * curvature
    results = (
        costs * duals,
        curvature,
        costs * value,
        loss.hessian_diagonal(ops, curvature, costs),
    )
    if not smoothing:  # a true derivative leaves no gap in its row
        return results
    return *results, costs * (value + loss.conjugate(ops, duals, targets) - duals * scores)


def _lean_expansion(ops: Ops, *operands: Array) -> tuple[Array, ...]:
    residuals, _, *sums = _expansion(ops, *operands)
    return residuals, *sums


def _diagonal(ops: Ops, curvature: Array, costs: Array, loss: CertifiedLoss) -> tuple[Array]:
    return (loss.hessian_diagonal(ops, curvature, costs),)


def _normalisers(ops: Ops, scores: Array) -> tuple[Array]:
    """With these, a row's probabilities take no sweep of their own."""
    top = ops.row_max(scores)
    return (top + ops.log(ops.row_sum(ops.exp(scores - top))),)


def _lean_curvature(
    ops: Ops, scores: Array, normalisers: Array, costs: Array, _loss: CertifiedLoss
) -> tuple[Array]:
    return (costs * ops.exp(scores - normalisers),)


def _lean_product(ops: Ops, change: Array, *terms: Array) -> Array:
    return terms[-1].hessian_product(ops, change, *_lean_curvature(ops, *terms))


def _lean_diagonal(ops: Ops, *terms: Array) -> tuple[Array]:
    return _diagonal(ops, *_lean_curvature(ops, *terms), *terms[-2:])


def _line_derivatives(
    ops: Ops,
    scores: Array,
    change: Array,
    lengths: Array,
    targets: Array,
    costs: Array,
    loss: CertifiedLoss,
    *smoothing: Array,
) -> tuple[Array, Array]:
    duals, curvature = loss.derivatives(ops, scores + lengths * change, targets, *smoothing)
    weighted = costs * change
    return weighted * duals, weighted * loss.hessian_product(ops, change, curvature)
