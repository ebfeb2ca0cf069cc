"""Columns that lie far from zero, such as years, which only a large intercept can cancel.

A penalty on that intercept would hold their weights down, so "auto" lifts it. A free intercept
takes up any shift of a column, so one whose spread would drown in rounding is also moved to zero.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpulin._arrays import (
    CsrParts,
    Features,
    evenly_spaced,
    joined_rows,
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
# A column is shifted if its median is this many deviations from zero.
_VERY_FAR = 64
# Targets are far beyond this size, or beyond this many times their greatest spread.
_FAR_TARGET, _FAR_TARGET_SPREADS = 10, 2


class Offsets(NamedTuple):
    are_far: bool = False
    centres: np.ndarray | None = None
    """What to subtract from each column, if from any."""


def are_far_targets(targets: Targets) -> bool:
    """While they are still measured from their medians."""
    return np.abs(targets.offsets).max() > min(_FAR_TARGET, _FAR_TARGET_SPREADS * targets.scale)


def column_offsets(data: TrainingSet, is_penalised: bool) -> Offsets:
    """Of uploaded rows. Without a penalty, a column's size says nothing of its weight's."""
    rows, width = data.shape
    (columns,) = (data.parts.total(_feature_squares) > 2 * rows * is_penalised).nonzero()
    if not len(columns):
        return Offsets()
    blocks = data.parts.total(_sample, _SAMPLE_ROWS / rows)
    if not blocks:
        return Offsets()
    sample = joined_rows(blocks) if blocks[1:] else blocks[0]
    if hasattr(sample, "nnz"):
        counts = np.bincount(sample.indices, minlength=width)
        columns = columns[2 * counts[columns] > sample.shape[0]]
    if not len(columns):
        return Offsets()
    ordered = np.sort(to_numpy(sample[:, columns]), axis=0)
    cut = int(_TRIMMED * len(ordered))
    low, median, high = ordered[[cut, len(ordered) // 2, -1 - cut]]
    size, deviation = np.abs(median), (high - low) / _DEVIATIONS
    distance = (size**2 / (deviation**2 + 1)) @ (size > 1 + 2 * deviation)
    # A column of ones is not worth a copy.
    is_lost = (size > _VERY_FAR * deviation) & ((size > _VERY_FAR) | (deviation > 0))
    if not is_lost.any():
        return Offsets(distance > _FAR**2)
    centres = np.zeros(width)
    centres[columns] = median * is_lost
    return Offsets(distance > _FAR**2, centres)


def _feature_squares(part: Part) -> np.ndarray:
    assert part.matrix
    return part.matrix.feature_squares


def _sample(part: Part, share: float) -> list[Any]:
    """Of the rows with a weight, on the host."""
    assert part.matrix
    size = math.ceil(share * len(part.samples))
    if part.samples.all():
        rows = evenly_spaced(len(part.samples), size)
    else:
        rows = np.flatnonzero(to_numpy(part.samples > 0))
        rows = rows[evenly_spaced(len(rows), size)]
    if not len(rows):
        return []
    return [_on_host(part.matrix.take_rows(rows).values)]


def _on_host(values: Any) -> Any:
    if not isinstance(values, CsrParts):
        return to_numpy(values).astype(float)
    data, *places = map(to_numpy, values[:3])
    return to_csr((data.astype(float), *places), values.shape)


def shifted(features: Features, centres: np.ndarray) -> Features:
    """A copy in float64, in which the differences are exact, or as good as any sum of them."""
    values = features.values
    if isinstance(values, CsrParts):
        ones = to_csr(np.ones((values.shape[0], 1)))
        return read_features(_on_host(values) - ones @ to_csr(centres[None]))
    with features.device():
        xp = namespace(values)
        values = xp.array(values, dtype=np.float64, order="C")
        values -= xp.asarray(centres)
    return features._replace(values=values)


def lacks_room(part: Part) -> int:
    """For a shifted copy, and as much again."""
    size = 32 * part.features.entries
    with part.backend.active():
        return size > 1 << 26 and size > (part.backend.free_bytes(size) or size)


def with_shifted_matrix(part: Part, centres: np.ndarray) -> Part:
    """Its `features` stay as they came, for a model to score."""
    return replace(part, matrix=part.backend.matrix(shifted(part.features, centres).values))
