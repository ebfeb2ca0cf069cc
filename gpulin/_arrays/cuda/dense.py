"""A dense matrix on a GPU, in C or Fortran order. Half precision is widened a block at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import cupy
import numpy as np

from gpulin._arrays.cuda.cells import add_cell_product
from gpulin._arrays.cuda.cublas import multiply_in_float16
from gpulin._arrays.intake import working_dtype
from gpulin._arrays.interface import Array, Backend, Batches, CsrParts, Matrix, Ops, take_run
from gpulin._jit.threads import spans

# From the bandwidth of atomic additions and the speed of tensor cores: an estimate.
COST_OF_A_CELL = 16.0
_MAX_CHUNK_CELLS = 1 << 25

_take_rows = cupy.ElementwiseKernel(
    "raw S values, raw int64 rows, int64 width",
    "T taken",
    "const ptrdiff_t cell[] = {rows[i / width], i % width}; taken = T(values[cell])",
    "gpulin_take_rows",
)


def _row_chunks(matrix: Matrix, width: int, dtype: np.dtype) -> Iterator[tuple[slice, Array]]:
    """Runs of rows, each with the same scratch array, which is small beside the matrix."""
    rows = matrix.shape[0]
    height = min(rows, max(1, min(max(matrix.entries // 8, 2**12), _MAX_CHUNK_CELLS) // width))
    scratch = cupy.empty((height, width), dtype)
    for first in range(0, rows, height):
        last = min(first + height, rows)
        yield slice(first, last), scratch[: last - first]


def dense_gram(
    matrix: Matrix, write_rows: Callable[[int, Array], None], row_weights: Array, bias: float
) -> Array:
    """`Matrix.gram` from every row: sampling would cost a round trip, and GEMM is cheap here."""
    width = matrix.shape[1] + 1
    gram = cupy.empty((width, width), row_weights.dtype)
    scales = cupy.sqrt(row_weights)[:, None]
    for rows, scratch in _row_chunks(matrix, width, gram.dtype):
        write_rows(rows.start, scratch)
        scratch[:, -1] = bias
        scratch *= scales[rows]
        matrix.backend.multiply(scratch.T, scratch, gram, add=rows.start > 0)
    return gram


def gram_product_by_blocks(
    blocks: Iterator[tuple[slice, Matrix]],
    direction: Array,
    bias: float,
    out: Array,
    scratch: Array,
    *weighting: Any,
) -> None:
    """Each block is widened or uploaded once, for both halves of the product."""
    part = cupy.empty_like(out)
    out.fill(0)
    for rows, block in blocks:
        scores = scratch[: block.shape[0]]
        block.gram_product(direction, bias, part, scores, *take_run(weighting, rows))
        out += part


def _square(_ops: Ops, values: Array) -> tuple[Array]:
    return (values * values,)


def _row_squares(ops: Ops, values: Array, feature_weights: Array) -> tuple[Array]:
    return (ops.row_sum(values * values * feature_weights),)


class CudaDense(Matrix):
    is_sparse = False

    def __init__(self, backend: Backend, values: Array) -> None:
        self.backend, self.shape, self.dtype = backend, values.shape, working_dtype(values.dtype)
        self.entries = values.size
        self._values = values

    def _converted(self, dtype: np.dtype) -> Iterator[tuple[slice, Array]]:
        if dtype == self._values.dtype:
            yield slice(0, None), self._values
            return
        for rows, scratch in _row_chunks(self, self.shape[1], dtype):
            scratch[...] = self._values[rows]
            yield rows, scratch

    @property
    def values(self) -> Array:
        return self._values.astype(self.dtype, copy=False)

    def prepare(self) -> None:
        squares, part = cupy.zeros((2, 1, self.shape[1]))
        for _, values in self._converted(self.dtype):
            self.backend.apply(_square, values, sums=part)
            squares += part
        self.feature_squares = squares.get()[0]

    def _stays_half(self, out: Array) -> bool:
        """Bfloat16 would leave the other operand only 8 bits, so it is always widened."""
        return self.backend.rounds and (self._values.dtype.char, out.dtype.char) == ("e", "f")

    def product(self, weights: Array, out: Array) -> None:
        if self._stays_half(out):
            multiply_in_float16(self._values, weights, out, False)
            return
        for rows, values in self._converted(out.dtype):
            self.backend.multiply(values, weights, out[rows])

    def transposed_product(self, residuals: Array, out: Array) -> None:
        if self._stays_half(out):
            for rows in spans(self.shape[0], max(_MAX_CHUNK_CELLS // out.shape[1], 1)):
                multiply_in_float16(self._values[rows].T, residuals[rows], out, rows.start > 0)
            return
        for rows, values in self._converted(out.dtype):
            self.backend.multiply(values.T, residuals[rows], out, add=rows.start > 0)

    def gram_product(
        self, direction: Array, bias: float, out: Array, scratch: Array, *weighting: Any
    ) -> None:
        if out.dtype == self._values.dtype or self._stays_half(out):
            super().gram_product(direction, bias, out, scratch, *weighting)
            return
        blocks = ((x, CudaDense(self.backend, values)) for x, values in self._converted(out.dtype))
        gram_product_by_blocks(blocks, direction, bias, out, scratch, *weighting)

    def cell_cost(self, outputs: int) -> float:
        return COST_OF_A_CELL if self._values.flags.c_contiguous else np.inf

    def cell_product(
        self, cells: CsrParts, coupled: bool, direction: Array | None, bias: float, out: Array
    ) -> None:
        total = cupy.zeros(out.shape[::-1], out.dtype)
        weights = None if direction is None else direction.T.copy("C")
        add_cell_product(self._values, cells, coupled, weights, bias, total)
        out[...] = total.T

    def row_squares(self, feature_weights: Array) -> Array:
        out = cupy.empty((self.shape[0], 1), feature_weights.dtype)
        for rows, values in self._converted(out.dtype):
            self.backend.apply(_row_squares, values, feature_weights.T, out=[out[rows]])
        return out

    def gram(self, row_weights: Array, bias: float, sample_size: int) -> Array:
        def write_rows(first: int, dense: Array) -> None:
            dense[:, :-1] = self._values[first : first + len(dense)]

        return dense_gram(self, write_rows, row_weights, bias)

    def take_rows(self, rows: np.ndarray) -> Matrix:
        taken = cupy.empty((len(rows), self.shape[1]), self._values.dtype)
        _take_rows(self._values, self.backend.from_host(rows, np.int64), self.shape[1], taken)
        return CudaDense(self.backend, taken)

    def take_run(self, rows: slice) -> Matrix:
        return CudaDense(self.backend, cupy.ascontiguousarray(self._values[rows]))

    def batches(self, order: np.ndarray, size: int) -> Batches:
        return _DenseBatches(self, self._values, self.backend.from_host(order, np.int64), size)


class _DenseBatches(Batches):
    """Each batch is gathered as it comes: a reordered copy would double the memory."""

    def __init__(self, matrix: Matrix, values: Array, order: Array, size: int) -> None:
        self._backend, self._values, self._order, self._size = matrix.backend, values, order, size
        self._scratch = cupy.empty((min(size, len(order)), values.shape[1]), matrix.dtype)

    def product(self, batch: int, weights: Array, out: Array) -> None:
        rows = self._scratch[: len(out)]
        _take_rows(self._values, self._order[batch * self._size :], rows.shape[1], rows)
        self._backend.multiply(rows, weights, out)

    def transposed_product(self, batch: int, residuals: Array, out: Array) -> None:
        self._backend.multiply(self._scratch[: len(residuals)].T, residuals, out)
