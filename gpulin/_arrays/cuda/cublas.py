"""Dense products straight from cuBLAS, which reads either order, and runs of rows, with no copy."""

import cupy
import cupy.cublas
import numpy as np
from cupy.cuda import cublas, runtime

from gpulin._arrays.interface import Array

# Windows resets a display's GPU if one launch takes 2 s. These multiply-adds take a fifth of a
# second on a slow consumer card, which is 32 times slower in float64.
MAX_LAUNCH_WORK = {"f": 1 << 38, "d": 1 << 33}
_TYPES = {
    "f": (runtime.CUDA_R_32F, cublas.CUBLAS_COMPUTE_32F),
    "d": (runtime.CUDA_R_64F, cublas.CUBLAS_COMPUTE_64F),
}
_ZERO_AND_ONE = {char: np.array([0, 1], char) for char in _TYPES}


def multiply(matrix: Array, operand: Array, out: Array, *, add: bool, rounds: bool) -> None:
    """`out = matrix @ operand`, or `+=`. If it `rounds`, float32 goes to tensor cores as TF32."""
    (rows, depth), columns, char = matrix.shape, out.shape[1], out.dtype.char
    if rows * depth * columns > MAX_LAUNCH_WORK[char] and (half := max(rows, depth) // 2):
        for part in (slice(half), slice(half, None)):
            if rows >= depth:
                multiply(matrix[part], operand, out[part], add=add, rounds=rounds)
            else:
                adds = add or part.start is not None
                multiply(matrix[:, part], operand[part], out, add=adds, rounds=rounds)
        return
    if columns == 1 and matrix.flags.forc:
        cupy.cublas.gemv("N", 1.0, matrix, operand[:, 0], float(add), out[:, 0])
        return
    assert matrix.dtype == operand.dtype == out.dtype
    assert out.flags.c_contiguous
    kind, compute = _TYPES[char]
    if rounds and char == "f":
        compute = cublas.CUBLAS_COMPUTE_32F_FAST_TF32
    zero = _ZERO_AND_ONE[char].ctypes.data
    # To cuBLAS a row-major array is its transpose, so this is `out.T = operand.T @ matrix.T`.
    (first, first_flag, first_step), (second, second_flag, second_step) = map(
        _layout, (operand, matrix)
    )
    cublas.gemmEx(
        cupy.cuda.device.get_cublas_handle(),
        *(first_flag, second_flag, columns, rows, depth, zero + out.itemsize),
        *(first.data.ptr, kind, first_step, second.data.ptr, kind, second_step),
        *(zero + add * out.itemsize, out.data.ptr, kind, columns),
        *(compute, cublas.CUBLAS_GEMM_DEFAULT),
    )


def _layout(array: Array) -> tuple[Array, int, int]:
    """The array or a copy, whether cuBLAS has to transpose it, and its leading dimension."""
    (rows, columns), (down, across) = array.shape, (x // array.itemsize for x in array.strides)
    if down == 1 and across >= rows and not array.flags.c_contiguous:
        return array, cublas.CUBLAS_OP_T, across
    if across == 1 and down >= columns:
        return array, cublas.CUBLAS_OP_N, down
    return cupy.ascontiguousarray(array), cublas.CUBLAS_OP_N, columns
