"""Fused steps on the CPU: NumPy over chunks of rows small enough to stay in cache."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpulin._arrays.interface import Formula, take_run
from gpulin._arrays.tracing import Trace
from gpulin._jit.threads import run_in_threads, spans

# Smaller chunks would fit the cache better, but threads would spend their time passing the GIL.
_CHUNK_ELEMENTS = 1 << 17


class NumpyOps:
    abs = np.abs
    sign = np.sign
    exp = np.exp
    log = np.log
    log1p = np.log1p
    maximum = np.maximum
    minimum = np.minimum
    where = staticmethod(np.where)

    @staticmethod
    def row_sum(x: np.ndarray) -> np.ndarray:
        # BLAS is several times faster than NumPy's reduction along a short axis.
        return x @ np.ones((x.shape[1], 1), x.dtype)

    @staticmethod
    def row_max(x: np.ndarray) -> np.ndarray:
        if x.shape[1] < 32:
            return np.ascontiguousarray(x.T).max(axis=0)[:, None]
        return np.maximum.reduceat(x.ravel(), np.arange(0, x.size, x.shape[1]))[:, None]


def scalar_function(formula: Formula, operands: int) -> Any:
    """Compile a formula of up to three numbers, for kernels to call with three by its `address`."""
    from gpulin._jit.compiler import callback_from_source

    trace = Trace()
    result = formula(trace, *map(trace.record, "xyz"[:operands]))
    body = trace.statements([result], "{0.name} = {0.code}")
    return callback_from_source(f"{body}\nreturn {result.name}")


def apply_formula(
    formula: Formula,
    operands: Sequence[Any],
    out: Sequence[np.ndarray],
    sums: np.ndarray | None,
    threads: int,
) -> None:
    rows, columns = operands[0].shape
    dtype = operands[0].dtype
    step = max(1, _CHUNK_ELEMENTS // columns)
    if rows <= step:
        _apply_to_chunk(formula, operands, dtype, out, sums)
        return
    chunks = spans(rows, step)
    partial_sums = None if sums is None else np.empty((len(chunks), *sums.shape))

    def work(_thread: int, index: int) -> None:
        chunk = chunks[index]
        parts = take_run(operands, chunk)
        partial = None if partial_sums is None else partial_sums[index]
        _apply_to_chunk(formula, parts, dtype, [target[chunk] for target in out], partial)

    run_in_threads(work, range(len(chunks)), min(threads, len(chunks) // 2))
    if partial_sums is not None:
        partial_sums.sum(axis=0, out=sums)


def _apply_to_chunk(
    formula: Formula,
    operands: Sequence[Any],
    dtype: np.dtype,
    out: Sequence[np.ndarray],
    sums: np.ndarray | None,
) -> None:
    cast = [x.astype(dtype, copy=False) if isinstance(x, np.ndarray) else x for x in operands]
    results = formula(NumpyOps, *cast)
    # Sums come first: a result may be an operand that a store would overwrite.
    if sums is not None:
        ones = np.ones(len(operands[0]), dtype)
        for index, result in enumerate(results[len(out) :]):
            totals = ones @ result
            sums[index] = totals if len(totals) == sums.shape[1] else totals.sum()
    for target, result in zip(out, results, strict=False):
        target[...] = result
