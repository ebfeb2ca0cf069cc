"""A change of coordinates in which a large batch can take a long step. The problem stays the same.

A batch's curvature is one row's own, plus the rows' covariance times their number. So a few stiff
directions, along which all rows vary, would hold every step down. They are found in a sample,
and the step is cut along them.
"""

from typing import NamedTuple

import numpy as np

from gpulin._arrays import Array, Matrix, Moments, namespace, to_numpy
from gpulin._arrays.spectrum import frequent_columns, top_eigenpairs

# A direction costs a step as much as a row does. More than these gained nothing on any data tried.
_MAX_DIRECTIONS, _ROWS_PER_DIRECTION = 16, 8
# The top eigenvalue that is left is mostly the rows' shared mean, which a short run finds.
_POWER_ITERATIONS = 3


class Preconditioner(NamedTuple):
    """A step is `(diag(rates) - directions.T @ directions) @ gradient`, for centred rows."""

    rates: np.ndarray
    """(d + 1,). The last is the intercept's."""
    common: np.ndarray = np.zeros(0, np.int64)
    """The m features that the next two cover."""
    centres: np.ndarray = np.zeros(0)
    """(m,). The intercept is the score at this point."""
    directions: np.ndarray = np.zeros((0, 0))
    """(r, m)."""

    def centre_scores(self, weights: np.ndarray) -> np.ndarray:
        """(k,): what the common features would add to the scores, at their centres."""
        return self.centres @ weights[self.common]

    def row_lengths(self, matrix: Matrix, rows: np.ndarray) -> Array:
        """(n, 1): each given row's squared length under the rates, with the intercept's feature."""
        backend, rates = matrix.backend, self.rates[:-1, None]
        # Centring cancels most digits of a length, if the centres are far out.
        is_far = self.centres**2 @ self.rates[self.common] > 100 * len(self.common) * self.rates[-1]
        dtype = np.float64 if is_far else matrix.dtype
        lengths = matrix.row_squares(backend.from_host(rates, dtype))
        if self.centres.any():
            pull, products = np.zeros(rates.shape), backend.xp.empty_like(lengths)
            pull[self.common] = rates[self.common] * self.centres[:, None]
            matrix.product(backend.from_host(pull, dtype), products)
            lengths = abs(lengths - 2 * products + float(self.centres @ pull[self.common, 0]))
        return lengths[backend.from_host(rows)] + float(self.rates[-1])

    def shared_curvature(self, sample: Matrix, shares: Array) -> float:
        """The top eigenvalue of the rows' outer products, weighted by their (n, 1) `shares`."""
        backend, (rows, width), xp = sample.backend, sample.shape, sample.backend.xp
        own = (self.rates[:-1, None], self.centres[:, None], self.directions)
        rates, centres, directions = (backend.from_host(x, sample.dtype) for x in own)
        common, step = backend.from_host(self.common), xp.empty((width, 1), dtype=sample.dtype)
        vector, roots = 1.5 + xp.sin(xp.arange(rows, dtype=sample.dtype)[:, None] ** 2), shares**0.5
        for _ in range(_POWER_ITERATIONS if rows > 1 else 1):
            vector *= roots / (xp.linalg.vector_norm(xp.astype(vector, xp.float64)) + 1e-300)
            sample.transposed_product(vector, step)
            total = vector.sum()
            centred = step[common] - centres * total
            step *= rates
            step[common] = centred = rates[common] * centred - directions.T @ (directions @ centred)
            sample.product(step, vector)
            vector += float(self.rates[-1]) * total - (centres * centred).sum()
            vector *= roots
        return float(xp.linalg.vector_norm(xp.astype(vector, xp.float64)))

    def for_batches(
        self, size: int, sample: Matrix, shares: Array, common: Moments, least: float, rest: float
    ) -> tuple["Preconditioner", float]:
        """One that flattens the frequent features' covariance, and the eigenvalue that it leaves.

        That is no less than `least`, nor than `rest` times the other features' own.
        """
        if not (rank := min(size // _ROWS_PER_DIRECTION, _MAX_DIRECTIONS)):
            return self, 0.0
        covered, rows, has_others = frequent_columns(sample, common.features)
        if has_others:
            others = self.rates.copy()
            others[covered] = others[-1] = 0
            least = max(least, rest * Preconditioner(others).shared_curvature(sample, shares))
        centres, roots, xp = np.zeros(len(covered)), np.sqrt(self.rates[covered]), namespace(rows)
        centres[np.searchsorted(covered, common.features)] = common.means * bool(self.rates[-1])
        rows -= xp.asarray(centres, rows.dtype)
        rows *= xp.asarray(roots, rows.dtype)
        rows *= (
            xp.asarray(shares if xp is namespace(shares) else to_numpy(shares), rows.dtype) ** 0.5
        )
        values, vectors = top_eigenpairs(rows, rank + 1)
        level = max(*values[rank:], min(least, values.max(initial=self.rates[-1])), 1e-300)
        stiff = np.count_nonzero(values > level)
        directions = np.sqrt(1 - level / values[:stiff, None]) * to_numpy(vectors[:stiff]) * roots
        rates = np.append(self.rates[:-1], level * bool(self.rates[-1]))
        return Preconditioner(rates, covered, centres, directions), level
