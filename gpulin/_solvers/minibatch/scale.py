"""What SGD knows of the rows seen so far, and the rate of each feature that follows from it."""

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
from gpulin._solvers.minibatch.preconditioner import Preconditioner
from gpulin._solvers.minibatch.rule import UpdateRule

# About as many as a language has function words, which would otherwise set everyone's step.
_DAMPED_FEATURES = 256
# Enough to measure the frequent features, which are the ones that matter here.
_MIN_MEASURED_ROWS = 2048
SAMPLE_ROWS = 512
# A rare feature's rate rises with the root of the rows seen, in units of this many.
_ROWS_PER_BOOST = 1000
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
_RATE_SLACK = 4
# Rows keep the earlier rates if they are at most this share of all seen, and their mean length is
# within this factor of the earlier rows'. New rates would be much the same, and cost several steps.
_FEW_NEW_ROWS, _SAME_LENGTH = 1 / 8, 1.5


class Scale(NamedTuple):
    """Means over the rows seen so far, so that one odd chunk of a stream doesn't set the steps."""

    squares: np.ndarray
    """Of each feature."""
    shared_curvature: float
    cost: float
    common: Moments

    def plain(self) -> tuple[Any, ...]:
        """As it is saved."""
        return (*self[:3], *self.common)

    @classmethod
    def from_plain(cls, saved: Any) -> "Scale":
        return cls(saved[0], saved[1], saved[2], Moments(*saved[3:]))


class Measurement(NamedTuple):
    scale: Scale
    preconditioner: Preconditioner
    """It has no directions yet."""
    common: Moments
    """Of the features that enough rows have had."""
    own_curvature: float
    """A row's mean squared length, under those rates."""
    carry_over: float
    """A factor for weights learnt on rows far shorter than these, which made them far too large."""
    is_uneven: bool
    """Whether some rows may be far longer than the rest, under those rates."""
    lengths: Array | None = None
    """(n, 1): the rows' squared lengths under those rates, if they are known already."""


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
    if size_before := before.squares.sum():
        scaling, own_before = _scaling(before, NO_MOMENTS, rows_seen, rule)
    else:
        scaling, own_before = Preconditioner(np.append(np.ones(matrix.shape[1]), 0)), 0.0
    seen = rows_seen + len(rows)
    lengths = scaling.row_lengths(matrix, rows)
    usual, outliers, cut = _set_outliers_apart(matrix, rows, lengths[:, 0], own_before, seen)
    squares = before.squares * (rows_seen / seen)
    common, latest = before.common, NO_MOMENTS
    if len(usual):
        if len(usual) < matrix.shape[0]:  # rows that are held out, or have no weight, get no say
            count = max(_MIN_MEASURED_ROWS, len(usual) // 8)
            matrix = _prepared(matrix, np.sort(usual)[evenly_spaced(len(usual), count)])
        squares += matrix.feature_squares * (len(usual) / matrix.shape[0] / seen)
        latest = common_moments(sample_rows(matrix, SAMPLE_ROWS))
        common = common.blend(latest, len(rows) / seen) if rows_seen else latest
        is_kept = common.shares >= COMMON_SHARE
        is_kept[np.searchsorted(common.features, latest.features)] = True
        common = common.take(is_kept)
    if outliers is not None:
        # In a feature that only outliers have, their size is the usual one.
        squares += np.where(squares > 0, cut, 1) * outliers / seen

    cost = before.cost + len(rows) / seen * (mean_cost - before.cost)
    scale = Scale(squares, before.shared_curvature, cost, common)
    known = _well_known(common, seen)
    if outliers is None and len(rows) <= _FEW_NEW_ROWS * seen and _are_like(lengths, own_before):
        return Measurement(scale, scaling, known, own_before, 1.0, False, lengths)
    scaling, own = _scaling(scale, latest, seen, rule)
    carry_over = 1.0
    if 0 < 4 * size_before < squares.sum():
        # Under the rates, a few features that have grown count for no more than any others.
        carry_over = min(1.0, float(np.sqrt(4 * own_before / own)))
    # A value that the sample missed may be far from a small variance, or from a remote centre.
    is_remote = scaling.centres**2 @ scaling.rates[scaling.common] > OUTLIER_LENGTH * own
    is_sped_up = (scaling.rates[common.features] > _RATE_SLACK).any()
    is_uneven = outliers is not None or is_remote or is_sped_up
    return Measurement(scale, scaling, known, own, carry_over, is_uneven)


def _are_like(lengths: Array, usual: float) -> bool:
    return usual / _SAME_LENGTH < float(lengths.mean()) < usual * _SAME_LENGTH


def _well_known(common: Moments, seen: int) -> Moments:
    return common.take(common.shares * seen >= _MIN_VALUES)


def _prepared(matrix: Matrix, rows: np.ndarray) -> Matrix:
    taken = matrix.take_rows(rows)
    taken.prepare()
    return taken


def _set_outliers_apart(
    matrix: Matrix, rows: np.ndarray, lengths: Array, usual: float, seen: int
) -> tuple[np.ndarray, np.ndarray | None, float]:
    """The other rows, the outliers' sums of squares by feature, and a factor to cut those down."""
    backend = matrix.backend
    rank = len(rows) - 1 - max(int(_OUTLIER_SHARE * seen), seen >= _MIN_ROWS_FOR_OUTLIERS)
    if rank >= 0:
        usual = max(usual, float(backend.xp.partition(lengths, rank)[rank]))
    longest = OUTLIER_LENGTH * usual
    if not 0 < longest < float(lengths.max()):
        return rows, None, 1.0
    is_outlier = lengths > longest
    cut = longest / float(lengths[is_outlier].mean())
    is_outlier = backend.to_host(is_outlier)
    return rows[~is_outlier], _prepared(matrix, rows[is_outlier]).feature_squares, cut


def _scaling(
    scale: Scale, latest: Moments, seen: int, rule: UpdateRule
) -> tuple[Preconditioner, float]:
    """Rates that bring the heaviest features, the common ones and the intercept to one level.

    Also returns `Measurement.own_curvature`.
    """
    common, bend = _well_known(scale.common, seen), rule.bend(scale.cost)
    variances, has_intercept = common.variances, bool(rule.intercept_rate)
    offsets = common.means**2 / (variances + 1e-300)
    is_far = offsets.sum() > min(_FAR_FROM_ZERO**2, len(offsets))
    is_centred = (offsets > _CENTRED_FROM**2) & (is_far and has_intercept)
    centred, spreads = common.take(is_centred), np.append(scale.squares, 0)
    # What is left of a constant feature is rounding, so that keeps the rate of its full size.
    spreads[centred.features] = np.where(centred.variances, centred.variances, centred.squares)
    # These rows may have drifted from the mean, or from the scale.
    _, old, new = np.intersect1d(common.features, latest.features, True, return_indices=True)
    centres = common.means[old] * is_centred[old]
    sizes = spreads[common.features]
    now = latest.squares[new] - centres * (2 * latest.means[new] - centres)
    sizes[old] = np.maximum(sizes[old], now / _RATE_SLACK)
    spreads[centred.features] = sizes[is_centred]

    used = int(np.count_nonzero(spreads > 0))
    level = max(_largest_but(spreads, min(_DAMPED_FEATURES, used * 3 // 4)) or 1.0, bend)
    # Heavy features' rates go as the inverse of their spread. As in AdaGrad, others' go as its
    # root, and only so far: a rare feature's small mean square hides values that would overshoot.
    rates = spreads.clip(level / (1 + seen / _ROWS_PER_BOOST), level)
    heavy = np.flatnonzero(spreads > level)
    np.sqrt(np.divide(level, rates, out=rates), out=rates)
    rates[heavy] = level / spreads[heavy]
    least = _RATE_SLACK * (sizes + bend) + 1e-30 * level
    rates[common.features] = np.maximum(level / least, np.minimum(rates[common.features], 1))
    rates[-1] = level * has_intercept
    centring = (centred.features, centred.means, np.zeros((0, len(centred.means))))
    return Preconditioner(rates, *centring), float(spreads @ rates + rates[-1])


def _largest_but(values: np.ndarray, count: int) -> float:
    """A sample's answer is no larger, which rules out most of a million hashed features."""
    if len(sample := values[::32]) > 2 * count:
        values = values[values >= max(np.partition(sample, -1 - count)[-1 - count], 1e-300)]
    return float(np.partition(values, -1 - count)[-1 - count]) if len(values) else 0.0
