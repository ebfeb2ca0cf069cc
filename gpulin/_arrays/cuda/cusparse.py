"""Sparse products through cuSPARSE's generic API, with descriptors and work space kept.

CuPy's own products rebuild descriptors, allocate, and want column-major operands on every call.
"""

from typing import Any

import cupy
import numpy as np
from cupy.cuda import cusparse, runtime

from gpulin._arrays.interface import Array
from gpulin._jit.threads import spans

_CUDA_TYPES = {"f": runtime.CUDA_R_32F, "d": runtime.CUDA_R_64F}
_ONE = {char: np.ones(1, char) for char in _CUDA_TYPES}
_PLAIN = cusparse.CUSPARSE_OPERATION_NON_TRANSPOSE
_TRANSPOSED = cusparse.CUSPARSE_OPERATION_TRANSPOSE
_INDEX, _BASE = cusparse.CUSPARSE_INDEX_32I, cusparse.CUSPARSE_INDEX_BASE_ZERO
# CUSPARSE_SPMM_CSR_ALG2, NVIDIA's choice for row-major operands. CuPy has no name for it.
_ROW_MAJOR_ALGORITHM = 6
# Before CUDA 13.3 Update 1, transposed CSR SpMV has a rare fault. SpMM may use it for one column.
_SOUND_TRANSPOSED_SPMV = 12802
# Some versions of SpMM fail on more dense columns than a grid can cover. None promises that its
# offsets into a dense operand have more than 32 bits.
_MAX_COLUMNS, MAX_CELLS = 1_048_560, 2**31 - 1


def library_version() -> int:
    return cusparse.getVersion(cupy.cuda.device.get_cusparse_handle())


def can_transpose(columns: int) -> bool:
    """Whether `SparseOperator.multiply` may be asked for `X.T`."""
    return columns > 1 or library_version() >= _SOUND_TRANSPOSED_SPMV


class _Product:
    """One operation on one matrix, with descriptors and a work buffer that serve nothing else.

    CUDA 12.3 to 12.6 keep what they learn of a matrix in the buffer (CUSPARSE-1897).
    """

    def __init__(
        self, matrix: "SparseOperator", operand: Array, out: Array, transposed: bool
    ) -> None:
        self._descriptors: list[int] = []
        self._is_vector, kind = out.shape[1] == 1, _CUDA_TYPES[out.dtype.char]
        pointers = (x.data.ptr for x in (matrix.indptr, matrix.indices, matrix.data))
        self._descriptors.append(
            cusparse.createCsr(
                *matrix.shape, matrix.data.size, *pointers, _INDEX, _INDEX, _BASE, kind
            )
        )
        for array in (operand, out):
            (rows, columns), pointer = array.shape, array.data.ptr
            self._descriptors.append(
                cusparse.createDnVec(rows, pointer, kind)
                if self._is_vector
                else cusparse.createDnMat(
                    rows, columns, columns, pointer, kind, cusparse.CUSPARSE_ORDER_ROW
                )
            )
        operation = _TRANSPOSED if transposed else _PLAIN
        operations = [operation] if self._is_vector else [operation, _PLAIN]
        algorithm = cusparse.CUSPARSE_MV_ALG_DEFAULT if self._is_vector else _ROW_MAJOR_ALGORITHM
        one, (sparse, given, result) = _ONE[out.dtype.char].ctypes.data, self._descriptors
        self._arguments = (*operations, one, sparse, given, one, result, kind, algorithm)
        measure = cusparse.spMV_bufferSize if self._is_vector else cusparse.spMM_bufferSize
        size = measure(cupy.cuda.device.get_cusparse_handle(), *self._arguments)
        self._buffer = cupy.empty(max(size, 1), np.int8)

    def add(self, operand: Array, out: Array) -> None:
        repoint = cusparse.dnVecSetValues if self._is_vector else cusparse.dnMatSetValues
        repoint(self._descriptors[1], operand.data.ptr)
        repoint(self._descriptors[2], out.data.ptr)
        run = cusparse.spMV if self._is_vector else cusparse.spMM
        run(cupy.cuda.device.get_cusparse_handle(), *self._arguments, self._buffer.data.ptr)

    def __del__(self, library: Any = cusparse) -> None:  # globals may be gone at exit
        dense = library.destroyDnVec if self._is_vector else library.destroyDnMat
        for destroy, descriptor in zip(
            (library.destroySpMat, dense, dense), self._descriptors, strict=False
        ):
            destroy(descriptor)


class SparseOperator:
    """A CSR matrix with int32 indices and no repeated column in a row."""

    def __init__(self, data: Array, indices: Array, indptr: Array, columns: int) -> None:
        self.data, self.indices, self.indptr = data, indices, indptr
        self.shape = (len(indptr) - 1, columns)
        self._products: dict[tuple[int, bool], _Product] = {}

    def multiply(
        self, operand: Array, out: Array, *, transposed: bool = False, add: bool = False
    ) -> None:
        """`out = X @ operand`; or `X.T`, whose sums come in no fixed order; or `+=`."""
        if not add:
            out.fill(0)  # unlike cuBLAS, cuSPARSE does not promise that a beta of 0 clears NaN
        width = max(1, min(_MAX_COLUMNS, MAX_CELLS // max(len(operand), len(out))))
        if out.shape[1] > width:
            for columns in spans(out.shape[1], width):
                self._add_columns(operand[:, columns], out[:, columns], transposed)
        elif self.data.size:
            if (key := (out.shape[1], transposed)) not in self._products:
                self._products[key] = _Product(self, operand, out, transposed)
            self._products[key].add(operand, out)

    def _add_columns(self, operand: Array, out: Array, transposed: bool) -> None:
        part, operator = cupy.empty(out.shape, out.dtype), self
        if transposed and not can_transpose(out.shape[1]):
            operator, transposed = self.transpose(), False
        operator.multiply(operand.copy("C"), part, transposed=transposed)
        out += part

    def transpose(self) -> "SparseOperator":
        """A stored transpose, whose rows come out sorted."""
        data, indices = cupy.empty_like(self.data), cupy.empty_like(self.indices)
        indptr = cupy.zeros(self.shape[1] + 1, np.int32)
        if data.size:
            arrays = (self.data, self.indptr, self.indices, data, indptr, indices)
            arguments = (
                cupy.cuda.device.get_cusparse_handle(),
                *self.shape,
                data.size,
                *(array.data.ptr for array in arrays),
                _CUDA_TYPES[data.dtype.char],
                cusparse.CUSPARSE_ACTION_NUMERIC,
                _BASE,
                cusparse.CUSPARSE_CSR2CSC_ALG1,
            )
            buffer = cupy.empty(max(1, cusparse.csr2cscEx2_bufferSize(*arguments)), np.int8)
            cusparse.csr2cscEx2(*arguments, buffer.data.ptr)
        return SparseOperator(data, indices, indptr, self.shape[0])
