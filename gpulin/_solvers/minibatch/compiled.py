"""The steps of an epoch by Numba's kernels.

Threads share out many outputs, which are independent, or else the rows of each large batch.
"""

import itertools
from typing import Any

import numpy as np

from gpulin import _jit
from gpulin._arrays import Array, Matrix, scalar_function
from gpulin._jit import LazyModule, read_only
from gpulin._jit.threads import run_in_threads, spans
from gpulin._solvers.minibatch.steps import Period, Stepper

# Entries times outputs in a call, after which Python gets a chance to see Ctrl-C.
_MAX_CALL_WORK = 200_000_000
# Entries times outputs that repay waking a thread: in an epoch, and in a batch.
_MIN_THREAD_WORK, _MIN_SHARE_WORK = 1_000_000, 100_000
# Each thread reads all of X, and a sparse row serves this many outputs for the price of one.
_MIN_THREAD_OUTPUTS = 16
# Rows of a large batch that are scored and then added, while they are still in cache.
_TILE = 32
# So many steps by NumPy take longer than loading the kernels, however small the matrix is.
_MANY_STEPS = 2000
# For those, a dense matrix in column order is copied: if small, or if its batches are a few rows.
_SMALL_BYTES, _MAX_COPIED_BYTES, _FEW_ROWS = 1 << 22, 1 << 27, 4

_kernels = LazyModule("gpulin._solvers.minibatch.kernels")


def suits_kernels(matrix: Matrix, batch_size: int, steps: int) -> bool:
    if matrix.kernel_arrays or steps < _MANY_STEPS or matrix.backend.fuses_formulas:
        return bool(matrix.kernel_arrays)
    if matrix.is_sparse:
        return bool(matrix.sequential_arrays)
    limit = _MAX_COPIED_BYTES if batch_size <= _FEW_ROWS else _SMALL_BYTES
    return matrix.entries * matrix.dtype.itemsize <= limit and _jit.available()


class CompiledStepper(Stepper):
    def _prepare(self) -> None:
        matrix, (rows, outputs), threads = self._matrix, self.scores.shape, self._backend.threads
        arrays = (
            matrix.kernel_arrays
            or matrix.sequential_arrays
            or (read_only(np.ascontiguousarray(matrix.values, matrix.dtype)),)
        )
        address = scalar_function(self._loss.derivative, 3).address
        stored = (None, arrays) if matrix.is_sparse else (arrays[0], None)
        self._fixed = (*stored, (address, self._epsilon, self._caps.ravel()))
        directions = np.ascontiguousarray(self._preconditioner.directions, matrix.dtype)
        centres = self._preconditioner.centres.astype(matrix.dtype)
        self._parts = (self._rates[:, 0], self._common, centres, directions)
        # Labels and numbers then share their compiled kernels.
        self.targets = self.targets.astype(matrix.dtype, copy=False)

        entries = matrix.entries * self._size // matrix.shape[0]
        self._at_once = max(1, _MAX_CALL_WORK // (1 + entries * outputs))
        most = min(outputs // _MIN_THREAD_OUTPUTS, matrix.entries * outputs // _MIN_THREAD_WORK)
        cuts = np.linspace(0, outputs, 1 + max(1, min(threads, most))).astype(int).tolist()
        self._groups = list(itertools.starmap(slice, itertools.pairwise(cuts)))
        # A share of the rows needs a gradient of its own, so it must have an entry for each weight.
        most = min(threads, entries // (len(self._rates) * min(outputs, 4)))
        shares = min(most, entries * outputs // _MIN_SHARE_WORK)
        if shares < len(self._groups) * 2 - 1 or min(self._size, rows) < shares * _TILE:
            shares = 0
        self._groups = [slice(0, outputs)] if shares else self._groups
        self._gradients = np.zeros((shares, len(self._rates) * outputs), matrix.dtype)

    def run(self, weights: Array, average: Array, costs: Array, periods: list[Period]) -> None:
        layout: Any = "C" if self._matrix.is_sparse else "F"
        batches = np.concatenate([period.batches for period in periods])
        # The penalty's step that opens a period is taken as the one before it closes.
        table = np.array([*((len(x.batches), *x[1:]) for x in periods), (0, 0, 0, 0)], float)
        pulls, jobs = self._pulls(weights), []
        wholes: Any = (self.targets, costs, self.scores)
        for group in self._groups:
            # One group's are mostly the arrays themselves. One column of costs serves all groups.
            model = [x[:, group].ravel(layout) for x in (weights, average)]
            by_row = [x[:, group] if x.shape[1] > 1 else x for x in wholes]
            own = pulls[:, group].T.copy() if len(pulls) else pulls[:0]
            penalty = (float(self._rule.penalty.l1), self._rule.shrinks_first, own)
            jobs.append(((self._order, *map(np.ascontiguousarray, by_row)), model, penalty))
            if self._rule.shrinks_first and periods[0].penalty_step:
                strides = (group.stop - group.start, 1) if layout == "C" else (1, len(weights))
                _kernels.shrink(model[0], strides, self._parts, penalty[0], table[0, 2], own)
        for span in spans(len(batches), 1 if len(self._gradients) else self._at_once):
            steps = (table, batches, self._size, span.start, span.stop)
            run_in_threads(self._descend_group, [(*job, steps) for job in jobs], len(jobs))
        for group, (own_rows, model, penalty) in zip(self._groups, jobs, strict=True):
            wholes = (weights, average, self.scores, pulls)
            for whole, part in zip(wholes, (*model, own_rows[3], penalty[2].T), strict=True):
                if whole.size and not np.may_share_memory(whole, part):
                    whole[:, group] = part.reshape((len(whole), -1), order=layout)

    def _descend_group(self, _thread: int, job: tuple[Any, ...]) -> None:
        by_row, (weights, average), penalty, steps = job
        gradients, (_, batches, size, position, _) = self._gradients, steps
        shared = (self._parts, penalty)

        def add_share(thread: int, rows: slice) -> None:
            own = tuple(x[batches[position] * size :][rows] for x in by_row)
            tiles = np.arange(-(-len(own[0]) // _TILE))
            model = (weights, average, gradients[thread])
            plain = (np.array([[len(tiles), 1.0, 0, 0]] * 2), tiles, _TILE, 0, len(tiles))
            _kernels.descend(*self._fixed, own, model, *shared, plain, gradients[:0], True)

        if len(gradients):
            run_in_threads(add_share, spans(size, -(-size // len(gradients))), len(gradients))
        model = (weights, average, weights)
        _kernels.descend(*self._fixed, by_row, model, *shared, steps, gradients, False)
