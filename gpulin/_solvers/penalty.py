"""Everything that Newton's method asks of the penalty.

The L1 norm has no curvature to offer, so it is solved as a run of smooth problems, by the augmented
Lagrangian method: its slope becomes `clip(anchor + sharpness * w, -l1, l1)`, and the anchor moves
to that slope between problems. A weight whose slope is not clipped is zero in the solution.
"""

import numpy as np

from gpulin._arrays import Array, Ops
from gpulin._solvers.problem import Problem

# Keeps the Hessian regular when more weights are in use than the rows can determine.
_DAMPING = 1e-6


class Penalty:
    """`|w|**2 / 2`."""

    smooth = True

    def __init__(self, problem: Problem) -> None:
        self._problem, self._backend = problem, problem.backend
        self.curvature = problem.penalised

    def expand(self, weights: Array, gradient: Array, sums: Array) -> None:
        """Add its slope to the loss's gradient, and fill its rows of Newton's sums."""
        operands = (gradient, weights, self._problem.penalised)
        self._backend.apply(_add_weights, *operands, out=[gradient], sums=sums[:2])

    def aim(self, weights: Array, direction: Array, gradient: Array, sums: Array) -> None:
        """Sum the objective's slope along a line, and the penalty's slope and curvature."""
        operands = (direction, weights, gradient, self._problem.penalised)
        self._backend.apply(_line_terms, *operands, sums=sums)

    def bend(self, weights: Array, direction: Array, lengths: Array, sums: Array) -> None:
        """Renew the last two of those sums, so that they hold near `lengths`."""

    def move_anchor(self, moving: Array, sharpness: Array) -> None:
        raise NotImplementedError

    def solution(self, weights: Array) -> Array:
        return weights


class SparsePenalty(Penalty):
    """`l1 * sum(|w|) + (1 - l1) * |w|**2 / 2`."""

    smooth = False

    def __init__(self, problem: Problem, weights: Array) -> None:
        super().__init__(problem)
        xp, matrix = self._backend.xp, problem.matrix
        squares = np.append(matrix.column_squares, matrix.shape[0] * problem.bias**2)[:, None]
        scales = squares * problem.costs.mean(axis=0) * problem.loss.typical_curvature
        self._scales = self._backend.from_host(np.where(scales > 1e-30, scales, 1), weights.dtype)
        self._sharpness = xp.ones((1, problem.count), dtype=weights.dtype)
        self._anchor, self._slopes, self.curvature = (xp.empty_like(weights) for _ in range(3))
        self._anchored = False
        self._sums = xp.empty((4, problem.count), dtype=xp.float64)

    @property
    def _smoothing(self) -> tuple[Array, ...]:
        problem = self._problem
        return self._anchor, self._scales, self._sharpness, problem.penalised, problem.l1

    def expand(self, weights: Array, gradient: Array, sums: Array) -> None:
        xp, l1 = self._backend.xp, self._problem.l1
        if not self._anchored:
            self._anchor[...], self._anchored = xp.clip(-gradient, -l1, l1), True
        out = [gradient, self._slopes, self.curvature]
        self._backend.apply(
            _smoothed, weights, gradient, *self._smoothing, out=out, sums=self._sums
        )
        sums[0], sums[4], norm, gradient_norm = self._sums
        if l1 < 1:
            sums[1] = gradient_norm / (1 - l1)
        else:  # the certificate will scale the dual point down by this share
            excess = xp.max(xp.abs(gradient), axis=None if self._problem.loss.coupled else 0)
            sums[1] = excess * (norm + xp.clip(excess, 0, 1) * sums[2])

    def bend(self, weights: Array, direction: Array, lengths: Array, sums: Array) -> None:
        self._backend.apply(_bent, weights, direction, lengths, *self._smoothing, sums=sums)

    def move_anchor(self, moving: Array, sharpness: Array) -> None:
        self._anchor[...] = self._backend.xp.where(moving > 0, self._slopes, self._anchor)
        self._sharpness = sharpness

    def solution(self, weights: Array) -> Array:
        thresholded = self._backend.xp.empty_like(weights)
        self._backend.apply(_thresholded, weights, *self._smoothing, out=[thresholded])
        return thresholded


def _add_weights(_ops: Ops, gradient: Array, weights: Array, penalised: Array) -> tuple[Array, ...]:
    covered = penalised * weights
    gradient = gradient + covered
    return gradient, 0.5 * covered * weights, 0.5 * gradient * gradient


def _line_terms(
    _ops: Ops, direction: Array, weights: Array, gradient: Array, penalised: Array
) -> tuple[Array, ...]:
    covered = penalised * direction
    return gradient * direction, covered * weights, covered * direction


def _derivatives(
    ops: Ops,
    weights: Array,
    anchor: Array,
    scales: Array,
    sharpness: Array,
    penalised: Array,
    l1: Array,
) -> tuple[Array, ...]:
    """The smoothed norm's slope; the whole penalty's slope and curvature; and where it is zero."""
    rate = scales * sharpness
    pull = anchor + rate * weights
    slope, held = penalised * ops.minimum(ops.maximum(pull, -l1), l1), ops.abs(pull) < l1
    l2 = penalised * (1 - l1)
    return slope, slope + l2 * weights, penalised * rate * held + l2, held & (penalised > 0)


def _smoothed(ops: Ops, weights: Array, gradient: Array, *smoothing: Array) -> tuple[Array, ...]:
    _, scales, _, penalised, l1 = smoothing
    slope, whole_slope, curvature, _ = _derivatives(ops, weights, *smoothing)
    gradient, size = gradient + whole_slope, penalised * ops.abs(weights)
    value = size * (l1 + 0.5 * (1 - l1) * size)
    sums = (value, l1 * size - slope * weights, size, 0.5 * gradient * gradient)
    return gradient, slope, curvature + _DAMPING * scales, *sums


def _bent(
    ops: Ops, weights: Array, direction: Array, lengths: Array, *smoothing: Array
) -> tuple[Array, Array]:
    _, slope, curvature, _ = _derivatives(ops, weights + lengths * direction, *smoothing)
    bend = curvature * direction * direction
    return slope * direction - lengths * bend, bend


def _thresholded(ops: Ops, weights: Array, *smoothing: Array) -> tuple[Array]:
    return (ops.where(_derivatives(ops, weights, *smoothing)[3], 0, weights),)
