"""The CPU as a device."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import array_api_compat.numpy
import numpy as np
from scipy.linalg import lapack

from gpulin._arrays.checks import check_feature_squares
from gpulin._arrays.host.csr import HostCsr
from gpulin._arrays.host.dense import HostDense
from gpulin._arrays.host.formulas import apply_formula
from gpulin._arrays.host.memory import free_host_bytes
from gpulin._arrays.intake import is_half, is_mapped, stored_values, to_numpy, working_dtype
from gpulin._arrays.interface import Array, Backend, CsrParts, Formula, Matrix
from gpulin._jit.threads import map_in_threads, run_in_threads, serial_blas, spans, thread_count

# SciPy takes longer to set up a product of this size than BLAS takes to finish it.
MAX_DENSIFIED_CELLS = 100_000
# Multiply-adds that take about twice as long as waking a thread.
_MIN_SHARED_WORK = 1 << 23


def _is_small_and_full(matrix: HostCsr) -> bool:
    cells = matrix.shape[0] * matrix.shape[1]
    return cells <= min(MAX_DENSIFIED_CELLS, 4 * matrix.entries) and not matrix.kernel_arrays


class HostBackend(Backend):
    name = "cpu"
    xp = array_api_compat.numpy
    is_host = True
    steps_per_sync = 1
    block_cells = 1 << 17
    has_cheap_calls, has_lapack, fuses_formulas = True, True, False

    def __init__(self, n_jobs: int | None) -> None:
        self.threads = thread_count(n_jobs)

    @contextmanager
    def active(self) -> Iterator[None]:
        # Overflow is silent, as on a GPU; callers test the results instead.
        with serial_blas(), np.errstate(all="ignore"):
            yield

    def matrix(self, values: Any, *, reused: bool = True) -> Matrix:
        stored = stored_values(values)
        if not isinstance(stored, np.ndarray):
            stored = to_numpy(stored)
        if reused and self._should_convert(stored):
            stored = stored.astype(working_dtype(stored.dtype))
        matrix: HostCsr | HostDense
        if isinstance(values, CsrParts):
            parts = CsrParts(
                stored, to_numpy(values.indices), to_numpy(values.indptr), values.shape
            )
            matrix = HostCsr(self, parts)
            if reused and _is_small_and_full(matrix):
                matrix = HostDense(self, matrix.to_dense())
        else:
            matrix = HostDense(self, np.asarray(stored))
        if reused:
            matrix.prepare()
            check_feature_squares(matrix.feature_squares, matrix.dtype)
        return matrix

    def _should_convert(self, stored: np.ndarray) -> bool:
        """Whether to convert the values once, or else chunk by chunk in every product."""
        # BLAS cannot take an unaligned array, such as one that came over a socket.
        is_ready = stored.dtype == working_dtype(stored.dtype) and stored.flags.aligned
        if is_ready or is_mapped(stored) or (is_half(stored.dtype) and stored.ndim == 2):
            return False
        return stored.size < 2**24 or 8 * stored.size < (free_host_bytes() or np.inf)

    def from_host(self, array: np.ndarray, dtype: Any = None) -> Array:
        return np.ascontiguousarray(array, dtype)

    def to_host(self, array: Array) -> np.ndarray:
        return array.copy()

    def apply(
        self,
        formula: Formula,
        *operands: Any,
        out: Sequence[Array] = (),
        sums: Array | None = None,
    ) -> None:
        apply_formula(formula, operands, out, sums, self.threads)

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return map_in_threads(function, items, self.threads)

    def multiply(self, matrix: Array, operand: Array, out: Array, *, add: bool = False) -> None:
        if add:
            out += matrix @ operand
            return
        threads = min(self.threads, 1 + matrix.size * (8 + out.shape[1]) // _MIN_SHARED_WORK)
        runs = spans(len(out), -(-len(out) // threads))
        run_in_threads(lambda _, x: np.matmul(matrix[x], operand, out=out[x]), runs, threads)

    def invert(self, matrix: Array) -> Array:
        factorise, invert = lapack.get_lapack_funcs(("potrf", "potri"), (matrix,))
        factor, failed = factorise(matrix.T, lower=True)
        if failed:  # rounding made it indefinite
            return np.diag(1 / np.diag(matrix))
        lower, _ = invert(factor, lower=True, overwrite_c=True)
        inverse = lower + lower.T
        np.fill_diagonal(inverse, lower.diagonal())
        return inverse

    def free_bytes(self, wanted: float) -> int | None:
        return free_host_bytes()
