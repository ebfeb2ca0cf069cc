"""`A`, which is `X` and the constant feature, for weights (k, d) and duals (k, n) in float64."""

import numpy as np

from gpulin._arrays import cholesky
from gpulin._solvers.shard import Shard


class Copy:
    """Of the features in use, on the CPU. It spares small problems the array layer's overhead."""

    def __init__(self, shard: Shard, by_rows: bool) -> None:
        columns = np.flatnonzero(shard.matrix.feature_squares)
        self.features = np.append(columns, shard.matrix.shape[1])
        self._matrix = cholesky.with_constant(shard.matrix, columns, shard.bias)
        self._transposed = self._matrix.T
        self.gram = cholesky.Gram(self._transposed if by_rows else self._matrix)

    def columns(self, features: np.ndarray) -> np.ndarray:
        """A new dense array, with a row for each."""
        taken = self._transposed[features]
        return taken if isinstance(taken, np.ndarray) else taken.toarray()

    def scores(self, weights: np.ndarray) -> np.ndarray:
        if isinstance(self._matrix, np.ndarray):
            return weights @ self._transposed
        return np.ascontiguousarray((self._matrix @ weights.T).T)

    def gradient(self, duals: np.ndarray) -> np.ndarray:
        if isinstance(self._matrix, np.ndarray):
            return duals @ self._matrix
        return np.ascontiguousarray((self._transposed @ duals.T).T)


class InPlace:
    """A matrix on the CPU that is too tall to copy."""

    def __init__(self, shard: Shard) -> None:
        self._shard, self.features = shard, np.arange(shard.matrix.shape[1] + 1)

    def scores(self, weights: np.ndarray) -> np.ndarray:
        out = np.empty((self._shard.matrix.shape[0], len(weights)))
        self._shard.scores(np.ascontiguousarray(weights.T), out)
        return np.ascontiguousarray(out.T)

    def gradient(self, duals: np.ndarray) -> np.ndarray:
        out = np.empty((len(self.features), len(duals)))
        self._shard.transposed_product(np.ascontiguousarray(duals.T), out)
        return np.ascontiguousarray(out.T)

    def gram(self, weights: np.ndarray) -> np.ndarray:
        return self._shard.matrix.gram(weights, self._shard.bias, len(weights)).T
