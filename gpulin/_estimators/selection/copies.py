"""Rows that are copies of one another. They must share a fold, and are no separate evidence."""

import itertools
from typing import Any

import numpy as np

from gpulin._arrays import CsrParts, Features, choose_backend, read_features, to_csr, to_numpy
from gpulin._arrays.unused import narrowed, used_features

# Fewer numbers than this are a short row of a table, where equal rows are nothing unusual.
_MIN_WIDTH = 8
# Equal rows are copies if they are this many times as common as their two halves would make them
# by chance. A row that makes up one in so many of all the rows is thus never a copy.
_BEYOND_CHANCE = 20
# BLAS may round equal rows differently, by their places in a block.
_ROUNDING = 1e-13
# A feature is rare in up to this share of the rows. Near copies share this much of their rare ones.
_RARE_SHARE, _NEAR_SHARE = 0.05, 0.7


def first_copies(X: Any, *, near: bool = True) -> np.ndarray | None:
    """For each row of a matrix, or each document, the first that it is a copy of, or itself.

    None if there are no copies. `near` takes sparse rows that are nearly the same for copies too.
    """
    is_listed = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    if is_listed and all(isinstance(row, str | bytes) for row in X):
        numbers: dict[Any, int] = {}
        same = np.array([numbers.setdefault(row, len(numbers)) for row in X])
        firsts = _equal_rows(same, same)
    else:
        try:
            features = read_features(X, allow_nan=True)
        except (TypeError, ValueError):  # it is for an estimator of another library to read
            return None
        if features.shape[1] < _MIN_WIDTH:
            return None
        if (used := used_features(features, 2)) is not None:
            features = narrowed(features, used)
        firsts = _equal_rows(*_halves(features))
        if near and isinstance(features.values, CsrParts):
            _join_near_copies(features.values, firsts)
    return firsts if (firsts != np.arange(len(firsts))).any() else None


def _equal_rows(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """From numbers that rows with equal left halves share, and likewise for the right."""
    _, first, same, counts = np.unique(
        left * len(left) + right, return_index=True, return_inverse=True, return_counts=True
    )
    by_chance = np.bincount(left)[left] * np.bincount(right)[right] / len(left)
    return np.where(counts[same] > _BEYOND_CHANCE * by_chance, first[same], np.arange(len(left)))


def _join_near_copies(values: CsrParts, firsts: np.ndarray) -> None:
    """Such as a document with a word added, or beside another date: rows alike in rare features.

    Candidates agree on two of three min-hashes, which favour the rarest features that rows share.
    """
    (rows, width), indices, indptr = values.shape, *map(to_numpy, values[1:3])
    counts = np.bincount(indices, minlength=width)
    surprise = np.log(rows / np.maximum(counts, 1)) * (counts <= _RARE_SHARE * rows)
    entries = surprise.astype(np.float32)[indices]
    rare = to_csr((entries, indices.copy(), indptr.copy()), values.shape)
    rare.eliminate_zeros()
    # Less surprise than this, some two of the rows would share by chance.
    totals, least = rare @ np.ones(width, np.float32), 2 * np.log(rows) + 3
    if not len(long := np.flatnonzero(totals >= least)):
        return
    rare, totals = rare[long] if len(long) < rows else rare, totals[long]
    priorities = np.random.default_rng(0).uniform(1, 3, (3, width))
    priorities = (priorities * np.where(counts > 1, counts, 1e9)).astype(np.float32)
    hashes = [np.minimum.reduceat(x[rare.indices], rare.indptr[:-1]) for x in priorities]
    for one, other in itertools.combinations(hashes, 2):
        keys = one.view(np.int32).astype(np.int64) << 32 | other.view(np.int32)
        _, first, bucket = np.unique(keys, return_index=True, return_inverse=True)
        own = np.flatnonzero(firsts[long] > firsts[long[first[bucket]]])
        earlier = first[bucket[own]]
        shared = rare[own].minimum(rare[earlier]) @ np.ones(width, np.float32)
        larger = np.maximum(totals[own], totals[earlier])
        is_near = shared >= np.maximum(_NEAR_SHARE * larger, least)
        firsts[firsts[long[own[is_near]]]] = firsts[long[earlier[is_near]]]
        while (firsts != firsts[firsts]).any():
            firsts[:] = firsts[firsts]


def _halves(features: Features) -> list[np.ndarray]:
    """Halves of rows are equal if a random projection of them is."""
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
