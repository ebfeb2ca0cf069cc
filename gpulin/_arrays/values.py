"""Simple functions of a matrix's stored values, computed where they live."""

from typing import Any

from gpulin._arrays.devices import choose_backend
from gpulin._arrays.intake import CsrParts, Features, stored_values
from gpulin._arrays.interface import Array, Backend, Matrix


def binarized(features: Features, threshold: float, n_jobs: int | None) -> Features:
    """1 where a value is above the threshold, and otherwise 0."""
    if isinstance(features.values, CsrParts) and threshold < 0:
        raise ValueError(f"binarize={threshold} would turn every zero of a sparse X into 1.")
    backend = choose_backend("auto", features, 0, n_jobs)
    with backend.active():
        values = backend.matrix(features.values).values  # finite, and with repeats summed
        flags = (stored_values(values) > threshold).astype(features.dtype)
        return features._replace(values=_with_stored(values, flags))


def largest_value(features: Features) -> float:
    stored = stored_values(features.values)
    with features.device():
        return float(stored.max()) if stored.size else 0.0


def count_matrix(backend: Backend, features: Features, purpose: str) -> Matrix:
    """For one exact product with values that are not negative, at less cost than a survey."""
    if largest_value(features) <= 2**24:  # so also finite, and exact in float32
        matrix = backend.matrix(features.values, reused=False)
    else:
        matrix = backend.matrix(features.without_rounding().values)
    require_non_negative(matrix, purpose)
    return matrix


def require_non_negative(matrix: Matrix, purpose: str) -> None:
    values = matrix.values
    stored = stored_values(values)
    if stored.size and stored.min() < 0:
        entry = int(stored.argmin())
        column = int(values.indices[entry]) if matrix.is_sparse else entry % matrix.shape[1]
        raise ValueError(
            f"Negative values in data: X has {float(stored.min()):g} in column {column}, but "
            f"{purpose} needs counts. With HashingVectorizer, pass alternate_sign=False."
        )


def scaled_columns(matrix: Matrix, factors: Array) -> Matrix:
    """A copy of the values, each times its column's factor from the host."""
    values, backend = matrix.values, matrix.backend
    factors = backend.from_host(factors, matrix.dtype)
    factors = factors.take(values.indices) if matrix.is_sparse else factors
    scaled = backend.xp.astype(stored_values(values), matrix.dtype, copy=False) * factors
    return backend.matrix(_with_stored(values, scaled))


def _with_stored(values: Any, stored: Array) -> Any:
    return values._replace(data=stored) if isinstance(values, CsrParts) else stored
