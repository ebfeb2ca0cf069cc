"""A matrix with a factor on each feature, applied in every product so that nothing is copied."""

from typing import Any

import numpy as np

from gpulin._arrays.interface import Array, Batches, Matrix


class ScaledFeatures(Matrix):
    """It offers products, norms, a Gram matrix and batches."""

    def __init__(self, matrix: Matrix, factors: np.ndarray) -> None:
        self.unscaled, self.factors = matrix, matrix.backend.from_host(factors[:, None])
        self.backend, self.shape, self.dtype = matrix.backend, matrix.shape, matrix.dtype
        self.entries, self.is_sparse = matrix.entries, matrix.is_sparse
        self.min_batches = matrix.min_batches
        self.feature_squares = matrix.feature_squares * factors**2

    def product(self, weights: Array, out: Array) -> None:
        self.unscaled.product((weights * self.factors).astype(weights.dtype), out)

    def transposed_product(self, residuals: Array, out: Array) -> None:
        self.unscaled.transposed_product(residuals, out)
        out *= self.factors

    def row_squares(self, feature_weights: Array) -> Array:
        return self.unscaled.row_squares(
            (feature_weights * self.factors**2).astype(feature_weights.dtype)
        )

    def gram(self, row_weights: Array, bias: float, sample_size: int) -> Array:
        factors = self.backend.xp.ones((self.shape[1] + 1, 1))
        factors[:-1] = self.factors
        gram = self.unscaled.gram(row_weights, bias, sample_size)
        return gram * (factors * factors.T).astype(gram.dtype)

    @property
    def values(self) -> Any:
        raise NotImplementedError

    def take_rows(self, rows: np.ndarray) -> Matrix:
        raise NotImplementedError

    def batches(self, order: np.ndarray, size: int) -> Batches:
        return _ScaledBatches(self.unscaled.batches(order, size), self.factors)


class _ScaledBatches(Batches):
    def __init__(self, batches: Batches, factors: Array) -> None:
        self._batches, self._factors = batches, factors

    def product(self, batch: int, weights: Array, out: Array) -> None:
        self._batches.product(batch, (weights * self._factors).astype(weights.dtype), out)

    def transposed_product(self, batch: int, residuals: Array, out: Array) -> None:
        self._batches.transposed_product(batch, residuals, out)
        out *= self._factors
