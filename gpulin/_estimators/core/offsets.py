"""Columns that lie far from zero, such as years, which only a large intercept can cancel.

A penalty on that intercept would hold their weights down, so "auto" lifts it. A free intercept
takes up any shift of a column, so one whose spread would drown in rounding is also moved to zero.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpulin._arrays import (
    Array,
    CsrParts,
    Features,
    evenly_spaced,
    namespace,
    read_features,
    to_csr,
    to_numpy,
)
from gpulin._estimators.core.targets import Targets
from gpulin._estimators.core.training_set import Part, TrainingSet

_SAMPLE_ROWS = 200
# This share of the sample is left out at either end, so that outliers have no say. What is left
# of a normal distribution spans this many standard deviations.
_TRIMMED, _DEVIATIONS = 0.1, 2.56
# The rows are far if their median lies this many deviations from zero. A column counts only if it
# keeps clear of zero, as words' counts don't, and its deviation as at least 1: the penalty on its
# own weight would outweigh a smaller one.
_FAR = 6
# So are they if one such column, however narrow, lies this many of its own deviations from zero.
_FAR_ALONE = 12
# A column is shifted if its median is this many deviations from zero.
_VERY_FAR = 64
# Targets are far beyond this many times their greatest spread, or if the penalty on their median
# pulls as hard as this share of the rows.
_FAR_SPREADS, _FAR_SHARE = 2, 0.1


class Offsets(NamedTuple):
    are_far: bool = False
    centres: np.ndarray | None = None
    """What to subtract from each column, if from any."""


def are_far_targets(targets: Targets, C: float) -> bool:
    """While they are still measured from their medians."""
    limit = min(_FAR_SPREADS * targets.scale, _FAR_SHARE * C * targets.rows)
    return np.abs(targets.offsets).max() > limit


def column_offsets(data: TrainingSet, is_penalised: bool) -> Offsets:
    """Of uploaded rows. Without a penalty, a column's size says nothing of its weight's."""
    rows, width = data.shape
    (columns,) = (data.parts.total(_feature_squares) > 2 * rows * is_penalised).nonzero()
    found = data.parts.total(_quantiles, columns) if len(columns) else []
    if not found:
        return Offsets()
    low, median, high = found[0]
    if found[1:]:
        lows, medians, highs = np.stack(found, axis=1)
        low, median, high = lows.min(axis=0), np.median(medians, axis=0), highs.max(axis=0)
    size, deviation = np.abs(median), (high - low) / _DEVIATIONS
    is_clear = size > 1 + 2 * deviation
    is_narrow = is_clear & (deviation > 0) & (size > _FAR_ALONE * deviation)
    are_far = (size**2 / (deviation**2 + 1)) @ is_clear > _FAR**2 or is_narrow.any()
    # A column of ones is not worth a copy.
    is_lost = (size > _VERY_FAR * deviation) & ((size > _VERY_FAR) | (deviation > 0))
    if not is_lost.any():
        return Offsets(are_far)
    centres = np.zeros(width)
    centres[columns] = median * is_lost
    return Offsets(are_far, centres)


def _feature_squares(part: Part) -> np.ndarray:
    assert part.matrix
    return part.matrix.feature_squares


def _quantiles(part: Part, columns: np.ndarray) -> list[np.ndarray]:
    """Each column's low end, median and high end, in a sample of the rows that have a weight."""
    assert part.matrix
    rows, found = evenly_spaced(len(part.samples), _SAMPLE_ROWS), np.zeros((3, len(columns)))
    if not part.samples.all():
        xp = namespace(part.samples)
        (weighted,) = xp.nonzero(part.samples)
        rows = to_numpy(weighted[xp.asarray(evenly_spaced(len(weighted), _SAMPLE_ROWS))])
    if not len(rows):
        return []
    sample, are_full = part.matrix.take_rows(rows).values, slice(None)
    if isinstance(sample, CsrParts):
        sample, are_full = _full_columns(sample, columns)
    elif len(columns) < sample.shape[1]:
        sample = sample[:, namespace(sample).asarray(columns)]
    if sample.size:
        xp, cut = namespace(sample), int(_TRIMMED * len(rows))
        places = xp.asarray([cut, len(rows) // 2, len(rows) - 1 - cut])
        found[:, are_full] = to_numpy(xp.sort(sample.T.astype(float, order="C"))[:, places]).T
    return [found]


def _full_columns(sample: CsrParts, columns: np.ndarray) -> tuple[Array, Array]:
    """Those that most rows have, as an array; and which they are."""
    xp, (rows, width) = namespace(sample.data), sample.shape
    indices = sample.indices.astype(np.intp)
    counts = xp.bincount(indices, minlength=width) if len(indices) else xp.zeros(width)
    are_full = to_numpy(2 * counts[xp.asarray(columns)] > rows)
    full = xp.asarray(columns[are_full])
    table = xp.zeros((rows, len(full)))
    if len(full):
        places = xp.minimum(xp.searchsorted(full, indices), len(full) - 1)
        (kept,) = xp.nonzero(full[places] == indices)
        own = xp.searchsorted(sample.indptr, kept, side="right") - 1
        table[own, places[kept]] = sample.data[kept]
    return table, are_full


def shifted(features: Features, centres: np.ndarray) -> Features:
    """A copy in float64, in which the differences are exact, or as good as any sum of them."""
    values = features.values
    if isinstance(values, CsrParts):
        ones = to_csr(np.ones((values.shape[0], 1)))
        data, *places = map(to_numpy, values[:3])
        matrix = to_csr((data.astype(float), *places), values.shape)
        return read_features(matrix - ones @ to_csr(centres[None]))
    with features.device():
        xp = namespace(values)
        values = xp.array(values, dtype=np.float64, order="C")
        values -= xp.asarray(centres)
    return features._replace(values=values)


def shifted_weights(weights: np.ndarray, centres: np.ndarray | None) -> np.ndarray:
    """Those that give the same scores on the shifted columns."""
    if centres is not None:
        weights = weights.astype(float)
        weights[-1] += centres @ weights[:-1]
    return weights


def lacks_room(part: Part) -> int:
    """For a shifted copy, and as much again."""
    size = (32 if isinstance(part.features.values, CsrParts) else 16) * part.features.entries
    with part.backend.active():
        return size > 1 << 26 and size > (part.backend.free_bytes(size) or size)


def with_shifted_matrix(part: Part, centres: np.ndarray) -> Part:
    """Its `features` stay as they came, for a model to score."""
    return replace(part, matrix=part.backend.matrix(shifted(part.features, centres).values))
