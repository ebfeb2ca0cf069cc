"""What dense and CSR matrices on the CPU share."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpulin import _jit
from gpulin._arrays.interface import Array, Batches, Matrix
from gpulin._jit.threads import run_in_threads, spans

# Below these sizes NumPy is quick enough, and nobody should wait for the compiler.
MIN_COMPILED_ROWS = 512
MIN_COMPILED_ENTRIES = 50_000
# NumPy cannot update a model row by row, so the kernels that do are worth it sooner.
MIN_SEQUENTIAL_ROWS = 256
MIN_SEQUENTIAL_ENTRIES = 4000
# A product with one output over fewer entries than this ends about as soon as a thread wakes.
_MIN_SHARED_SPARSE_ENTRIES, _MIN_SHARED_DENSE_ENTRIES = 1 << 18, 1 << 19


class HostMatrix(Matrix):
    @abstractmethod
    def rows(self, rows: np.ndarray) -> Any:
        """A copy of some rows in the working float type, as a NumPy or SciPy matrix."""

    def _is_worth_compiling(self) -> bool:
        large = self.shape[0] >= MIN_COMPILED_ROWS and self.entries >= MIN_COMPILED_ENTRIES
        return large and _jit.available()

    def _suits_sequential(self) -> bool:
        large = self.shape[0] >= MIN_SEQUENTIAL_ROWS and self.entries >= MIN_SEQUENTIAL_ENTRIES
        return self._is_worth_compiling() or (large and _jit.available())

    def _threads(self, outputs: int) -> int:
        """As many as a product keeps busy. Outputs share a read, so each adds about a quarter."""
        least = _MIN_SHARED_SPARSE_ENTRIES if self.is_sparse else _MIN_SHARED_DENSE_ENTRIES
        return min(self.backend.threads, 1 + self.entries * (3 + outputs) // (4 * least))

    def batches(self, order: np.ndarray, size: int) -> Batches:
        return _HostBatches(self, order, size)

    def gram(self, row_weights: Array, bias: float, sample_size: int) -> Array:
        rows, weights = importance_sample(row_weights, sample_size)
        scales = np.sqrt(weights).astype(row_weights.dtype)[:, None]
        width = self.shape[1] + 1

        def add(chunk: slice, total: np.ndarray) -> None:
            picked = self.rows(rows[chunk])
            scaled = np.empty((picked.shape[0], width), scales.dtype)
            dense = picked.toarray() if self.is_sparse else picked
            np.multiply(dense, scales[chunk], out=scaled[:, :-1])
            np.multiply(bias, scales[chunk], out=scaled[:, -1:])
            total += scaled.T @ scaled

        gram = np.empty((width, width), scales.dtype)
        self.sum_over_blocks(add, spans(len(rows), max(512, 2**17 // width)), gram)
        return gram

    def sum_over_blocks(
        self, add: Callable[[Any, np.ndarray], None], blocks: Sequence[Any], out: np.ndarray
    ) -> None:
        """Set `out` to what `add(block, total)` adds up, with one total per thread."""
        # A thread has to do more work than it takes to clear and merge its total.
        threads = self._threads(out.size // len(out))
        threads = max(1, min(threads, len(blocks), self.entries // (4 * len(out))))
        totals = [out, *(np.empty(out.shape, out.dtype) for _ in range(threads - 1))]
        cleared: set[int] = set()

        def work(thread: int, block: Any) -> None:
            if thread not in cleared:  # a page of `np.zeros` would fault twice: read, then written
                cleared.add(thread)
                totals[thread].fill(0)
            add(block, totals[thread])

        run_in_threads(work, blocks, threads)
        if not cleared:
            out.fill(0)
        for total in totals[1:]:
            out += total


def importance_sample(weights: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """About `size` rows, picked in proportion to weight, and weights that keep sums unbiased."""
    rows = np.flatnonzero(weights > 0)
    weights = weights[rows]
    if len(rows) <= size:
        return rows, weights
    threshold = weights.sum(dtype=np.float64) / size
    picked = np.flatnonzero(np.random.default_rng(0).random(len(rows)) * threshold < weights)
    return rows[picked], np.maximum(weights[picked], threshold)


class _HostBatches(Batches):
    def __init__(self, matrix: HostMatrix, order: np.ndarray, size: int) -> None:
        self._matrix, self._order, self._size = matrix, order, size
        self._rows: Any = None

    def product(self, batch: int, weights: Array, out: Array) -> None:
        start = batch * self._size
        self._rows = self._matrix.rows(self._order[start : start + self._size])
        out[...] = self._rows @ weights

    def transposed_product(self, batch: int, residuals: Array, out: Array) -> None:
        out[...] = self._rows.T @ residuals
