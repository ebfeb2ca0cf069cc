"""A caller's CSR matrix on a GPU."""

from typing import Any

import cupy
import cupyx.scipy.sparse
import numpy as np

from gpulin._arrays.cuda.intake import check_fits_32_bits, to_current_gpu
from gpulin._arrays.interface import CsrParts

# Race-free: a thread reads and writes the values of its own row alone.
normalise_rows = cupy.ElementwiseKernel(
    "raw int32 indptr, bool squared",
    "raw T data",
    """
    double norm = 0;
    for (int k = indptr[i]; k < indptr[i + 1]; k++) {
        const double value = data[k];
        norm += squared ? value * value : fabs(value);
    }
    if (squared) norm = sqrt(norm);
    if (norm != 0)
        for (int k = indptr[i]; k < indptr[i + 1]; k++) data[k] /= norm;
    """,
    "gpulin_normalise_rows",
)


def upload(parts: CsrParts, edit: Any, as_array: bool) -> Any:
    check_fits_32_bits(parts.shape, len(parts.data))
    data = to_current_gpu(parts.data, parts.data.dtype)
    indices, indptr = (to_current_gpu(x, np.int32) for x in (parts.indices, parts.indptr))
    if edit and data.size:
        edit(data, indices, indptr)
    make = cupyx.scipy.sparse.csr_array if as_array else cupyx.scipy.sparse.csr_matrix
    matrix = make((data, indices, indptr), shape=parts.shape)
    matrix.has_canonical_format = True
    return matrix
