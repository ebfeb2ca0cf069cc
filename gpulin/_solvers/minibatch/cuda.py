"""A whole epoch of small batches in one launch, with a thread block for each output.

Race-free: a block touches only its own output's weights, average and scores. Within it, a barrier
stands between scoring a batch and updating the weights, and another before the next batch. Sparse
rows may share a feature, so they update it atomically. A dense feature has one thread, and
so has a centre, which comes off after a further barrier.
"""

import functools
from typing import Any

import cupy
import numpy as np

from gpulin._arrays import Array
from gpulin._arrays.cuda.kernel_source import C_TYPES, WARP, device_function, prelude
from gpulin._solvers.minibatch.rule import LossForm, prox
from gpulin._solvers.minibatch.steps import BLOCKS_AT_ONCE, Period, Stepper

# Entries in a launch, a fraction of a second. A display's GPU may kill a kernel that takes seconds.
_MAX_LAUNCH_ENTRIES = 1 << 28
# A step's barriers and waits for memory take about as long as this many more.
_ENTRIES_OF_A_STEP = 1 << 11

_CSR_ACCESS = """
#define MATRIX const real* data, const int* indices, const int* indptr
#define EACH_ENTRY(row, lane) \\
    for (offset e = (offset)indptr[row] + lane; e < indptr[row + 1]; e += WARP)
#define FEATURE indices[e]
#define VALUE(row) data[e]
"""
_DENSE_ACCESS = """
#define MATRIX const real* data, offset row_step, offset feature_step
#define EACH_ENTRY(row, lane) for (offset e = lane; e < features; e += WARP)
#define FEATURE e
#define VALUE(row) data[row * row_step + e * feature_step]
"""

_CSR_UPDATE = """
for (int i = warp; i < size; i += warps) {
    const offset row = order[first + i];
    if (moves[i] != 0) EACH_ENTRY(row, lane) {
        const real change = moves[i] * rates[FEATURE] * VALUE(row);
        atomicAdd(&weights[FEATURE * outputs], change);
        if (share != 0) atomicAdd(&average[FEATURE * outputs], share * change);
    }
}
"""
_DENSE_UPDATE = """
for (offset e = threadIdx.x; e < features; e += blockDim.x) {
    real change = 0;
    for (int i = 0; i < size; ++i) if (moves[i] != 0) change += moves[i] * VALUE(order[first + i]);
    weights[e * outputs] += rates[e] * change;
    if (share != 0) average[e * outputs] += share * rates[e] * change;
}
"""

_EPOCH = """
extern "C" __global__ void __launch_bounds__(WARP * WARP) gpulin_epoch(
        MATRIX, real* weights, real* average, const real* rates,
        const offset* centred, const real* centres, const offset* order,
        const TARGET* targets, const real* costs, const real* caps, real* scores,
        const offset* batches, const double* periods, offset period_count, offset rows,
        offset features, offset outputs, offset cost_width, offset batch_size,
        offset centred_count, offset cap_count, real epsilon, real l1) {
    __shared__ real partial[WARP][WARP + 1], moves[MAX_BATCH];
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
    const offset output = blockIdx.x, intercept = features * outputs;
    weights += output, average += output;
    for (; period_count--; periods += 4) {
        const offset length = (offset)periods[0];
        const real step_size = periods[1], penalty_step = periods[2], blend = periods[3] * length;
        if ((PROX_FIRST && penalty_step != 0) || blend != 0)
            for (offset j = threadIdx.x; j <= features; j += blockDim.x) {
                real& weight = weights[j * outputs];
                if (PROX_FIRST && j < features) weight = prox(weight, penalty_step * rates[j], l1);
                real& mean = average[j * outputs];
                if (blend != 0) mean = mean * (1 - blend) + blend * weight;
            }
        __syncthreads();
        for (offset left = length; left > 0; --left) {
            const offset first = *batches++ * batch_size;
            const int size = rows - first < batch_size ? rows - first : batch_size;
            for (int tile = 0; tile < size; tile += warps) {  // a warp scores a row
                if (tile + warp < size) {
                    const offset row = order[first + tile + warp];
                    real total = 0;
                    EACH_ENTRY(row, lane) total += VALUE(row) * weights[FEATURE * outputs];
                    for (offset c = lane; c < centred_count; c += WARP)
                        total -= centres[c] * weights[centred[c] * outputs];
                    partial[warp][lane] = total;
                }
                __syncthreads();
                if (threadIdx.x < warps && tile + threadIdx.x < size) {
                    const offset slot = first + tile + threadIdx.x, cell = slot * outputs + output;
                    real score = weights[intercept];
                    for (int i = 0; i < WARP; ++i) score += partial[threadIdx.x][i];
                    const real cost = costs[cost_width > 1 ? cell : slot];
                    scores[cell] = score;
                    real dual = derivative(score, targets[cell], epsilon);
                    if (cap_count != 0) dual = smaller(larger(dual, -caps[slot]), caps[slot]);
                    moves[slot - first] = -step_size * cost * dual;
                }
                __syncthreads();
            }
            const real share = periods[3] * left;
            UPDATE
            if (threadIdx.x == blockDim.x - 1) {
                real change = 0;
                for (int i = 0; i < size; ++i) change += moves[i] * rates[features];
                weights[intercept] += change;
                if (share != 0) average[intercept] += share * change;
            }
            __syncthreads();
            if (centred_count == 0) continue;
            for (offset c = threadIdx.x; c < centred_count; c += blockDim.x) {
                real change = 0;
                for (int i = 0; i < size; ++i) change -= moves[i];
                change *= rates[centred[c]] * centres[c];
                weights[centred[c] * outputs] += change;
                if (share != 0) average[centred[c] * outputs] += share * change;
            }
            __syncthreads();
        }
        if (!PROX_FIRST && penalty_step != 0)
            for (offset j = threadIdx.x; j < features; j += blockDim.x)
                weights[j * outputs] = prox(weights[j * outputs], penalty_step * rates[j], l1);
    }
}
"""


def epoch_source(
    real: str, target: str, is_sparse: bool, loss: LossForm, prox_first: bool, max_batch: int
) -> str:
    constants = {"WARP": WARP, "MAX_BATCH": max_batch, "PROX_FIRST": int(prox_first)}
    return "".join(
        [
            prelude(real),
            f"typedef {target} TARGET;\n",
            *(f"#define {name} {value}\n" for name, value in constants.items()),
            device_function("derivative", loss.derivative, 3),
            device_function("prox", prox, 3),
            _CSR_ACCESS if is_sparse else _DENSE_ACCESS,
            _EPOCH.replace("UPDATE", _CSR_UPDATE if is_sparse else _DENSE_UPDATE),
        ]
    )


@functools.cache
def _kernel(*kind: Any) -> Any:
    return cupy.RawKernel(epoch_source(*kind), "gpulin_epoch")


class CudaStepper(Stepper):
    def _prepare(self) -> None:
        matrix, rule, values = self._matrix, self._rule, self._matrix.values
        capacity = max(WARP, 1 << (self._size - 1).bit_length())
        types = (C_TYPES[x.dtype.char] for x in (matrix, self.targets))
        self._kernel = _kernel(*types, matrix.is_sparse, self._loss, rule.penalty.smooth, capacity)
        self._numbers = tuple(map(matrix.dtype.type, (self._epsilon, rule.penalty.l1)))
        self._values = (
            values[:3]
            if matrix.is_sparse
            else (values, *(np.int64(x // values.itemsize) for x in values.strides))
        )
        self._placed_order = self._backend.from_host(self._order, np.int64)

    def run(self, weights: Array, average: Array, costs: Array, periods: list[Period]) -> None:
        put, (rows, outputs) = self._backend.from_host, self.scores.shape
        caps = self._caps if len(self._caps) else costs
        by_row = (self._placed_order, self.targets, costs, caps, self.scores)
        pace = (self.rates, self.centred, self.centres)
        work = self._matrix.entries + _ENTRIES_OF_A_STEP * -(-rows // self._size)
        at_once = max(
            1, len(periods) * _MAX_LAUNCH_ENTRIES // (work * -(-outputs // BLOCKS_AT_ONCE))
        )
        for first in range(0, len(periods), at_once):
            some = periods[first : first + at_once]
            schedule = (
                put(np.concatenate([period.batches for period in some]), np.int64),
                put(np.array([(len(period.batches), *period[1:]) for period in some], float)),
            )
            shape = (rows, len(weights) - 1, outputs, costs.shape[1])
            counts = (len(some), *shape, self._size, len(self.centred), len(self._caps))
            numbers = (*map(np.int64, counts), *self._numbers)
            arrays = (weights, average if average.size else weights, *pace, *by_row, *schedule)
            self._kernel(
                (outputs,), (WARP * min(self._size, WARP),), (*self._values, *arrays, *numbers)
            )
