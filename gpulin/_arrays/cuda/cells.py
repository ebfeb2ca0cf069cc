"""The kernel of `Matrix.cell_product`: cuSPARSE has one half of it, but CuPy does not offer that.

Race-free: a warp has a row and its cells to itself, and reads a score only after the barrier that
follows its write. Rows meet only in atomic additions, whose order is not fixed.
"""

import functools
from typing import Any

import cupy
import numpy as np

from gpulin._arrays.cuda.kernel_source import BLOCK, C_TYPES, WARP
from gpulin._arrays.interface import Array, CsrParts
from gpulin._jit.threads import spans

# Entries of rows that a launch adds up, which is a fifth of a second on a slow card.
_MAX_LAUNCH_ENTRIES = 1 << 31
_HALVES = {"e": ("cuda_fp16.h", "__half"), "E": ("cuda_bf16.h", "__nv_bfloat16")}
_SOURCE = """
extern "C" __global__ void gpulin_cell_product(
        const void* matrix, long long rows, int width, const real* values, const int* columns,
        const long long* indptr, int coupled, int is_product, const real* direction, real bias,
        real* scores, real* total) {
    const long long i = ((long long)blockIdx.x * blockDim.x + threadIdx.x) / WARP;
    const int lane = threadIdx.x % WARP;
    if (i >= rows) return;
    const long long first = indptr[i], last = indptr[i + 1];
    if (last - first <= coupled) return;
    const stored* row = (const stored*)matrix + i * width;
    real weighted = 0, weight = 0;
    for (long long j = first; j < last; ++j) {
        real score = 1;
        if (is_product) {
            const real* weights = direction + (long long)columns[j] * (width + 1);
            score = lane ? 0 : bias * weights[width];
            for (int f = lane; f < width; f += WARP) score += real(row[f]) * weights[f];
            for (int step = WARP / 2; step > 0; step /= 2)
                score += __shfl_xor_sync(0xffffffffu, score, step);
        }
        if (lane == 0) scores[j] = score;
        weighted += values[j] * score;
        weight += values[j];
    }
    __syncwarp();
    for (long long j = first; j < last; ++j) {
        const real mean = coupled ? (is_product ? weighted : values[j]) / weight : 0;
        const real scale = values[j] * (scores[j] - mean);
        real* sums = total + (long long)columns[j] * (width + 1);
        for (int f = lane; f < width; f += WARP) atomicAdd(sums + f, scale * real(row[f]));
        if (lane == 0) atomicAdd(sums + width, scale * bias);
    }
}
"""


@functools.cache
def _kernel(stored: str, real: str) -> Any:
    head = f"typedef {C_TYPES[real]} real;\nconstexpr int WARP = {WARP};\n"
    if stored in _HALVES:
        head += "#include <{}>\ntypedef {} stored;".format(*_HALVES[stored])
    else:
        head += f"typedef {C_TYPES[stored]} stored;"
    return cupy.RawKernel(head + _SOURCE, "gpulin_cell_product")


def add_cell_product(
    matrix: Array,
    cells: CsrParts,
    coupled: bool,
    direction: Array | None,
    bias: float,
    total: Array,
) -> None:
    """`matrix` is row-major. `direction` and `total` have a row for each output."""
    (rows, width), (values, columns, indptr) = matrix.shape, cells[:3]
    kernel, scores = _kernel(matrix.dtype.char, total.dtype.char), cupy.empty_like(values)
    weights = total if direction is None else direction
    flags = map(np.int32, (coupled, direction is not None))
    rest = (*flags, weights, total.dtype.type(bias), scores, total)
    for run in spans(rows, max(_MAX_LAUNCH_ENTRIES * rows // (width * values.size + 1), 1)):
        count = run.stop - run.start
        head = (matrix[run], np.int64(count), np.int32(width), values, columns, indptr[run.start :])
        kernel((-(-count * WARP // BLOCK),), (BLOCK,), (*head, *rest))
