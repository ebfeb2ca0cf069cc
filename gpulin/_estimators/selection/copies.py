"""Rows that are copies of one another. They must share a fold, and are no separate evidence."""

from typing import Any

import numpy as np

from gpulin._arrays import Features, choose_backend, read_features
from gpulin._arrays.unused import narrowed, used_features

# Fewer numbers than this are a short row of a table, where equal rows are nothing unusual.
_MIN_WIDTH = 8
# Equal rows are copies if they are this many times as common as their two halves would make them
# by chance. A row that makes up one in so many of all the rows is thus never a copy.
_BEYOND_CHANCE = 20
# BLAS may round equal rows differently, by their places in a block.
_ROUNDING = 1e-13


def first_copies(X: Any) -> np.ndarray | None:
    """For each row of a matrix, or each document, the first that it is a copy of, or itself.

    None if there are no copies.
    """
    if (halves := _halves(X)) is None:
        return None
    left, right = halves
    _, first, same, counts = np.unique(
        left * len(left) + right, return_index=True, return_inverse=True, return_counts=True
    )
    by_chance = np.bincount(left)[left] * np.bincount(right)[right] / len(left)
    is_copy = (counts[same] > 1) & (counts[same] > _BEYOND_CHANCE * by_chance)
    return np.where(is_copy, first[same], np.arange(len(left))) if is_copy.any() else None


def _halves(X: Any) -> list[np.ndarray] | None:
    """For the left and the right half of a row, a number that equal halves share."""
    is_listed = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    if is_listed and all(isinstance(row, str | bytes) for row in X):
        numbers: dict[Any, int] = {}
        return [np.array([numbers.setdefault(row, len(numbers)) for row in X])] * 2
    try:
        features = read_features(X, allow_nan=True)
    except (TypeError, ValueError):  # it is for an estimator of another library to read
        return None
    return _matrix_halves(features) if features.shape[1] >= _MIN_WIDTH else None


def _matrix_halves(features: Features) -> list[np.ndarray]:
    """Halves are equal if a random projection of them is."""
    if (used := used_features(features, 2)) is not None:
        features = narrowed(features, used)
    (rows, width), backend = features.shape, choose_backend("auto", features, 0, None)
    directions = 1 + np.random.default_rng(0).random((width, 2))
    directions[width // 2 :, 0] = directions[: width // 2, 1] = 0
    with backend.active():
        keys = backend.xp.empty((rows, 2))
        backend.matrix(features.values, reused=False).product(backend.from_host(directions), keys)
        keys = np.nan_to_num(backend.to_host(keys))
    if features.entries > rows:  # a short document's words may all lie in one half
        keys = np.where(keys == 0, keys[:, ::-1], keys)
    return [_numbered_to_rounding(half) for half in keys.T]


def _numbered_to_rounding(keys: np.ndarray) -> np.ndarray:
    order, numbers = keys.argsort(), np.zeros(len(keys), np.int64)
    sizes = abs(keys[order[1:]]) + np.median(abs(keys))
    numbers[order[1:]] = np.cumsum(np.diff(keys[order]) > _ROUNDING * sizes)
    return numbers
