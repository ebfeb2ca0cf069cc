"""Step sizes for SGD that need no tuning, because they follow the data's own scale."""

from typing import NamedTuple

import numpy as np

from gpulin._arrays import Array, Matrix

# About as many as a language has function words, which would otherwise set everyone's step.
_DAMPED_FEATURES = 256
# Enough to measure the frequent features, which are the ones that matter here.
_MIN_MEASURED_ROWS = 2048
# The top eigenvalue is mostly the rows' shared mean, which a small, short run finds.
_SAMPLE_ROWS, _POWER_ITERATIONS = 512, 3
# Steps shrink with the root of the rows seen, in units of this many, which averages out noise.
_ROWS_PER_DECAY = 25_000


class Scale(NamedTuple):
    """Means over the rows seen so far, so that one odd chunk of a stream doesn't set the pace."""

    squares: np.ndarray
    """Of each feature."""
    shared_curvature: float
    cost: float


def measure_scale(
    matrix: Matrix,
    rows: np.ndarray,
    costs: Array,
    earlier: Scale | None,
    rows_seen: int,
    fit_intercept: bool,
) -> tuple[Scale, np.ndarray]:
    """The scale once the training `rows` have joined it, and the features' rates under it."""
    if len(rows) < matrix.shape[0]:  # rows that are held out, or have no weight, get no say
        count = min(len(rows), max(_MIN_MEASURED_ROWS, len(rows) // 8))
        matrix = matrix.take_rows(np.sort(rows)[np.arange(count) * len(rows) // count])
        matrix.prepare()
    new = 1.0 if earlier is None else len(rows) / (len(rows) + rows_seen)
    earlier = earlier or Scale(np.zeros(matrix.shape[1]), 0.0, 0.0)
    squares = (1 - new) * earlier.squares + new * matrix.feature_squares / matrix.shape[0]
    rates = _feature_rates(squares, fit_intercept)
    shared = (1 - new) * earlier.shared_curvature + new * _shared_curvature(matrix, rates)
    cost = (1 - new) * earlier.cost + new * float(costs.mean(axis=0).max())
    return Scale(squares, shared, cost), rates


def carry_over(earlier: Scale | None, scale: Scale) -> float:
    """A factor for weights learnt on rows far shorter than these, which made them far too large."""
    before, now = (0 if earlier is None else earlier.squares.sum()), scale.squares.sum()
    return float(np.sqrt(4 * before / now)) if 0 < 4 * before < now else 1.0


def _feature_rates(squares: np.ndarray, fit_intercept: bool) -> np.ndarray:
    """(d + 1,) factors that slow the heaviest features, and the intercept, to a common pace."""
    used = squares[squares > 0]
    if not len(used):
        return np.append(np.ones(len(squares)), float(fit_intercept))
    rank = len(used) - 1 - min(_DAMPED_FEATURES, len(used) * 3 // 4)
    pace = np.partition(used, rank)[rank]
    return np.append(pace / np.maximum(squares, pace), pace * fit_intercept)


def first_step_size(scale: Scale, rates: np.ndarray, batch_size: int, curvature: float) -> float:
    """The inverse of a batch's expected curvature: one row's own, plus what the rest share."""
    own = float(scale.squares @ rates[:-1] + rates[-1])
    total = curvature * scale.cost * (own + (batch_size - 1) * min(scale.shared_curvature, own))
    return 1 / total if total > 0 else 1.0


def decayed_step_size(first: float, alpha: float, rows_seen: int) -> float:
    return first / (np.sqrt(1 + rows_seen / _ROWS_PER_DECAY) + first * alpha * rows_seen)


def _shared_curvature(matrix: Matrix, rates: np.ndarray) -> float:
    """The top eigenvalue of the rows' mean outer product, by power iteration on a sample."""
    backend, (rows, features) = matrix.backend, matrix.shape
    xp = backend.xp
    count = min(rows, _SAMPLE_ROWS)
    sample = matrix if count == rows else matrix.take_rows(np.arange(count) * rows // count)
    scale = backend.from_host(rates[:-1, None] / count, matrix.dtype)
    vector = backend.from_host(np.random.default_rng(0).uniform(0, 1, (count, 1)), matrix.dtype)
    image = xp.empty((features, 1), dtype=matrix.dtype)
    norm = xp.linalg.vector_norm(vector)
    for _ in range(_POWER_ITERATIONS):
        vector /= norm + 1e-37
        sample.transposed_product(vector, image)
        image *= scale
        sample.product(image, vector)
        norm = xp.linalg.vector_norm(xp.astype(vector, xp.float64))
    return float(norm) + float(rates[-1])
