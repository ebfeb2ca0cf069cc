"""Dense products straight from cuBLAS, which reads either order, and runs of rows, with no copy."""

import cupy
import cupy.cublas
import numpy as np
from cupy.cuda import cublas, runtime

from gpulin._arrays.interface import Array

# Windows resets a display's GPU if one launch takes 2 s. These multiply-adds take a fifth of a
# second on a slow consumer card, which is 32 times slower in float64.
MAX_LAUNCH_WORK = {"f": 1 << 38, "d": 1 << 33}
_TYPES = {"e": runtime.CUDA_R_16F, "f": runtime.CUDA_R_32F, "d": runtime.CUDA_R_64F}
_LARGEST_HALF = 2**15

_largest = cupy.ReductionKernel("T x", "T y", "abs(x)", "max(a, b)", "y = a", "0", "gpulin_largest")
_narrowed = cupy.ElementwiseKernel(
    "T x, T factor", "float16 y", "y = x * factor", "gpulin_narrowed"
)


def multiply(
    matrix: Array, operand: Array, out: Array, add: bool, rounds: bool, factor: float = 1.0
) -> None:
    """`out = factor * matrix @ operand`, or `+=`.

    Tensor cores take float16 operands, into float32, and if it `rounds` float32 ones as TF32.
    """
    (rows, depth), columns, char = matrix.shape, out.shape[1], out.dtype.char
    if rows * depth * columns > MAX_LAUNCH_WORK[char] and (half := max(rows, depth) // 2):
        for part in (slice(half), slice(half, None)):
            if rows >= depth:
                multiply(matrix[part], operand, out[part], add, rounds, factor)
            else:
                adds = add or part.start is not None
                multiply(matrix[:, part], operand[part], out, adds, rounds, factor)
        return
    if columns == 1 and matrix.flags.forc and matrix.dtype == out.dtype:
        cupy.cublas.gemv("N", factor, matrix, operand[:, 0], float(add), out[:, 0])
        return
    assert matrix.dtype == operand.dtype
    assert out.flags.c_contiguous
    compute = cublas.CUBLAS_COMPUTE_64F if char == "d" else cublas.CUBLAS_COMPUTE_32F
    if rounds and matrix.dtype == np.float32:
        compute = cublas.CUBLAS_COMPUTE_32F_FAST_TF32
    factors, kind = np.array([factor, add], char), _TYPES[matrix.dtype.char]
    # To cuBLAS a row-major array is its transpose, so this is `out.T = operand.T @ matrix.T`.
    first, first_flag, first_step = _layout(operand)
    second, second_flag, second_step = _layout(matrix)
    cublas.gemmEx(
        cupy.cuda.device.get_cublas_handle(),
        *(first_flag, second_flag, columns, rows, depth, factors.ctypes.data),
        *(first.data.ptr, kind, first_step, second.data.ptr, kind, second_step),
        *(factors[1:].ctypes.data, out.data.ptr, _TYPES[char], columns),
        *(compute, cublas.CUBLAS_GEMM_DEFAULT),
    )


def multiply_in_float16(matrix: Array, operand: Array, out: Array, add: bool) -> None:
    """A float16 `matrix` is read as it is. The operand is scaled into that type's narrow range."""
    factor = max(float(_largest(operand)), 1e-30) / _LARGEST_HALF
    multiply(matrix, _narrowed(operand, np.float32(1 / factor)), out, add, True, factor)


def _layout(array: Array) -> tuple[Array, int, int]:
    """The array or a copy, whether cuBLAS has to transpose it, and its leading dimension."""
    (rows, columns), (down, across) = array.shape, (x // array.itemsize for x in array.strides)
    if down == 1 and across >= rows and not array.flags.c_contiguous:
        return array, cublas.CUBLAS_OP_T, across
    if across == 1 and down >= columns:
        return array, cublas.CUBLAS_OP_N, down
    return cupy.ascontiguousarray(array), cublas.CUBLAS_OP_N, columns
