"""Step sizes for SGD that need no tuning, because they follow the data's own scale."""

import numpy as np

from gpulin._arrays import Array, Matrix
from gpulin._solvers.minibatch.scale import OUTLIER_LENGTH, Measurement, row_lengths

# Steps shrink with the root of the rows seen, in units of this many, which averages out noise.
_ROWS_PER_DECAY = 25_000


def first_step_size(measured: Measurement, batch_size: int, curvature: float) -> float:
    """The inverse of a batch's expected curvature: one row's own, plus what the rest share."""
    scale, own = measured.scale, measured.own_curvature
    total = curvature * scale.cost * (own + (batch_size - 1) * min(scale.shared_curvature, own))
    return 1 / total if total > 0 else 1.0


def decayed_step_size(first: float, alpha: float, rows_seen: int) -> float:
    return first / (np.sqrt(1 + rows_seen / _ROWS_PER_DECAY) + first * alpha * rows_seen)


def longest_steps(matrix: Matrix, measured: Measurement, curvature: float) -> Array:
    """(n, 1): the step times cost at which each row would start to overshoot."""
    lengths, xp = row_lengths(matrix, measured.pace) + 1e-30, matrix.backend.xp
    # Just to fit an outlier, the weights would have to give up all that they have along it.
    excess = xp.maximum(lengths / (OUTLIER_LENGTH * measured.own_curvature + 1e-30), 1)
    return (1 / (curvature * lengths) / excess**0.5).astype(matrix.dtype)
