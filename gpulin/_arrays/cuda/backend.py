"""One GPU as a device. All work goes to CuPy's current stream."""

import gc
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import array_api_compat.cupy
import cupy
import numpy as np

from gpulin._arrays.checks import check_feature_squares
from gpulin._arrays.cuda.chunked import ChunkedMatrix
from gpulin._arrays.cuda.csr import CudaCsr
from gpulin._arrays.cuda.cublas import multiply
from gpulin._arrays.cuda.dense import CudaDense
from gpulin._arrays.cuda.formulas import FormulaRunner
from gpulin._arrays.cuda.intake import MAX_INDEX, check_fits_32_bits, to_current_gpu
from gpulin._arrays.host.backend import HostBackend
from gpulin._arrays.intake import device_dtype, stored_values
from gpulin._arrays.interface import Array, Backend, CsrParts, Formula, Matrix

# An allocator that cannot give this much has nothing worth planning with.
_SMALLEST_PROBE = 1 << 16


def _resident_bytes(values: Any) -> float:
    """With room to work. Infinite if 32-bit indices cannot address it."""
    stored = stored_values(values)
    itemsize = device_dtype(values).itemsize
    if not isinstance(values, CsrParts):
        return stored.size * (itemsize + max(itemsize, 4) / 2)
    # Itself and its transpose, and two more for the buffer in which cuSPARSE sorts that.
    return 4 * stored.size * (itemsize + 4) if stored.size <= MAX_INDEX else np.inf


class CudaBackend(Backend):
    xp = array_api_compat.cupy
    is_host = False
    steps_per_sync = 8
    block_cells = 1 << 24
    has_cheap_calls, has_lapack, fuses_formulas = False, False, True

    def __init__(self, index: int) -> None:
        self.name = f"cuda:{index}"
        self._index = index
        self._formulas: FormulaRunner | None = None

    @contextmanager
    def active(self) -> Iterator[None]:
        try:
            with cupy.cuda.Device(self._index), np.errstate(all="ignore"):
                yield
        except cupy.cuda.memory.OutOfMemoryError as error:
            link = error.__traceback__
            while link is not None:  # its frames hold the job's arrays
                link.tb_next, link = None, link.tb_next
            self._formulas = None
            gc.collect()
            with cupy.cuda.Device(self._index):
                cupy.get_default_memory_pool().free_all_blocks()
                free, total = (size / 2**20 for size in cupy.cuda.runtime.memGetInfo())
            raise MemoryError(
                f"{self.name} ran out of memory, with {free:,.0f} MiB of {total:,.0f} MiB free for "
                f"this job ({error}). Weights and scores must fit there, even if X does not. Use "
                'fewer features, classes or rows, or float32 input, or pass device="cpu".'
            ) from None

    def matrix(self, values: Any, *, reused: bool = True) -> Matrix:
        if not isinstance(stored_values(values), np.ndarray):
            return self._whole_matrix(values, reused)
        size = _resident_bytes(values)
        room = min(self.free_bytes(size + self.reserved), self.allowance) - self.reserved
        if size <= room:
            try:
                return self._whole_matrix(values, reused)
            except MemoryError:
                # Memory may be in pieces, or another program may have taken some.
                room = int(size) // 8
        if isinstance(values, CsrParts):
            check_fits_32_bits(values.shape, 0)
        return ChunkedMatrix(self, HostBackend(None).matrix(values), room, resident=reused)

    def _whole_matrix(self, values: Any, reused: bool) -> Matrix:
        dtype = device_dtype(values)
        matrix: CudaCsr | CudaDense
        if isinstance(values, CsrParts):
            check_fits_32_bits(values.shape, values.data.size)
            data = to_current_gpu(values.data, dtype)
            indices, indptr = (to_current_gpu(x, np.int32) for x in (values.indices, values.indptr))
            matrix = CudaCsr(self, CsrParts(data, indices, indptr, values.shape, values.canonical))
        elif values.flags.f_contiguous and not values.flags.c_contiguous:
            matrix = CudaDense(self, to_current_gpu(values.T, dtype).T)
        else:
            matrix = CudaDense(self, to_current_gpu(values, dtype))
        if reused:
            matrix.prepare()
            check_feature_squares(matrix.feature_squares, matrix.dtype)
        return matrix

    def from_host(self, array: Array, dtype: Any = None) -> Array:
        return to_current_gpu(array, dtype or array.dtype)

    def to_host(self, array: Array) -> np.ndarray:
        return array.get()

    def apply(
        self,
        formula: Formula,
        *operands: Any,
        out: Sequence[Array] = (),
        sums: Array | None = None,
    ) -> None:
        self._formulas = self._formulas or FormulaRunner()
        self._formulas.run(formula, operands, out, sums)

    def multiply(self, matrix: Array, operand: Array, out: Array, *, add: bool = False) -> None:
        multiply(matrix, operand, out, add, self.rounds)

    def invert(self, matrix: Array) -> Array:
        return cupy.linalg.inv(matrix.astype(np.float64)).astype(matrix.dtype)

    def finish(self) -> None:
        cupy.cuda.get_current_stream().synchronize()

    def free_bytes(self, wanted: float) -> int:
        free, total = cupy.cuda.runtime.memGetInfo()
        pool = getattr(cupy.cuda.get_allocator(), "__self__", None)
        if isinstance(pool, cupy.cuda.MemoryPool | cupy.cuda.MemoryAsyncPool):  # CuPy's own
            return min(free + pool.free_bytes(), (pool.get_limit() or total) - pool.used_bytes())
        # Another allocator, such as RMM's, may hold spare memory or have a limit. Only asking
        # tells, and a pool keeps what it is asked for.
        size = math.ceil(min(max(wanted, _SMALLEST_PROBE), total))
        while size >= _SMALLEST_PROBE:
            try:
                cupy.cuda.alloc(size)
            except (MemoryError, RuntimeError):  # PyTorch's raises the second
                size = 3 * size // 4
            else:
                return size
        return 0
