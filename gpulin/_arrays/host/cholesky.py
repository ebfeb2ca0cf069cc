"""Weighted Gram matrices and their Cholesky factors, in float64 on the CPU."""

import threading
from typing import Any

import numpy as np
import scipy.sparse
from scipy.linalg import lapack

from gpulin._arrays.interface import CsrParts, Matrix
from gpulin._arrays.scaled import ScaledFeatures

# BLAS multiplies a row this full sooner than SciPy finds its pairs.
DENSE_SHARE = 1 / 24
# Relative to the diagonal. It outweighs rounding, where columns repeat or outnumber the rows.
_DAMPING = 1e-14


def with_constant(matrix: Matrix, columns: np.ndarray, constant: float) -> Any:
    """A NumPy or SciPy copy of some columns, and then a constant one."""
    if isinstance(matrix, ScaledFeatures):
        factors = np.append(matrix.backend.to_host(matrix.factors)[columns], 1)
        copy = with_constant(matrix.unscaled, columns, constant) * factors
        return copy.tocsr() if scipy.sparse.issparse(copy) else copy
    backend, values, (height, width) = matrix.backend, matrix.values, matrix.shape
    if isinstance(values, CsrParts):
        data, indices, indptr = map(backend.to_host, values[:3])
        kept = scipy.sparse.csr_array((data.astype(float), indices, indptr), shape=matrix.shape)
        last = (np.full(height, constant), np.zeros(height, np.int32), np.arange(height + 1))
        # SciPy joins blocks without sorting their entries only if all are CSR.
        blocks = [kept[:, columns], scipy.sparse.csr_array(last, (height, 1))]
        return scipy.sparse.hstack(blocks, format="csr")
    copy = np.full((height, len(columns) + 1), constant, order="F")
    values = values if backend.is_host else backend.to_host(values)
    copy[:, :-1] = values if len(columns) == width else values[:, columns]
    return copy


class Gram:
    """`M.T @ diag(weights) @ M`, in Fortran's order."""

    def __init__(self, matrix: Any) -> None:
        self._full: Any = slice(None)
        self._dense, self._sparse = matrix, None
        self._scratch = threading.local()
        if scipy.sparse.issparse(matrix):
            matrix = matrix.tocsr()
            self._full = np.diff(matrix.indptr) > DENSE_SHARE * matrix.shape[1]
            self._dense, self._sparse = matrix[self._full].toarray(), matrix[~self._full]
            self._transposed = self._sparse.T.tocsr()

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        own = weights[self._full]
        if 4 * np.count_nonzero(own) < 3 * len(own):
            used = np.flatnonzero(own)
            scaled = self._dense[used]
            scaled *= np.sqrt(own[used])[:, None]
        else:  # a new array's page faults would take longer than the product
            out = getattr(self._scratch, "array", None)
            scaled = self._scratch.array = np.multiply(self._dense, np.sqrt(own)[:, None], out=out)
        gram = (scaled.T @ scaled).T  # SciPy's BLAS would hold the GIL
        if self._sparse is not None:
            left = self._transposed.copy()
            left.data *= weights[~self._full][left.indices]
            gram += (left @ self._sparse).toarray().T
        return gram


def factorise(matrix: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """Cholesky's factor of the two together. `matrix` is kept but for its own diagonal."""
    whole, damping = matrix.diagonal() + diagonal + 1e-200, _DAMPING
    while True:
        np.fill_diagonal(matrix, whole * (1 + damping))
        factor, failed = lapack.dpotrf(matrix, lower=True, clean=False)
        if not failed or damping > 1:
            return factor
        damping *= 100


def solve(factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    return lapack.dpotrs(factor, right, lower=True)[0] if len(factor) else right


def invert(factor: np.ndarray) -> np.ndarray:
    """The lower half of the factorised matrix's inverse."""
    return lapack.dpotri(factor, lower=True)[0] if len(factor) else factor
