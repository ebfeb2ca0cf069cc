"""A CSR matrix on the CPU: Numba kernels when it is large, and SciPy otherwise."""

import copy
import functools
import itertools
from typing import Any

import numpy as np
import scipy.sparse

from gpulin._arrays.host.matrix import HostMatrix, importance_sample
from gpulin._arrays.intake import working_dtype
from gpulin._arrays.interface import Array, Backend, CsrParts, Matrix, weigh
from gpulin._jit import LazyModule, read_only
from gpulin._jit.threads import run_in_threads, spans

# Multiply-adds in a block are few enough for a prompt Ctrl-C.
_MAX_BLOCK_WORK = 1 << 27
# SciPy copies a block's values to change their type.
_MAX_SCIPY_BLOCK_ENTRIES = 1 << 19
# SciPy copies rows several times faster than NumPy's indexing does, but takes longer to start.
_MIN_ROWS_FOR_SCIPY = 256
# In the units of `Matrix.gram_cost`.
_COST_OF_A_PAIR = 12

_kernels = LazyModule("gpulin._arrays.host.kernels")


class HostCsr(HostMatrix):
    is_sparse = True

    def __init__(self, backend: Backend, parts: CsrParts) -> None:
        self.backend = backend
        self.shape = parts.shape
        self.dtype = working_dtype(parts.data.dtype)
        self._adopt(parts.data, parts.indices, parts.indptr)

    def _adopt(self, data: np.ndarray, indices: np.ndarray, indptr: np.ndarray) -> None:
        self.entries = len(data)
        index_type = np.promote_types(np.promote_types(indices.dtype, indptr.dtype), np.int32)
        self._data = np.ascontiguousarray(data)
        self._indices = np.require(indices, index_type, ["C", "A", "E"])
        self._indptr = np.require(indptr, index_type, ["C", "A", "E"])
        self._cuts: dict[tuple[int, int], list[tuple[int, int]]] = {}
        self._views: dict[tuple[int, int, bool], Any] = {}
        self._row_norms: np.ndarray | None = None
        # Kernels read integers as they are, but know neither half precision nor other byte orders.
        readable = data.dtype.isnative and (data.dtype == self.dtype or data.dtype.kind in "iu")
        # Unsigned indices spare every access Numba's test for a negative one.
        indexing = (x.view(f"u{x.itemsize}") for x in (self._indices, self._indptr))
        self._arrays = tuple(map(read_only, (self._data, *indexing))) if readable else None
        self.kernel_arrays = self._arrays if readable and self._is_worth_compiling() else None

    @property
    def sequential_arrays(self) -> tuple[np.ndarray, ...] | None:
        return self._arrays if self._suits_sequential() else None

    def row_blocks(self, outputs: int) -> list[tuple[int, int]]:
        """Runs of rows with equal numbers of entries."""
        work, threads = self.entries * outputs, self._threads(outputs)
        if (outputs, threads) not in self._cuts:
            largest = _MAX_BLOCK_WORK if self.kernel_arrays else _MAX_SCIPY_BLOCK_ENTRIES * outputs
            count = threads * (1 + work // (threads * largest))
            shares = (np.arange(1, count) * self.entries // count).astype(self._indptr.dtype)
            cuts = sorted({0, *np.searchsorted(self._indptr, shares).tolist(), self.shape[0]})
            self._cuts[outputs, threads] = list(itertools.pairwise(cuts))
        return self._cuts[outputs, threads]

    def _view(self, block: tuple[int, int], transposed: bool = False) -> Any:
        """A SciPy matrix over a block's own memory, which SciPy's constructors would copy."""
        key = (*block, transposed)
        if key not in self._views:
            run = self.values.take_run(slice(*block))
            if transposed:
                view = scipy.sparse.csc_array(run.shape[::-1])
            else:
                view = scipy.sparse.csr_array(run.shape)
            view.data, view.indices, view.indptr = run[:3]
            self._views[key] = view
        view = self._views[key]
        if view.dtype == self.dtype:
            return view
        return _with_values(view, view.data.astype(self.dtype))

    @property
    def values(self) -> CsrParts:
        return CsrParts(self._data, self._indices, self._indptr, self.shape)

    def prepare(self) -> None:
        """Unsorted rows are left alone. Repeats would falsify norms, so they are summed."""
        if self.kernel_arrays:
            totals, self._row_norms = np.empty(self.shape[1] + 1), np.empty((self.shape[0], 1))
            add = functools.partial(_kernels.add_squares, self.kernel_arrays, self._row_norms)
            self.sum_over_blocks(lambda x, total: add(*x, total), self.row_blocks(1), totals)
            self.feature_squares, repeats = totals[:-1], totals[-1]
            if not repeats:
                return
        whole = self._view((0, self.shape[0]))
        if not whole.has_canonical_format:
            whole = whole.copy()
            whole.sum_duplicates()
            self._adopt(whole.data, whole.indices, whole.indptr)

        def add_squares(block: tuple[int, int], total: np.ndarray) -> None:
            view = self._view(block)
            total += np.bincount(view.indices, np.square(view.data, dtype=float), len(total))

        self.feature_squares = np.empty(self.shape[1])
        self.sum_over_blocks(add_squares, self.row_blocks(1), self.feature_squares)

    def product(self, weights: Array, out: Array) -> None:
        def work(_thread: int, block: tuple[int, int]) -> None:
            if self.kernel_arrays:
                _kernels.product(self.kernel_arrays, *block, read_only(weights), out)
            else:
                out[slice(*block)] = self._view(block) @ weights

        run_in_threads(work, self.row_blocks(out.shape[1]), self.backend.threads)

    def transposed_product(self, residuals: Array, out: Array) -> None:
        def add(block: tuple[int, int], total: np.ndarray) -> None:
            if self.kernel_arrays:
                _kernels.add_transposed_product(self.kernel_arrays, *block, residuals, total)
            else:
                total += self._view(block, transposed=True) @ residuals[slice(*block)]

        self.sum_over_blocks(add, self.row_blocks(out.shape[1]), out)

    def gram_product(
        self, direction: Array, bias: float, out: Array, scratch: Array, *weighting: Any
    ) -> None:
        if not self.kernel_arrays or weighting[0] is not weigh:
            return super().gram_product(direction, bias, out, scratch, *weighting)

        def add(block: tuple[int, int], total: np.ndarray) -> None:
            _kernels.add_gram_product(
                self.kernel_arrays, *block, direction, bias, weighting[1], total
            )

        self.sum_over_blocks(add, self.row_blocks(out.shape[1]), out)

    def row_squares(self, feature_weights: Array) -> Array:
        if self._row_norms is not None and (feature_weights == 1).all():
            return self._row_norms.astype(feature_weights.dtype)
        out = np.empty((self.shape[0], 1), feature_weights.dtype)

        def work(_thread: int, block: tuple[int, int]) -> None:
            if self.kernel_arrays:
                _kernels.row_squares(self.kernel_arrays, *block, feature_weights, out)
            else:
                view = self._view(block)
                out[slice(*block)] = _with_values(view, np.square(view.data)) @ feature_weights

        run_in_threads(work, self.row_blocks(1), self.backend.threads)
        return out

    @functools.cached_property
    def gram_cost(self) -> float:
        lengths = np.diff(self._indptr).astype(float)
        by_pairs = _COST_OF_A_PAIR * float(lengths @ (lengths + 10)) / (2 * len(lengths))
        return min(by_pairs, super().gram_cost) if self.kernel_arrays else super().gram_cost

    def gram(self, row_weights: Array, bias: float, sample_size: int) -> Array:
        if self.gram_cost == super().gram_cost:
            return super().gram(row_weights, bias, sample_size)
        rows, weights = importance_sample(row_weights, sample_size)

        def add(part: slice, total: np.ndarray) -> None:
            _kernels.add_half_gram(self.kernel_arrays, rows[part], weights[part], bias, total)

        half = np.empty((self.shape[1] + 1,) * 2)
        self.sum_over_blocks(add, spans(len(rows), 1 + len(rows) // self.backend.threads), half)
        gram = (half + half.T).astype(row_weights.dtype)
        np.fill_diagonal(gram, half.diagonal())
        return gram

    def rows(self, rows: np.ndarray) -> Any:
        if self._data.dtype == self.dtype and len(rows) >= _MIN_ROWS_FOR_SCIPY:
            return self._view((0, self.shape[0]))[rows]
        starts = self._indptr[rows]
        lengths = self._indptr[rows + 1] - starts
        indptr = np.concatenate(([0], np.cumsum(lengths)))
        entries = np.repeat(starts - indptr[:-1], lengths) + np.arange(indptr[-1])
        data, indices = self._data[entries].astype(self.dtype, copy=False), self._indices[entries]
        parts = (data, indices, indptr.astype(indices.dtype))
        return scipy.sparse.csr_array(parts, shape=(len(rows), self.shape[1]))

    def to_dense(self) -> np.ndarray:
        return self._view((0, self.shape[0])).toarray()

    def take_rows(self, rows: np.ndarray) -> Matrix:
        taken = self.rows(rows)
        return HostCsr(self.backend, CsrParts(taken.data, taken.indices, taken.indptr, taken.shape))


def _with_values(matrix: Any, values: np.ndarray) -> Any:
    other = copy.copy(matrix)  # a constructor's checks take longer than a small product
    other.data = values
    return other
