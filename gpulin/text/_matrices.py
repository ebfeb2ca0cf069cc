"""How the transformers of matrices take input, and hand results back where it came from."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import scipy.sparse
from sklearn.utils import get_tags
from sklearn.utils._set_output import _wrap_data_with_container
from sklearn.utils.validation import check_is_fitted, validate_data

from gpulin._arrays import CsrParts, Features, csr_output, output_backend, read_features, to_numpy

Kind = TypeVar("Kind", bound=type)


def sparse_stays_sparse(kind: Kind) -> Kind:
    """Where data frames are asked for, scikit-learn would refuse a sparse result."""

    def framed_if_dense(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def transform(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
            result = method(self, X, *args, **kwargs)
            if hasattr(result, "tocsr"):
                return result
            return _wrap_data_with_container("transform", result, X, self)

        return transform

    for name in ("transform", "fit_transform"):
        setattr(kind, name, framed_if_dense(inspect.unwrap(getattr(kind, name))))
    return kind


def read_matrix(transformer: Any, X: Any, *, reset: bool) -> Features:
    if not reset:
        check_is_fitted(transformer)
    features = read_features(X, allow_nan=get_tags(transformer).input_tags.allow_nan)
    validate_data(transformer, X, reset=reset, skip_check_array=True, ensure_2d=False)
    if reset:
        transformer.n_features_in_ = features.shape[1]
    elif features.shape[1] != transformer.n_features_in_:
        raise ValueError(
            f"X has {features.shape[1]} features, but {type(transformer).__name__} is expecting "
            f"{transformer.n_features_in_} features as input."
        )
    return features


def host_copy(features: Features) -> Any:
    """A canonical SciPy CSR matrix with no stored zero, in the working float type."""
    if isinstance(features.values, CsrParts):
        data, *indexing = (to_numpy(part) for part in features.values[:3])
        parts = (data.astype(features.dtype), *(part.copy() for part in indexing))
        matrix = scipy.sparse.csr_matrix(parts, features.shape)
    else:
        matrix = scipy.sparse.csr_matrix(to_numpy(features.values).astype(features.dtype))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def require_finite(matrix: Any) -> None:
    if not np.isfinite(matrix.data).all():
        entry = np.argmin(np.isfinite(matrix.data))
        row = np.searchsorted(matrix.indptr, entry, side="right") - 1
        raise ValueError(f"X contains NaN or infinity, or makes a product overflow, in row {row}.")


def beside(features: Features, matrix: Any) -> Any:
    """A SciPy CSR matrix, made canonical and moved to the device that holds `features`."""
    matrix.sum_duplicates()
    backend = output_backend("cpu" if features.gpu is None else f"cuda:{features.gpu}", 1)
    parts = CsrParts(matrix.data, matrix.indices, matrix.indptr, matrix.shape, True)
    return csr_output(parts, backend)
