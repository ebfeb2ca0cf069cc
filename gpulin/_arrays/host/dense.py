"""A dense matrix on the CPU: BLAS over blocks of rows, which are converted as they are read."""

import functools
import math
from typing import Any

import numpy as np

from gpulin._arrays.host.formulas import NumpyOps
from gpulin._arrays.host.matrix import HostMatrix
from gpulin._arrays.intake import is_half, is_mapped, working_dtype
from gpulin._arrays.interface import Array, Backend, CsrParts, Matrix, take_run
from gpulin._jit import LazyModule, read_only
from gpulin._jit.threads import run_in_threads, spans

_kernels = LazyModule("gpulin._arrays.host.dense_kernels")

# A block should still be in cache for the second half of `gram_product`.
_BLOCK_ELEMENTS = 1 << 17
# Up to so many multiply-adds, OpenBLAS reads a block in place. With few outputs, the packed copy
# that it makes of a larger one takes longer than the product.
_MAX_UNPACKED_WORK, _FEW_OUTPUTS = 1_000_000, 16
# For the column numbers, and any copy of the values.
_MAX_COMPRESSED_BYTES = 128 << 20
# With fewer multiply-adds in a product, where a read counts as ten, a whole fit is quicker than
# loading a kernel.
MIN_KERNEL_WORK = 1 << 26
# A loop over one cell reads its weights from cache, where BLAS keeps many in registers.
_COST_OF_A_CELL = 3.0
_CACHE_LINE = 64
# NumPy's cast from float16 costs as much as a product with so many outputs.
_OUTPUTS_IN_A_CAST = 25


def _aligned_rows(rows: int, width: int, dtype: np.dtype) -> np.ndarray:
    """Zeros, with rows of at least this width that each start a cache line."""
    line = _CACHE_LINE // dtype.itemsize
    width += -width % line
    flat = np.zeros(rows * width + line, dtype)
    start = -flat.ctypes.data % _CACHE_LINE // dtype.itemsize
    return flat[start : start + rows * width].reshape(rows, width)


class HostDense(HostMatrix):
    is_sparse = False

    def __init__(self, backend: Backend, values: np.ndarray) -> None:
        self.backend = backend
        self.shape = (values.shape[0], values.shape[1])
        self.dtype = working_dtype(values.dtype)
        self.entries = values.size
        self._values = values
        self._widens_by_kernel = False

    @property
    def kernel_arrays(self) -> tuple[np.ndarray, ...] | None:  # type: ignore[override]
        readable = self._values.dtype == self.dtype and self._values.flags.c_contiguous
        return (read_only(self._values),) if readable and self._is_worth_compiling() else None

    @property
    def can_compress(self) -> bool:
        values = self._values
        if is_mapped(values) or not self._is_worth_compiling():
            return False
        is_ready = values.dtype == self.dtype and values.flags.c_contiguous and values.flags.aligned
        entry_bytes = 4 if is_ready else 4 + self.dtype.itemsize
        return self.entries * entry_bytes <= _MAX_COMPRESSED_BYTES

    @functools.cached_property
    def compressed_arrays(self) -> tuple[np.ndarray, ...]:
        """The zeros stay, so that values in C's order need no copy."""
        rows, width = self.shape
        data = np.require(self._values, self.dtype, ["C", "A", "E"]).ravel()
        columns = np.tile(np.arange(width, dtype=np.uint32), rows)
        return tuple(map(read_only, (data, columns, np.arange(rows + 1, dtype=np.uint32) * width)))

    def _blocks(self, outputs: int) -> list[slice]:
        # With many outputs BLAS is bound by arithmetic, and wants tall blocks.
        elements = _BLOCK_ELEMENTS
        if outputs <= _FEW_OUTPUTS:
            elements = min(elements, _MAX_UNPACKED_WORK // outputs)
        height = max(elements // self.shape[1], 8, min(2 * outputs, 512))
        return spans(self.shape[0], height)

    def _suits_kernels(self, outputs: int) -> bool:
        return self.entries * (10 + outputs) >= MIN_KERNEL_WORK and self._is_worth_compiling()

    def _read(self, rows: slice | np.ndarray, dtype: np.dtype) -> np.ndarray:
        block = self._values[rows]
        if block.dtype == np.float16 and block.flags.c_contiguous and self._widens_by_kernel:
            bits, block = read_only(block.reshape(-1).view(np.uint16)), np.empty(block.shape, "f")
            _kernels.widen_float16(bits, block.reshape(-1))
        return block.astype(dtype, copy=False)

    @property
    def values(self) -> Array:
        return self._values

    def prepare(self) -> None:
        if self._values.dtype == np.float16 and self._values.flags.aligned:
            self._widens_by_kernel = self._suits_kernels(_OUTPUTS_IN_A_CAST)

        def add(block: slice, total: np.ndarray) -> None:
            rows = self._read(block, self.dtype)
            total += np.einsum("ij,ij->j", rows, rows)

        self.feature_squares = np.empty(self.shape[1])
        self.sum_over_blocks(add, self._blocks(1), self.feature_squares)

    def product(self, weights: Array, out: Array) -> None:
        def work(_thread: int, block: slice) -> None:
            np.matmul(self._read(block, weights.dtype), weights, out=out[block])

        run_in_threads(work, self._blocks(out.shape[1]), self._threads(out.shape[1]))

    def transposed_product(self, residuals: Array, out: Array) -> None:
        def add(block: slice, total: np.ndarray) -> None:
            total += self._read(block, out.dtype).T @ residuals[block]

        self.sum_over_blocks(add, self._blocks(out.shape[1]), out)

    def gram_product(
        self, direction: Array, bias: float, out: Array, scratch: Array, *weighting: Any
    ) -> None:
        weights, offsets = direction[:-1], bias * direction[-1]

        def add(block: slice, total: np.ndarray) -> None:
            rows, (formula, *operands) = self._read(block, out.dtype), take_run(weighting, block)
            scores = rows @ weights
            scores += offsets
            scores = formula(NumpyOps, scores, *operands)
            total[:-1] += rows.T @ scores
            total[-1] += np.full(len(scores), bias, out.dtype) @ scores

        self.sum_over_blocks(add, self._blocks(out.shape[1]), out)

    def cell_cost(self, outputs: int) -> float:
        return _COST_OF_A_CELL if self._suits_kernels(outputs) else math.inf

    def cell_product(
        self, cells: CsrParts, coupled: bool, direction: Array | None, bias: float, out: Array
    ) -> None:
        (width, outputs), (values, columns, indptr) = out.shape, cells[:3]
        threads = self._threads(len(values) // self.shape[0])
        weights, *totals = (_aligned_rows(outputs, width, out.dtype) for _ in range(1 + threads))
        if direction is None:
            weights = weights[:0]
        else:
            weights[:, :width] = direction.T

        def work(thread: int, block: slice) -> None:
            rows = read_only(np.require(self._read(block, out.dtype), None, ["C", "A"]))
            own = (values, columns, indptr[block.start :])
            _kernels.add_cell_product(rows, own, coupled, weights, float(bias), totals[thread])

        is_ready = self._values.dtype == out.dtype and self._values.flags.c_contiguous
        shares = spans(self.shape[0], -(-self.shape[0] // threads))
        run_in_threads(work, shares if is_ready else self._blocks(1), threads)
        out[...] = sum(totals[1:], totals[0])[:, :width].T

    def row_squares(self, feature_weights: Array) -> Array:
        out = np.empty((self.shape[0], 1), feature_weights.dtype)

        def work(_thread: int, block: slice) -> None:
            out[block] = np.square(self._read(block, out.dtype)) @ feature_weights

        run_in_threads(work, self._blocks(1), self._threads(1))
        return out

    def rows(self, rows: np.ndarray) -> np.ndarray:
        return self._read(rows, self.dtype)

    def take_rows(self, rows: np.ndarray) -> Matrix:
        is_kept = is_half(self._values.dtype)
        return HostDense(self.backend, self._values[rows] if is_kept else self.rows(rows))

    def take_run(self, rows: slice) -> Matrix:
        run = HostDense(self.backend, self._values[rows])
        run._widens_by_kernel = self._widens_by_kernel
        return run
