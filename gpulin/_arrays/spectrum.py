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
    if is_sparse := isinstance(values, CsrParts):
        xp = namespace(values.data)
        counts = (
            xp.bincount(values.indices, values.data != 0, width)
            if sample.entries
            else xp.zeros(width)
        )
    else:
        xp, counts = namespace(values), (values != 0).sum(axis=0)
    frequent = xp.sort(counts[counts >= _MIN_COUNT])[-_FREQUENT:]
    covered = np.union1d(
        common, to_numpy(xp.flatnonzero(counts >= frequent[:1].sum().clip(_MIN_COUNT)))
    )
    placed = xp.asarray(covered)
    if is_sparse:  # the last column takes all other entries
        slots, block = (
            xp.full(width, len(covered)),
            xp.zeros((rows, len(covered) + 1), sample.dtype),
        )
        slots[placed] = xp.arange(len(covered))
        owners = xp.searchsorted(values.indptr, xp.arange(len(values.data)), "right") - 1
        block[owners, slots[values.indices]] = values.data
    block = (
        block[:, :-1].copy()
        if is_sparse
        else values.take(placed, axis=1).astype(sample.dtype, copy=False)
    )
    return covered, block, bool(counts.sum() > counts[placed].sum())


def top_eigenpairs(rows: Array, count: int) -> tuple[np.ndarray, Array]:
    """Of `rows.T @ rows`, by subspace iteration: largest first, with the vectors as rows."""
    xp, start = namespace(rows), max(min(count + 3, *rows.shape), 1)

    def turned(basis: Array, images: Array, power: float) -> tuple[np.ndarray, Array]:
        images = images.astype(float)
        values, turn = np.linalg.eigh(np.nan_to_num(to_numpy(images.T @ images)))
        values, turn = values[::-1], turn[:, ::-1]
        turn = turn / np.maximum(values, 1e-12 * values[0] + 1e-300) ** power
        return values, (basis @ xp.asarray(turn)).astype(rows.dtype)

    basis = (
        rows[: len(rows) // start * start]
        .reshape(len(rows) // start, start, rows.shape[1])
        .sum(axis=0)
        .T
    )
    for _ in range(2):
        basis = rows.T @ (rows @ turned(basis, basis, 0.5)[1])
    basis = turned(basis, basis, 0.5)[1]
    values, vectors = turned(basis, rows @ basis, 0)
    return values[:count], vectors.T
