"""The CSR matrix that a caller gets, on the device that they asked for."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import sklearn

from gpulin._arrays.interface import Array, Backend, CsrParts
from gpulin._jit.threads import run_in_threads

_BLOCK_ENTRIES = 1 << 16
_FLOATS = (np.float32, np.float64)

RowEdit = Callable[[Array, Array, Array], None]
"""Changes the values of a run of rows in place, given them, their columns, and `indptr` from 0."""


def check_output_type(dtype: np.dtype, backend: Backend) -> None:
    if dtype in _FLOATS:
        return
    if dtype.kind not in "biufc" or dtype == np.float16:
        raise ValueError(f"A sparse matrix cannot hold dtype={dtype}. Pass float32, or an integer.")
    if not backend.is_host:
        raise ValueError(f"On a GPU, dtype must be float32 or float64, not {dtype}.")


def csr_output(parts: CsrParts, backend: Backend, edit: RowEdit | None = None) -> Any:
    """From canonical parts on the host, which it may overwrite. `edit` runs on the device."""
    as_array = sklearn.get_config().get("sparse_interface") == "sparray"
    if not backend.is_host:
        from gpulin._arrays.cuda.output import upload

        with backend.active():
            return upload(parts, edit, as_array)
    if edit and len(parts.data):
        _edit_in_blocks(parts, edit, backend.threads)
    kind = scipy.sparse.csr_array if as_array else scipy.sparse.csr_matrix
    if parts.shape[0] == 1 and parts.indices.dtype == parts.indptr.dtype == np.int32:
        # SciPy's checks take longer than all the rest of a request for one row.
        matrix = object.__new__(kind)
        vars(matrix).update(vars(_empty_row(kind, parts.shape[1])))
        matrix.data, matrix.indices, matrix.indptr = parts[:3]
    else:
        matrix = kind(parts[:3], shape=parts.shape)
    matrix.has_canonical_format = True
    return matrix


@functools.lru_cache(maxsize=16)
def _empty_row(kind: Any, width: int) -> Any:
    return kind((1, width))


def _edit_in_blocks(parts: CsrParts, edit: RowEdit, threads: int) -> None:
    """Each stays in the cache while it is worked on."""
    if len(parts.data) <= _BLOCK_ENTRIES:
        edit(*parts[:3])
        return

    def edit_rows(_thread: int, rows: slice) -> None:
        run = parts.take_run(rows)
        if len(run.data):
            edit(*run[:3])

    firsts = np.searchsorted(parts.indptr, np.arange(0, len(parts.data), _BLOCK_ENTRIES))
    run_in_threads(edit_rows, list(map(slice, firsts, [*firsts[1:], parts.shape[0]])), threads)


def normalise_rows(values: Array, indptr: Array, squared: bool) -> None:
    """Scale each row in place, so that its squares or else its absolute values add up to 1."""
    if not isinstance(values, np.ndarray):
        from gpulin._arrays.cuda import output

        output.normalise_rows(indptr, squared, values, size=len(indptr) - 1)
        return
    lengths = indptr[1:] - indptr[:-1]
    filled = lengths > 0
    sizes = np.square(values, dtype=float) if squared else np.abs(values)
    norms = np.add.reduceat(sizes, indptr[:-1][filled], dtype=float)
    norms = np.sqrt(norms) if squared else norms
    norms[norms == 0] = 1
    values /= norms.astype(values.dtype).repeat(lengths[filled])
