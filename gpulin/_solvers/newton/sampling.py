"""The few cells of the (rows x outputs) curvature that matter, for a cheaper Hessian.

A cell above its cut is kept, and one below it is kept by chance and raised to the cut, so that sums
are unbiased. A hinge's curvature is zero or above the cut, so its Hessian stays exact. Gradients
and line searches are exact in any case: sampling can cost steps, and never changes the optimum.
"""

import functools

from gpulin._arrays import Array, CsrParts, Matrix
from gpulin._jit.threads import spans

# The steps of the R2 sequence, which spreads chances evenly along both rows and columns.
_ROW_STEP, _COLUMN_STEP = 0.7548776662, 0.5698402910
_ROWS_OF_A_FORECAST = 256
# Samples take turns among so many draws. With one, Newton's steps would repeat its errors.
_DRAWS = 16


def shortening(matrix: Matrix, most: float) -> Array:
    """(n, 1): factors that bring the rows' squared norms down to `most` times a typical one."""
    xp = matrix.backend.xp
    if "relative squares" not in matrix.memo:
        squares = matrix.row_squares(xp.ones((matrix.shape[1], 1), dtype=matrix.dtype))
        logarithms = xp.log(xp.where(squares > 0, squares, 1))
        typical = xp.exp(xp.sum(logarithms) / (xp.sum(squares > 0) + 1e-9))
        matrix.memo["relative squares"] = (squares / typical).astype(matrix.dtype)
    return most / xp.maximum(matrix.memo["relative squares"], most)


class Sampler:
    def __init__(self, matrix: Matrix, shape: tuple[int, int], costs: Array) -> None:
        self._matrix, self._backend, self._shape, self._costs = matrix, matrix.backend, shape, costs
        self._height = min(max(matrix.backend.block_cells // shape[1], 1), shape[0])
        self._draw, self.some_rows = 0, slice(0, None, shape[0] // _ROWS_OF_A_FORECAST | 1)

    @functools.cached_property
    def _chances(self) -> Array:
        xp = self._backend.xp
        places = _ROW_STEP * xp.arange(1, self._height + _DRAWS)[:, None]
        places = places + _COLUMN_STEP * xp.arange(self._shape[1])
        return (places - xp.floor(places)).astype(self._costs.dtype)

    @functools.cached_property
    def _scales(self) -> Array:
        """Of each row's cuts. A long row counts for more in the Hessian, so its cuts are lower."""
        return self._costs * shortening(self._matrix, 2.0).astype(self._costs.dtype)

    def forecast(self, curvature: Array, cuts: Array) -> float:
        """About how many cells of a row `sample` would keep. It reads only `some_rows`."""
        xp, some = self._backend.xp, self.some_rows
        shares = curvature[some] / (self._scales[some] * cuts + 1e-30)
        return float(xp.mean(xp.minimum(shares, 1))) * self._shape[1]

    def sample(self, curvature: Array, cuts: Array) -> CsrParts:
        """`cuts` has one for each problem."""
        self._draw = (self._draw + 1) % _DRAWS
        xp, chances, outputs = self._backend.xp, self._chances[self._draw :], self._shape[1]

        scales = self._scales

        def of_block(rows: slice) -> tuple[Array, ...]:
            block = curvature[rows]
            floors = xp.broadcast_to(scales[rows] * cuts, block.shape)
            places = xp.nonzero((block > floors * chances[: len(block)]).ravel())[0]
            owners = places // outputs
            columns = places - owners * outputs
            values = xp.maximum(block.ravel()[places], floors[owners, columns])
            return values, columns.astype(xp.int32), owners + rows.start

        found = self._backend.map(of_block, spans(self._shape[0], self._height))
        values, columns, owners = map(xp.concat, zip(*found, strict=True))
        indptr = xp.searchsorted(owners, xp.arange(self._shape[0] + 1))
        return CsrParts(values, columns, indptr, self._shape, canonical=True)
