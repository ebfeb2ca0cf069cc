"""The Numba kernel with which naive Bayes counts sparse rows."""

from numpy import ndarray

from gpulin._jit.compiler import kernel
from gpulin._jit.intrinsics import sparse_add


@kernel
def add_rows(csr: tuple[ndarray, ...], rows: ndarray, weights: ndarray, total: ndarray) -> None:
    data, indices, indptr = csr
    for row in rows:
        sparse_add(data, indices, indptr[row], indptr[row + 1], total, weights[row])
