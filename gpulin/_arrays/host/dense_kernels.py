"""Numba kernels over a block of a dense matrix's rows."""

import numpy as np
from numpy import ndarray

from gpulin._jit.compiler import exact_kernel, kernel


@exact_kernel
def widen_float16(bits: ndarray, out: ndarray) -> None:
    """Several times faster than NumPy's cast. No step makes a subnormal number, which is slow."""
    for i in range(len(bits)):
        size = np.uint32((bits[i] & 0x7FFF) << 13)
        exponent = np.uint32(size & 0x0F800000)
        offset = 224 if exponent == 0x0F800000 else 113 if exponent == 0 else 112
        value = np.uint32(size + (offset << 23)).view(np.float32)
        value -= np.float32(2.0**-14 if exponent == 0 else 0)
        out[i] = -value if bits[i] & 0x8000 else value


@kernel
def add_cell_product(
    rows: ndarray,
    cells: tuple[ndarray, ndarray, ndarray],
    coupled: bool,
    direction: ndarray,
    bias: float,
    total: ndarray,
) -> None:
    """See `Matrix.cell_product`. Here `direction` and `total` have a row for each output."""
    (values, columns, indptr), width = cells, rows.shape[1]
    scales = np.empty(len(total), total.dtype)
    for i in range(len(rows)):
        first, count, row = indptr[i], indptr[i + 1] - indptr[i], rows[i]
        if count <= coupled:  # a row that is sure of one class has no curvature
            continue
        weighted = weight = 0.0
        for j in range(count):
            score = total.dtype.type(len(direction) == 0)
            if len(direction):
                weights = direction[columns[first + j]]
                for feature in range(width):
                    score += row[feature] * weights[feature]
                score += total.dtype.type(bias * weights[width])
            scales[j] = score
            weighted += values[first + j] * np.float64(score)
            weight += values[first + j]
        for j in range(count):
            value, sums = values[first + j], total[columns[first + j]]
            mean = (weighted if len(direction) else value) / weight if coupled else 0.0
            scale = total.dtype.type(value * (scales[j] - mean))
            for feature in range(width):
                sums[feature] += scale * row[feature]
            sums[width] += scale * bias
