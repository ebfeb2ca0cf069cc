"""The means and spreads of the features that many rows have."""

from typing import NamedTuple

import numpy as np

from gpulin._arrays.intake import to_numpy
from gpulin._arrays.interface import Array, CsrParts, Matrix, Ops
from gpulin._arrays.place import backend_of, namespace

# A feature is common if it is not zero in this share of the rows. The mean of a rarer one is
# always under a third of its standard deviation.
COMMON_SHARE = 0.1
# A variance below this share of the mean square may be rounding, so the feature counts as constant.
_LEAST_VARIANCE = 1e-10


class Moments(NamedTuple):
    """Means over rows, in float64 on the host, for some features."""

    features: np.ndarray
    """Ascending."""
    shares: np.ndarray
    """Of the rows in which it is not zero."""
    means: np.ndarray
    squares: np.ndarray

    @property
    def variances(self) -> np.ndarray:
        """Zero for a constant feature."""
        variances = self.squares - self.means**2
        return np.where(variances > _LEAST_VARIANCE * self.squares, variances, 0)

    def take(self, which: np.ndarray) -> "Moments":
        return Moments(*(each[which] for each in self))

    def blend(self, other: "Moments", share: float) -> "Moments":
        """Those of both sets of rows, of which the other's are `share`."""
        features = np.union1d(self.features, other.features)
        table = np.zeros((3, len(features)))
        for part, weight in ((self, 1 - share), (other, share)):
            table[:, np.searchsorted(features, part.features)] += weight * np.array(part[1:])
        return Moments(features, *table)


NO_MOMENTS = Moments(np.zeros(0, np.int64), *np.zeros((3, 0)))


def evenly_spaced(rows: int, count: int) -> np.ndarray:
    count = min(rows, count)
    return np.arange(count) * rows // max(count, 1)


def sample_rows(matrix: Matrix, count: int) -> Matrix:
    rows = matrix.shape[0]
    return matrix if rows <= count else matrix.take_rows(evenly_spaced(rows, count))


def common_moments(sample: Matrix) -> Moments:
    """It reads the values in float64, so it is meant for a few hundred rows."""
    (rows, width), values = sample.shape, sample.values
    if not sample.entries:
        return NO_MOMENTS
    if isinstance(values, CsrParts):
        xp, data = namespace(values.data), values.data.astype(float)
        indices = values.indices.astype(np.intp)
        terms = ((data != 0).astype(float), data, data * data)
        sums = [xp.bincount(indices, each, width) for each in terms]
    else:
        backend = backend_of(values)
        xp, sums = backend.xp, backend.xp.empty((3, width))
        backend.apply(_powers, xp.broadcast_to(xp.zeros(1), values.shape), values, sums=sums)
    common = xp.nonzero(sums[0] >= COMMON_SHARE * rows)[0]
    return Moments(to_numpy(common), *(to_numpy(each[common]) / rows for each in sums))


def _powers(ops: Ops, _in_float64: Array, values: Array) -> tuple[Array, ...]:
    return ops.abs(ops.sign(values)), values, values * values
