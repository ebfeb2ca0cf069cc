"""Some rows of a training set, on one device."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from gpulin._arrays import Array, Backend, Matrix, namespace, to_numpy
from gpulin._solvers.targets import OneHot, TargetMatrix, place_targets


@dataclass(frozen=True)
class Summary:
    """What solvers know of all the rows together. Those of shards add up."""

    features: int
    outputs: int
    bias: float
    dtype: np.dtype
    rows: int
    entries: int
    gram_work: float
    """`Matrix.gram_cost`, times the rows."""
    feature_squares: np.ndarray
    """(d + 1,): the last is the constant feature's."""
    total_costs: np.ndarray
    """(1,) or (k,)."""

    def __add__(self, other: "Summary") -> "Summary":
        names = ("rows", "entries", "gram_work", "feature_squares", "total_costs")
        sums = {name: getattr(self, name) + getattr(other, name) for name in names}
        return replace(self, dtype=np.promote_types(self.dtype, other.dtype), **sums)


@dataclass(frozen=True)
class Shard:
    """Its targets and costs are both on the host, or both on the matrix's device."""

    matrix: Matrix
    targets: TargetMatrix
    """(n, k): +1 and -1 in int8, or a regression's in float64."""
    costs: Array
    """(n, 1) or (n, k), in float64: each row's weight, times C. With `OneHot` targets, (n, 1)."""
    bias: float
    """The value of the constant feature whose weight is the intercept, or 0 for none."""

    @property
    def backend(self) -> Backend:
        return self.matrix.backend

    @functools.cached_property
    def device_targets(self) -> Array:
        return place_targets(self.backend, self.targets)

    @functools.cached_property
    def device_costs(self) -> Array:
        return self.backend.from_host(self.costs)

    def scores(self, weights: Array, out: Array) -> None:
        self.matrix.biased_product(weights, self.bias, out)

    def transposed_product(self, residuals: Array, out: Array) -> None:
        self.matrix.biased_transposed_product(residuals, self.bias, out)

    def take_outputs(self, outputs: np.ndarray) -> "Shard":
        costs = self.costs.take(outputs, axis=1) if self.costs.shape[1] > 1 else self.costs
        return replace(self, targets=self.targets.take(outputs, axis=1), costs=costs)

    def take_rows(self, rows: np.ndarray) -> "Shard":
        matrix = self.matrix.take_rows(rows)
        matrix.source = self.matrix
        return Shard(matrix, self.targets[rows], self.costs[rows], self.bias)

    def take_run(self, rows: slice) -> "Shard":
        return Shard(self.matrix.take_run(rows), self.targets[rows], self.costs[rows], self.bias)

    def scale_costs(self, factor: float) -> "Shard":
        return replace(self, costs=factor * self.costs)

    def weighted_rows(self) -> np.ndarray:
        """Flags, on the host, for the rows with a cost. Only if some have none do they cross."""
        flags = self.costs.any(axis=1)
        return np.ones(len(flags), bool) if flags.all() else to_numpy(flags)

    def summary(self) -> Summary:
        matrix, (rows, features) = self.matrix, self.matrix.shape
        common = (features, self.targets.shape[1], self.bias, matrix.dtype)
        squares = np.append(matrix.feature_squares, rows * self.bias**2)
        sizes = (rows, matrix.entries, rows * matrix.gram_cost)
        return Summary(*common, *sizes, squares, to_numpy(self.costs.sum(axis=0)))

    def constant_targets(self) -> list[np.ndarray]:
        """Each output's one target among rows with a cost: infinite if it varies, NaN if none."""
        xp, targets, weighted = namespace(self.costs), self.targets, self.costs > 0
        if isinstance(targets, OneHot):
            counts = xp.bincount(targets.labels, weighted[:, 0].astype(float))
            present = np.flatnonzero(to_numpy(counts))
            own = np.inf if len(present) > 1 else 1.0
            return [
                np.where(np.isin(targets.classes, present), own, -1.0 if len(present) else np.nan)
            ]
        first = targets[weighted.argmax(axis=0), xp.arange(targets.shape[1])]
        varies = ((targets != first) & weighted).any(axis=0)
        return [to_numpy(xp.where(varies, np.inf, xp.where(weighted.any(axis=0), first, np.nan)))]
