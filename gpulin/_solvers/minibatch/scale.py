"""What SGD knows of the rows seen so far, and the pace of each feature that follows from it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpulin._arrays import (
    COMMON_SHARE,
    NO_MOMENTS,
    Array,
    Matrix,
    Moments,
    common_moments,
    evenly_spaced,
    sample_rows,
)
from gpulin._solvers.minibatch.rule import UpdateRule
from gpulin._solvers.minibatch.steps import Pace

# About as many as a language has function words, which would otherwise set everyone's step.
_DAMPED_FEATURES = 256
# Enough to measure the frequent features, which are the ones that matter here.
_MIN_MEASURED_ROWS = 2048
# The top eigenvalue is mostly the rows' shared mean, which a small, short run finds.
SAMPLE_ROWS, _POWER_ITERATIONS = 512, 3
# An outlier's squared length is this many times that of all but this share of the rows.
OUTLIER_LENGTH, _OUTLIER_SHARE = 25, 0.01
# Among fewer rows, the long one may be the usual one.
_MIN_ROWS_FOR_OUTLIERS = 4
# Fewer values than this say too little of a feature's mean and spread.
_MIN_VALUES = 16
# Centring costs time, so it starts only if the mean row is further from zero than from a usual row,
# or this many standard deviations. It then takes in every feature whose mean is of any account.
_FAR_FROM_ZERO, _CENTRED_FROM = 8, 0.3
# A common feature is sped up until its variance is within this factor of the others'.
_PACE_SLACK = 4


class Scale(NamedTuple):
    """Means over the rows seen so far, so that one odd chunk of a stream doesn't set the pace."""

    squares: np.ndarray
    """Of each feature."""
    shared_curvature: float
    cost: float
    common: Moments

    def plain(self) -> tuple[Any, ...]:
        """As it is saved."""
        return (*self[:3], *self.common)

    @classmethod
    def from_plain(cls, saved: Sequence[Any]) -> "Scale":
        """Older models have no moments, and go on as if their means had been zero."""
        return cls(saved[0], saved[1], saved[2], Moments(*saved[3:] or NO_MOMENTS))


class Measurement(NamedTuple):
    scale: Scale
    pace: Pace
    own_curvature: float
    """A row's mean squared length, under that pace."""
    carry_over: float
    """A factor for weights learnt on rows far shorter than these, which made them far too large."""
    is_uneven: bool
    """Whether some rows may be far longer than the rest, under that pace."""


def measure(
    matrix: Matrix,
    rows: np.ndarray,
    mean_cost: float,
    earlier: Scale | None,
    rows_seen: int,
    rule: UpdateRule,
) -> Measurement:
    """The scale once the training `rows` have joined it."""
    before = earlier or Scale(np.zeros(matrix.shape[1]), 0.0, 0.0, NO_MOMENTS)
    rows_seen *= earlier is not None
    pace, own_before = Pace(np.append(np.ones(matrix.shape[1]), 0)), 0.0
    if before.squares.any():
        pace, own_before = _pace(before.squares, before.common, NO_MOMENTS, rows_seen, rule)
    seen = rows_seen + len(rows)
    usual, outliers, cut = _set_outliers_apart(matrix, rows, pace, own_before, seen)
    squares = before.squares * (rows_seen / seen)
    common, latest, sample = before.common, NO_MOMENTS, None
    if len(usual):
        if len(usual) < matrix.shape[0]:  # rows that are held out, or have no weight, get no say
            count = max(_MIN_MEASURED_ROWS, len(usual) // 8)
            matrix = _prepared(matrix, np.sort(usual)[evenly_spaced(len(usual), count)])
        squares += matrix.feature_squares * (len(usual) / matrix.shape[0] / seen)
        sample = sample_rows(matrix, SAMPLE_ROWS)
        latest = common_moments(sample)
        common = common.blend(latest, len(rows) / seen) if rows_seen else latest
        is_kept = common.shares >= COMMON_SHARE
        is_kept[np.searchsorted(common.features, latest.features)] = True
        common = common.take(is_kept)
    if outliers is not None:
        # In a feature that only outliers have, their size is the usual one.
        squares += np.where(squares > 0, cut, 1) * outliers / seen

    pace, own = _pace(squares, common, latest, seen, rule)
    shared, cost, new = before.shared_curvature, before.cost, len(rows) / seen
    if sample:
        shared += new * (shared_curvature(sample, pace) - shared)
    cost += new * (mean_cost - cost)
    carry_over = 1.0
    if 0 < 4 * before.squares.sum() < squares.sum():
        # Under the pace, a few features that have grown count for no more than any others.
        carry_over = min(1.0, float(np.sqrt(4 * own_before / own)))
    # A value that the sample missed may be far from a small variance, or from a remote centre.
    is_remote = pace.centres**2 @ pace.rates[pace.centred] > OUTLIER_LENGTH * own
    is_uneven = outliers is not None or is_remote or pace.rates[:-1].max() > _PACE_SLACK
    return Measurement(Scale(squares, shared, cost, common), pace, own, carry_over, is_uneven)


def _prepared(matrix: Matrix, rows: np.ndarray) -> Matrix:
    taken = matrix.take_rows(rows)
    taken.prepare()
    return taken


def row_lengths(matrix: Matrix, pace: Pace) -> Array:
    """(n, 1): each row's squared length under the pace, with the intercept's feature."""
    backend, rates = matrix.backend, pace.rates[:-1, None]
    # Centring cancels most digits of a length.
    dtype = np.float64 if len(pace.centred) else matrix.dtype
    lengths = matrix.row_squares(backend.from_host(rates, dtype))
    if len(pace.centred):
        pull, products = np.zeros(rates.shape), backend.xp.empty_like(lengths)
        pull[pace.centred] = rates[pace.centred] * pace.centres[:, None]
        matrix.product(backend.from_host(pull), products)
        lengths = abs(lengths - 2 * products + float(pace.centres @ pull[pace.centred, 0]))
    return lengths + float(pace.rates[-1])


def _set_outliers_apart(
    matrix: Matrix, rows: np.ndarray, pace: Pace, usual: float, seen: int
) -> tuple[np.ndarray, np.ndarray | None, float]:
    """The other rows, the outliers' sums of squares by feature, and a factor to cut those down."""
    backend = matrix.backend
    lengths = row_lengths(matrix, pace)[backend.from_host(rows), 0]
    rank = len(rows) - 1 - max(int(_OUTLIER_SHARE * seen), seen >= _MIN_ROWS_FOR_OUTLIERS)
    if rank >= 0:
        usual = max(usual, float(backend.xp.sort(lengths)[rank]))
    longest = OUTLIER_LENGTH * usual
    if not 0 < longest < float(lengths.max()):
        return rows, None, 1.0
    is_outlier = lengths > longest
    cut = longest / float(lengths[is_outlier].mean())
    is_outlier = backend.to_host(is_outlier)
    return rows[~is_outlier], _prepared(matrix, rows[is_outlier]).feature_squares, cut


def _pace(
    squares: np.ndarray, common: Moments, latest: Moments, seen: int, rule: UpdateRule
) -> tuple[Pace, float]:
    """Rates that bring the heaviest features, the common ones and the intercept to one level.

    Also returns `Measurement.own_curvature`.
    """
    common = common.take(common.shares * seen >= _MIN_VALUES)
    variances, has_intercept = common.variances, bool(rule.intercept_rate)
    offsets = common.means**2 / (variances + 1e-300)
    is_far = offsets.sum() > min(_FAR_FROM_ZERO**2, len(offsets))
    is_centred = (offsets > _CENTRED_FROM**2) & (is_far and has_intercept)
    centred, spreads = common.take(is_centred), squares.copy()
    # What is left of a constant feature is rounding, so that keeps the rate of its full size.
    spreads[centred.features] = np.where(centred.variances, centred.variances, centred.squares)
    # These rows may have drifted from the mean, or from the scale.
    _, old, new = np.intersect1d(common.features, latest.features, True, return_indices=True)
    centres = common.means[old] * is_centred[old]
    sizes = spreads[common.features]
    now = latest.squares[new] - centres * (2 * latest.means[new] - centres)
    sizes[old] = np.maximum(sizes[old], now / _PACE_SLACK)
    spreads[centred.features] = sizes[is_centred]

    used = spreads[spreads > 0]
    level = _largest_but(used, min(_DAMPED_FEATURES, len(used) * 3 // 4)) if len(used) else 1.0
    rates = np.append(level / np.maximum(spreads, level), level * has_intercept)
    # A rare feature is not sped up: its small mean square hides values that would overshoot.
    least = _PACE_SLACK * (sizes + rule.alpha) + 1e-30 * level
    rates[common.features] *= np.maximum(level / least, 1)
    return Pace(rates, centred.features, centred.means), float(spreads @ rates[:-1] + rates[-1])


def _largest_but(values: np.ndarray, count: int) -> float:
    """A sample's answer is no larger, which rules out most of a million hashed features."""
    if len(sample := values[::32]) > 2 * count:
        values = values[values >= np.partition(sample, -1 - count)[-1 - count]]
    return float(np.partition(values, -1 - count)[-1 - count])


def shared_curvature(sample: Matrix, pace: Pace) -> float:
    """The top eigenvalue of the centred rows' mean outer product, by power iteration."""
    backend, (rows, features), dtype = sample.backend, sample.shape, sample.dtype
    xp, put = backend.xp, backend.from_host
    scale = put(pace.rates[:-1, None] / rows, dtype)
    vector = put(np.random.default_rng(0).uniform(0, 1, (rows, 1)), dtype)
    image = xp.empty((features, 1), dtype=dtype)
    centred, centres = put(pace.centred), put(pace.centres[:, None], dtype)
    norm = xp.linalg.vector_norm(vector)
    for _ in range(_POWER_ITERATIONS if rows > 1 else 1):
        vector /= norm + 1e-37
        sample.transposed_product(vector, image)
        if len(centred):
            image[centred] -= centres * vector.sum()
        image *= scale
        sample.product(image, vector)
        if len(centred):
            vector -= (centres * image[centred]).sum()
        norm = xp.linalg.vector_norm(xp.astype(vector, xp.float64))
    return float(norm) + float(pace.rates[-1])
