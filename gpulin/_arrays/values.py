"""Simple functions of a matrix's stored values, computed where they live."""

from collections.abc import Iterator

import numpy as np

from gpulin._arrays.devices import choose_backend
from gpulin._arrays.intake import Features, is_mapped, stored_values, unsigned_largest
from gpulin._arrays.interface import Backend, CsrParts, Matrix
from gpulin._arrays.scaled import ScaledFeatures
from gpulin._jit.threads import spans

_MAPPED_ENTRIES = 1 << 19


def row_runs(features: Features) -> Iterator[tuple[slice, Features]]:
    """All the rows at once or, if a file backs them, runs that are small enough to copy."""
    rows, values = features.shape[0], features.values
    if not is_mapped(stored_values(values)):
        yield slice(0, rows), features
        return
    height = max(1, rows * _MAPPED_ENTRIES // max(features.entries, 1))
    for run in spans(rows, height):
        yield run, features.take_run(run)


def binarized(features: Features, threshold: float, n_jobs: int | None) -> Features:
    """1 where a value is above the threshold, and otherwise 0."""
    if isinstance(features.values, CsrParts) and threshold < 0:
        raise ValueError(f"binarize={threshold} would turn every zero of a sparse X into 1.")
    backend = choose_backend("auto", features, 0, n_jobs)
    with backend.active():
        values = backend.matrix(features.values).values  # finite, and with repeats summed
        flags = (stored_values(values) > threshold).astype(features.dtype)
        return features._replace(values=values).with_stored(flags)


def largest_value(features: Features) -> float:
    stored = stored_values(features.values)
    with features.device():
        return float(stored.max()) if stored.size else 0.0


def count_matrix(backend: Backend, features: Features, purpose: str) -> Matrix:
    """For one exact product with values that are not negative, at less cost than `prepare`."""
    if 0 < unsigned_largest(features) <= 2**24:  # so also finite, and exact in float32
        return backend.matrix(features.values, reused=False)
    matrix = backend.matrix(features.values)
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


def scaled_features(matrix: Matrix, factors: np.ndarray) -> Matrix:
    """Each feature times its factor. A sparse copy lets kernels run, where there is room."""
    values, backend = matrix.values, matrix.backend
    if not (backend.is_host and matrix.is_sparse) or is_mapped(values.data):
        return ScaledFeatures(matrix, factors)
    scaled = factors.astype(matrix.dtype).take(values.indices)
    scaled *= values.data
    return backend.matrix(values._replace(data=scaled))
