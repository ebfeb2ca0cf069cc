"""Frames whose columns are sparse, or hold a vector in each row."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

ReadDense = Callable[[Any], np.ndarray]


def _is_vector(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0


def holds_vectors(cells: np.ndarray) -> bool:
    """Whether NumPy's objects for a frame or a column have vectors in their first or last row."""
    if cells.dtype != object or cells.ndim > 2 or not cells.size:
        return False
    return any(map(_is_vector, cells[[0, -1]].flat))


def joined_vectors(cells: np.ndarray, read: ReadDense) -> np.ndarray:
    """The columns side by side, each as wide as its vectors."""
    blocks = []
    for index, column in enumerate(cells.reshape(len(cells), -1).T):
        try:
            block = np.array(list(map(read, column) if holds_vectors(column) else column))
        except ValueError:
            shapes = list(map(np.shape, column))
            row = next((i for i, shape in enumerate(shapes) if shape != shapes[0]), 0)
            raise ValueError(
                f"The vectors in column {index} of X must have one length, but row 0 has shape "
                f"{shapes[0]} and row {row} has {shapes[row]}. Drop the rows that lack theirs."
            ) from None
        if block.dtype.kind in "OUS" or block.ndim > 2:
            raise ValueError(
                f"Column {index} of X must hold a number or a flat vector of numbers in every "
                f"row, but it starts with {column[0]!r:.60}."
            )
        blocks.append(block.reshape(len(cells), -1))
    if len(blocks) == 1:
        return blocks[0]
    # Every value keeps its precision, and a column of small integers does not double the size.
    narrow = (x.astype(np.float32) for x in blocks)
    fits = all(np.array_equal(*pair, equal_nan=True) for pair in zip(narrow, blocks, strict=True))
    return np.concatenate(blocks, axis=1, dtype=np.float32 if fits else float, casting="unsafe")


def with_feature_names(X: Any, width: int) -> Any:
    """`X` or, if it is a frame that holds vectors, something that has a name for each feature.

    A lone column of vectors stands for an array, and has none.
    """
    if not hasattr(X, "columns") or len(X.columns) == width:
        return X
    import narwhals
    import pyarrow

    first = narwhals.from_native(X).head(1)
    if len(first.columns) == 1 or not all(isinstance(name, str) for name in first.columns):
        return np.empty((0, width))
    names = []
    for name, cell in zip(first.columns, first.row(0), strict=True):
        names += [f"{name}[{i}]" for i in range(len(cell))] if _is_vector(cell) else [name]
    return pyarrow.table([pyarrow.nulls(0)] * width, names)


def has_sparse_columns(X: Any) -> bool:
    frame = getattr(sys.modules.get("pandas"), "DataFrame", ())
    return isinstance(X, frame) and any(map(_is_sparse, X.dtypes.tolist()))


def frame_matrix(X: Any, read_dense: ReadDense, *, allow_nan: bool) -> Any:
    """The dense frame's values: in CSC form if at least half the columns leave out zeros.

    With fewer, an array is at most twice the size of the other columns, and is quicker to use.
    """
    columns = [column.array for _, column in X.items()]
    for name, column in zip(X.columns, columns, strict=True):
        # Refused here, since writing all those NaNs out may take more memory than there is.
        if not allow_nan and _omits_nan(column) and column.sp_index.ngaps:
            raise ValueError(
                f"X contains NaN: it is the fill value of the sparse column {name!r}. If what is "
                "not stored means 0, pass X.fillna(0)."
            )
    omits_zeros = np.array(list(map(_omits_zeros, columns)))
    if omits_zeros.mean() < 0.5:
        return _dense(columns, read_dense)
    sparse, others = ([columns[i] for i in np.flatnonzero(x)] for x in (omits_zeros, ~omits_zeros))
    dense = [_dense(others, read_dense)] if others else []
    dtype = _common_type({x.sp_values.dtype for x in sparse} | {x.dtype for x in dense})

    values = np.concatenate([x.sp_values for x in sparse], dtype=dtype)
    rows = np.concatenate([x.sp_index.to_int_index().indices for x in sparse])
    indptr = np.cumsum([0, *(x.npoints for x in sparse)])
    parts = [scipy.sparse.csc_matrix((values, rows, indptr), (len(X), len(sparse)))]
    parts += [scipy.sparse.csc_matrix(x.astype(dtype, copy=False)) for x in dense]
    return scipy.sparse.hstack(parts, "csc")[:, np.argsort(np.argsort(~omits_zeros, kind="stable"))]


def _dense(columns: list[Any], read_dense: ReadDense) -> np.ndarray:
    """One by one, because pandas warns when it joins columns whose fill values differ."""
    filled = (
        np.asarray(x) if _omits_nan(x) else x.to_dense() if _is_sparse(x.dtype) else x
        for x in columns
    )
    return read_dense(sys.modules["pandas"].DataFrame(dict(enumerate(filled)), copy=False))


def _common_type(dtypes: set[np.dtype]) -> np.dtype:
    """That of a dense frame, whose booleans and numbers meet as objects. SciPy has no float16."""
    if len({x.kind == "b" for x in dtypes}) > 1:
        return np.dtype(np.float64)
    dtype = np.result_type(*dtypes)
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def _is_sparse(dtype: Any) -> bool:
    return isinstance(dtype, sys.modules["pandas"].SparseDtype) and dtype.subtype.kind in "biuf"


def _omits_nan(column: Any) -> bool:
    return _is_sparse(column.dtype) and sys.modules["pandas"].isna(column.fill_value)


def _omits_zeros(column: Any) -> bool:
    return _is_sparse(column.dtype) and not _omits_nan(column) and column.fill_value == 0
