"""The steps of an epoch by Numba's kernels. Outputs are independent, so threads share them out."""

import functools
import itertools
from typing import Any

import numpy as np

from gpulin import _jit
from gpulin._arrays import Array, Matrix, scalar_function
from gpulin._jit import LazyModule, read_only
from gpulin._jit.threads import run_in_threads, spans
from gpulin._solvers.minibatch.steps import Period, Stepper

# Entries times outputs in a run of periods, after which Python gets a chance to see Ctrl-C.
MAX_CALL_WORK = 200_000_000
# Entries times outputs in an epoch that repay waking a thread.
_MIN_THREAD_WORK = 1_000_000
# Each thread reads all of X, and a sparse row serves this many outputs for the price of one.
_MIN_THREAD_OUTPUTS = 16
# To scale a weight's change afterwards scales its rounding error too.
_MAX_LATE_RATE = 16
# So many steps by NumPy take longer than loading the kernels, however small the matrix is.
_MANY_STEPS = 2000
# For those, a dense matrix in column order is copied: if small, or if its batches are a few rows.
_SMALL_BYTES, _MAX_COPIED_BYTES, _FEW_ROWS = 1 << 22, 1 << 27, 4

_kernels = LazyModule("gpulin._solvers.minibatch.kernels")


def suits_kernels(matrix: Matrix, batch_size: int, steps: int) -> bool:
    if matrix.kernel_arrays or steps < _MANY_STEPS:
        return bool(matrix.kernel_arrays)
    if matrix.is_sparse:
        return bool(matrix.sequential_arrays)
    limit = _MAX_COPIED_BYTES if batch_size <= _FEW_ROWS else _SMALL_BYTES
    return matrix.entries * matrix.dtype.itemsize <= limit and _jit.available()


class CompiledStepper(Stepper):
    def _prepare(self) -> None:
        matrix, rates, outputs = self._matrix, self.rates[:-1, 0], self.scores.shape[1]
        self._arrays = (
            matrix.kernel_arrays
            or matrix.sequential_arrays
            or (read_only(np.ascontiguousarray(matrix.values, matrix.dtype)),)
        )
        address = scalar_function(self._loss.derivative, 3).address
        self._derivative = (address, self._epsilon, self._caps.ravel())
        # Labels and numbers then share their compiled kernels.
        self.targets = self.targets.astype(matrix.dtype, copy=False)
        self._work = matrix.entries * outputs + 1
        most = min(outputs // _MIN_THREAD_OUTPUTS, self._work // _MIN_THREAD_WORK)
        threads = max(1, min(self._backend.threads, most))
        cuts = [outputs * thread // threads for thread in range(threads + 1)]
        self._groups = list(itertools.starmap(slice, itertools.pairwise(cuts)))
        # To look up a rate for every entry doubles the time of an update, and most rates are 1.
        self._paced = np.flatnonzero(rates != 1).astype(np.uint64)
        are_few = 4 * len(self._paced) * matrix.shape[0] <= matrix.entries * self._size
        self._scales_late = bool(are_few and rates.max(initial=0) <= _MAX_LATE_RATE)

    def run(self, weights: Array, average: Array, costs: Array, periods: list[Period]) -> None:
        whole = (weights, average, self.targets, costs, self.scores)
        # One group's are the arrays themselves. A single column of costs serves all groups.
        parts = [
            [np.ascontiguousarray(x[:, group]) if x.shape[1] > 1 else x for x in whole]
            for group in self._groups
        ]
        for span in spans(len(periods), max(1, len(periods) * MAX_CALL_WORK // self._work)):
            run_in_threads(self._run_group, [(*x, periods[span]) for x in parts], len(parts))
        if len(parts) > 1:
            for group, part in zip(self._groups, parts, strict=True):
                weights[:, group], average[:, group], _, _, self.scores[:, group] = part

    def _run_group(self, _thread: int, job: tuple[Array, ...]) -> None:
        weights, average, *by_row, periods = job
        matrix, rates, penalty = self._matrix, self.rates[:, 0], self._rule.penalty
        vector, outputs = weights.reshape(-1), weights.shape[1]
        if not matrix.is_sparse:
            kernel = _kernels.dense_steps
            rows: tuple[Any, ...] = (self._arrays,)
        elif self._scales_late and outputs == 1:
            kernel, rows = _kernels.one_output_steps, (self._arrays, self._paced)
        else:
            kernel, rows = _kernels.csr_steps, (self._arrays,)
        model = (self._derivative, weights, average, (rates, self.centred, self.centres[:, 0]))
        descend = functools.partial(kernel, *rows, *model, (self._order, *by_row, self._size))
        shrink = functools.partial(_kernels.shrink, vector, outputs, rates)
        for batches, step_size, penalty_step, share in periods:
            if penalty_step and penalty.l1 == 0:
                shrink(0.0, penalty_step)
            if share:
                _kernels.blend(average.reshape(-1), vector, share * len(batches))
            descend(batches, step_size, share)
            if penalty_step and penalty.l1:
                shrink(penalty_step * penalty.l1, penalty_step * penalty.l2)
