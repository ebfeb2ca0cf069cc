"""Turn whatever the caller passed into a dense array or CSR parts, on the device where it lives.

Nothing here imports CuPy or PyTorch for host input, or writes to the caller's arrays.
"""

import mmap
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gpulin._arrays.checks import malformed_sparse
from gpulin._arrays.frames import frame_matrix, has_sparse_columns, holds_vectors, joined_vectors
from gpulin._arrays.interface import Array, CsrParts

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
# DLPack's kinds of device for a GPU's own memory, and for managed memory.
_DLPACK_CUDA = (2, 13)
# Float32 holds every integer up to this size.
_MAX_EXACT_INTEGER = 2**24


class Features(NamedTuple):
    values: Any
    """A 2-D array or `CsrParts`."""
    gpu: int | None
    """The GPU that holds the values, or None for the host."""
    from_torch: bool

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def entries(self) -> int:
        return stored_values(self.values).size

    @property
    def dtype(self) -> np.dtype:
        return working_dtype(stored_values(self.values).dtype)

    def without_rounding(self) -> "Features":
        """Wide integers as float64, since float32 cannot hold them all."""
        stored = stored_values(self.values)
        if not _is_wide_integer(stored.dtype):
            return self
        with self.device():
            return self.with_stored(stored.astype(np.float64))

    def with_stored(self, stored: Array) -> "Features":
        """With other values in the same places."""
        is_sparse = isinstance(self.values, CsrParts)
        return self._replace(values=self.values._replace(data=stored) if is_sparse else stored)

    def take_run(self, rows: slice) -> "Features":
        """With no copy of the values. On a GPU, it must run in the context of `device`."""
        if isinstance(self.values, CsrParts):
            return self._replace(values=self.values.take_run(rows))
        return self._replace(values=self.values[rows])

    def device(self) -> AbstractContextManager[Any]:
        """A context for work on arrays that live with these features."""
        return nullcontext() if self.gpu is None else sys.modules["cupy"].cuda.Device(self.gpu)

    def look_up(self, table: np.ndarray, positions: Array) -> Array:
        """`table[positions]`: on the features' device for numbers, and else on the host."""
        if self.gpu is not None and table.dtype.kind in "biuf":
            return sys.modules["cupy"].asarray(table).take(positions)
        return table.take(positions if self.gpu is None else positions.get())

    def in_callers_library(self, result: Array) -> Any:
        """Hand a result back as a tensor if the features were one, and it can be."""
        if self.from_torch and result.dtype.kind in "biuf":
            with self.device():
                return sys.modules["torch"].from_dlpack(result)
        return result


def stored_values(values: Any) -> Array:
    return values.data if isinstance(values, CsrParts) else values


def is_mapped(array: Any) -> bool:
    """Whether a file backs the array, even behind views."""
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def working_dtype(stored: np.dtype) -> np.dtype:
    return _FLOAT64 if stored.kind == "f" and stored.itemsize >= 8 else _FLOAT32


def device_dtype(values: Any) -> np.dtype:
    """The type in which `Features.values` cross to a GPU, and stay there."""
    dtype = stored_values(values).dtype
    is_kept = is_half(dtype) and dtype.isnative and not isinstance(values, CsrParts)
    return dtype if is_kept else working_dtype(dtype)


def _is_wide_integer(dtype: np.dtype) -> bool:
    return dtype.kind in "iu" and dtype.itemsize >= 4


def is_half(dtype: np.dtype) -> bool:
    """Float16, or the bfloat16 of `ml_dtypes`, which NumPy does not count among its floats."""
    return dtype.itemsize == 2 and dtype.char in "eE"


def is_dask(values: Any) -> bool:
    return hasattr(type(values), "__dask_graph__")


def read_features(X: Any, *, allow_nan: bool = False) -> Features:
    """Values are not checked, except that a sparse frame is not filled with NaN unless allowed."""
    if isinstance(X, Features):
        return X
    features = _as_stored(X, allow_nan)
    stored = stored_values(features.values)
    if not (_is_wide_integer(stored.dtype) and stored.size):
        return features
    if 0 <= unsigned_largest(features) <= _MAX_EXACT_INTEGER:
        return features
    with features.device():
        size = max(int(stored.max()), -int(stored.min()))
    return features.without_rounding() if size > _MAX_EXACT_INTEGER else features


def unsigned_largest(features: Features) -> float:
    """Read as unsigned, a negative number or NaN beats all others, so one pass tests both ends."""
    stored = stored_values(features.values)
    if not (stored.size and stored.dtype.isnative and stored.itemsize <= 8):
        return np.nan
    with features.device():
        bits = int(stored.view(f"u{stored.itemsize}").max())
    return float(np.array(bits, f"u{stored.itemsize}").view(stored.dtype))


def _as_stored(X: Any, allow_nan: bool) -> Features:
    if is_dask(X):
        raise ValueError("This call does not take Dask input. See docs/scaling.md, or compute X.")
    if _is_dense_bfloat16_tensor(X):  # NumPy's DLPack does not know the type, so its bits cross
        import ml_dtypes

        bits = _as_stored(X.detach().view(sys.modules["torch"].int16), allow_nan)
        return bits._replace(values=bits.values.view(ml_dtypes.bfloat16))
    X, _, from_torch = unwrapped(X)
    if has_sparse_columns(X):
        X = frame_matrix(X, _host_matrix, allow_nan=allow_nan)
    if scipy.sparse.issparse(X):
        _check_form(X)
        return Features(_host_csr(X), None, from_torch)
    if _is_cupy_sparse(X):
        from gpulin._arrays.cuda.intake import device_csr

        _check_form(X)
        return Features(device_csr(X), X.data.device.id, from_torch)
    if _is_instance(X, "cupy", "ndarray"):
        _check_form(X)
        return Features(X, X.device.id, from_torch)
    return Features(_host_matrix(X), None, from_torch)


def unwrapped(values: Any) -> Features:
    """Any array, unchecked, and where it lives. A tensor, or any on a GPU, is NumPy's or CuPy's."""
    from_torch = _is_instance(values, "torch", "Tensor")
    values = _from_torch(values) if from_torch else _from_other_library(values)
    stored = values.data if _is_cupy_sparse(values) else values
    gpu = stored.device.id if _is_instance(stored, "cupy", "ndarray") else None
    return Features(values, gpu, from_torch)


def to_host_matrix(X: Any) -> Any:
    """`X` itself unless it is on a GPU, and then a NumPy or SciPy copy."""
    found = unwrapped(X)
    if found.gpu is None:
        return X if found.from_torch else found.values
    with found.device():
        return found.values.get()


def to_numpy(values: Any) -> np.ndarray:
    """Labels or weights from any array library, dense or sparse, as a dense host array."""
    if type(values) is np.ndarray:
        return values
    if _is_instance(values, "torch", "Tensor"):
        values = _from_torch(values.cpu())
    values = to_host_matrix(values)
    return values.toarray() if scipy.sparse.issparse(values) else np.asarray(values)


def sparse_columns(values: Any) -> Any:
    """A sparse matrix of any library as SciPy's CSC, with no repeats or zeros. Otherwise None."""
    found = unwrapped(values).values
    is_sparse = scipy.sparse.issparse(found) or _is_cupy_sparse(found) or has_sparse_columns(found)
    if not is_sparse or len(found.shape) != 2 or not found.shape[0] or found.shape[1] < 2:
        return None
    parts = read_features(found).values
    matrix = scipy.sparse.csr_array(tuple(map(to_numpy, parts[:3])), parts.shape).tocsc()
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def joined_rows(blocks: list[Any]) -> Any:
    """Blocks of any library, one under another on the host. They stay sparse if any is."""
    blocks = [to_host_matrix(block) for block in blocks]
    if any(map(scipy.sparse.issparse, blocks)):
        return scipy.sparse.vstack([scipy.sparse.csr_array(x) for x in blocks], "csr")
    return np.concatenate([to_numpy(block) for block in blocks])


def to_csr(values: Any, shape: tuple[int, int] | None = None) -> Any:
    """A host array, or CSR's three, as the class of matrix that scikit-learn's models hold."""
    return scipy.sparse.csr_matrix(values, shape)


def _is_instance(value: Any, module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)


def _is_dense_bfloat16_tensor(value: Any) -> bool:
    torch: Any = sys.modules.get("torch")
    is_tensor = _is_instance(value, "torch", "Tensor")
    return is_tensor and value.dtype == torch.bfloat16 and value.layout == torch.strided


def _is_cupy_sparse(value: Any) -> bool:
    module = sys.modules.get("cupyx.scipy.sparse")
    return module is not None and module.issparse(value)


def _from_other_library(values: Any) -> Any:
    """With no copy, and after any work that its own library has queued for it."""
    if isinstance(values, np.ndarray) or _is_instance(values, "cupy", "ndarray"):
        return values
    if hasattr(type(values), "to_cupy"):  # cuDF, whose frames offer neither protocol
        dtypes = np.ravel(values.dtypes if hasattr(values, "columns") else [values.dtype])
        is_numeric = all(getattr(dtype, "kind", "O") in "biuf" for dtype in dtypes)
        return values.to_cupy() if is_numeric else values.to_pandas()
    try:
        return _from_protocol(values)
    except (BufferError, ImportError, TypeError):
        # Arrow's strings and JAX's sharded arrays refuse DLPack, and CuPy may be missing.
        if hasattr(values, "__array__"):
            return values
        raise


def _from_protocol(values: Any) -> Any:
    if hasattr(type(values), "__dlpack_device__"):
        kind, index = values.__dlpack_device__()
        if kind in _DLPACK_CUDA:
            with _cupy().cuda.Device(index):
                return _cupy().from_dlpack(values)
        if not hasattr(values, "__array__"):
            return np.from_dlpack(values)
    if interface := getattr(values, "__cuda_array_interface__", None):
        cupy, pointer = _cupy(), interface["data"][0]
        with cupy.cuda.Device(
            cupy.cuda.runtime.pointerGetAttributes(pointer).device if pointer else None
        ):
            return cupy.asarray(values)
    return values


def _cupy() -> Any:
    try:
        import cupy
        import cupyx.scipy.sparse  # noqa: F401
    except ImportError:
        raise ImportError(
            "Arrays on a GPU need CuPy. Install gpulin's cuda12 or cuda13 extra."
        ) from None
    return cupy


def _from_torch(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    tensor = tensor.detach() if tensor.is_cuda else tensor.detach().cpu()
    if tensor.dtype == torch.bfloat16:
        tensor = tensor.float()
    parts = [tensor]
    if tensor.layout != torch.strided:
        tensor = tensor.to_sparse_csr()
        values = tensor.values() if tensor.dtype == torch.float64 else _as_floats(tensor.values())
        parts = [values, tensor.col_indices(), tensor.crow_indices()]

    def joined(convert: Any, sparse: Any) -> Any:
        arrays = tuple(map(convert, parts))
        return sparse.csr_array(arrays, shape=tuple(tensor.shape)) if arrays[1:] else arrays[0]

    if not tensor.is_cuda:
        return joined(np.from_dlpack, scipy.sparse)
    # Both libraries have to be on the tensor's GPU, and CuPy's stream may change before it is read.
    with torch.cuda.device(tensor.device), _cupy().cuda.Device(tensor.device.index):
        torch.cuda.current_stream().synchronize()
        return joined(_cupy().from_dlpack, sys.modules["cupyx.scipy.sparse"])


def _as_floats(values: Any) -> Any:
    """A sparse tensor's, in a type that both SciPy and CuPy take, and that holds them."""
    is_integer = not values.is_floating_point() and values.numel()
    is_large = is_integer and values.double().abs().max() > _MAX_EXACT_INTEGER
    return values.double() if is_large else values.float()


def _host_matrix(X: Any) -> np.ndarray:
    array = _host_array(X)
    _check_form(array)
    return array


def _host_array(X: Any) -> np.ndarray:
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        raise ValueError("X has masked values. Fill them, or drop those rows.")
    try:
        array = X if isinstance(X, np.memmap) else np.asarray(X)
    except ValueError as error:
        raise ValueError(f"X must be a matrix whose rows have one length: {error}") from None
    if array.dtype.kind not in "OUS" or array.ndim == 0:
        return array
    if holds_vectors(array):
        return joined_vectors(array, to_numpy)
    try:
        if hasattr(X, "iloc"):  # pandas' missing value is not a float
            return X.to_numpy(dtype=np.float64, na_value=np.nan)
        return array.astype(np.float64)
    except ValueError as error:
        raise ValueError(
            f"X must hold numbers ({str(error)[:100]}). Turn text into features first, with a "
            "vectorizer such as TfidfVectorizer."
        ) from None


def _check_form(X: Any) -> None:
    shape, kind = X.shape, X.dtype.kind
    if len(shape) != 2:
        raise ValueError(
            f"X must be 2-D, with a row for each sample, but its shape is {shape}. Reshape your "
            "data with X.reshape(-1, 1) for a single feature or X.reshape(1, -1) for one sample."
        )
    if 0 in shape:
        missing = "sample" if shape[0] == 0 else "feature"
        raise ValueError(
            f"X is empty: it has 0 {missing}(s) (shape={shape}) while a minimum of 1 is required."
        )
    if kind == "c":
        raise ValueError("Complex data not supported: pass real and imaginary parts as features.")
    if kind not in "biuf" and not is_half(X.dtype):
        raise ValueError(f"X must hold numbers, not {X.dtype}. Convert it to float32 or float64.")


def _host_csr(X: Any) -> CsrParts:
    # SciPy's conversions trust the indices, so they are checked first.
    if X.format == "csr":
        return CsrParts(*_checked_compressed(X, *X.shape), X.shape)
    if X.format == "csc":
        _checked_compressed(X, *X.shape[::-1])
    elif X.format == "coo":
        _check_range(X.row, X.shape[0])
        _check_range(X.col, X.shape[1])
    elif X.format == "bsr":
        (rows, columns), (height, width) = X.shape, X.blocksize
        _checked_compressed(X, rows // height, columns // width)
    return _host_csr(X.tocsr())


def _checked_compressed(X: Any, lines: int, length: int) -> tuple[Array, Array, Array]:
    data, indices, indptr = X.data, X.indices, X.indptr
    if indptr.shape != (lines + 1,) or indptr.dtype.kind != "i" or indices.dtype.kind != "i":
        raise malformed_sparse(f"indices must be signed integers, and indptr {lines + 1} of them")
    end = indptr[-1]
    if indptr[0] != 0 or end < 0 or (lines > 1 and (indptr[1:] < indptr[:-1]).any()):
        raise malformed_sparse("indptr must start at 0 and never fall")
    if end > min(len(data), len(indices)):
        raise malformed_sparse("indptr runs past the end of the indices or the values")
    indices = np.ascontiguousarray(indices[:end])
    _check_range(indices, length)
    return data[:end], indices, indptr


def _check_range(indices: np.ndarray, length: int) -> None:
    # Read as unsigned, a negative index is huge, so one pass tests both ends.
    limit = min(length, 1 << (8 * indices.itemsize - 1))
    if indices.size and int(indices.view(f"u{indices.itemsize}").max()) >= limit:
        raise malformed_sparse(f"an index is out of range (0 to {length - 1})")
