"""The directions in which a sample of rows varies most, found on the sample's device."""

import numpy as np

from gpulin._arrays.intake import to_numpy
from gpulin._arrays.interface import Array, CsrParts, Matrix
from gpulin._arrays.place import namespace

# A column is frequent if it is among so many fullest, and has enough values to say anything of.
_FREQUENT, _MIN_COUNT = 128, 4


def frequent_columns(sample: Matrix, common: np.ndarray) -> tuple[np.ndarray, Array, bool]:
    """With the `common` ones: their numbers, a dense copy, and whether the sample has others."""
    (rows, width), values = sample.shape, sample.values
    is_sparse = isinstance(values, CsrParts)
    xp = namespace(values.data if is_sparse else values)
    if not is_sparse:
        counts = (values != 0).sum(axis=0)
    elif sample.entries:
        counts = xp.bincount(values.indices, values.data != 0, width)
    else:
        counts = xp.zeros(width)
    found = xp.flatnonzero(counts >= _MIN_COUNT)
    least = xp.sort(counts[found])[-_FREQUENT:][:1]
    covered = np.union1d(common, to_numpy(found[counts[found] >= least.sum()]))
    placed = xp.asarray(covered)
    has_others = bool(counts.sum() > counts[placed].sum())
    if not is_sparse:
        return covered, values.take(placed, axis=1).astype(sample.dtype, copy=False), has_others
    slots = xp.full(width, -1, np.int32)
    slots[placed] = xp.arange(len(covered))
    kept = xp.flatnonzero((slots := slots[values.indices]) >= 0)
    block = xp.zeros((rows, len(covered)), sample.dtype)
    block[xp.searchsorted(values.indptr, kept, "right") - 1, slots[kept]] = values.data[kept]
    return covered, block, has_others


def top_eigenpairs(rows: Array, count: int) -> tuple[np.ndarray, Array]:
    """Of `rows.T @ rows`, by subspace iteration: largest first, with the vectors as rows."""
    xp, start = namespace(rows), max(min(count + 3, *rows.shape), 1)

    def turned(basis: Array, images: Array, power: float) -> tuple[np.ndarray, Array]:
        images = images.astype(float)
        values, turn = np.linalg.eigh(np.nan_to_num(to_numpy(images.T @ images)))
        values, turn = values[::-1], turn[:, ::-1]
        turn = turn / np.maximum(values, 1e-12 * values[0] + 1e-300) ** power
        return values, (basis @ xp.asarray(turn)).astype(rows.dtype)

    layers = len(rows) // start
    basis = rows[: layers * start].reshape(layers, start, rows.shape[1]).sum(axis=0).T
    for _ in range(2):
        basis = rows.T @ (rows @ turned(basis, basis, 0.5)[1])
    basis = turned(basis, basis, 0.5)[1]
    values, vectors = turned(basis, rows @ basis, 0)
    return values[:count], vectors.T
