"""Dask's arrays, frames and bags as chunks of rows, and lazy results from those."""

from collections.abc import Callable
from typing import Any

import dask
import dask.array
import numpy as np

from gpulin._arrays import is_dask, sparse_columns, to_numpy
from gpulin._dask.cluster import Opaque, Part, naming_chunk


def frame_header(X: Any) -> Any:
    """For a Dask frame, an empty pandas frame with its columns, and otherwise None."""
    if not hasattr(X, "columns"):
        return None
    import pandas

    return pandas.DataFrame(columns=X.columns)


def row_chunks(X: Any) -> Any:
    X = _as_array(X, "X")
    if X.ndim != 2:
        raise ValueError(f"X must be 2-D, with a row for each sample, but its shape is {X.shape}.")
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def aligned_chunks(X: Any, y: Any, sample_weight: Any) -> tuple[tuple[int, int], list[Part]]:
    """The shape of `X`, and its persisted chunks that have rows, with their labels and weights."""
    arrays = (row_chunks(X), _as_array(y, "y"), _as_array(sample_weight, "sample_weight"))
    if any(map(_has_unknown_size, arrays)):
        arrays = tuple(
            x.compute_chunk_sizes() if _has_unknown_size(x) else x for x in _persisted(*arrays)
        )
    X, y, weights = arrays
    shape, heights = (int(X.shape[0]), int(X.shape[1])), X.chunks[0]
    if 0 in shape:
        raise ValueError(f"X is empty: its shape is {shape}.")
    held = _persisted(X, _aligned(y, "y", heights), _aligned(weights, "sample_weight", heights))
    columns = [_delayed_chunks(x) if is_dask(x) else [x] * len(heights) for x in held]
    return shape, [x for x in zip(range(len(heights)), *columns, strict=True) if heights[x[0]]]


def _as_array(values: Any, name: str) -> Any:
    values = values.to_dask_array() if hasattr(values, "to_dask_array") else values
    if is_dask(values) and not isinstance(values, dask.array.Array):
        raise ValueError(
            f"{name} must be a Dask array, frame or series, not a {type(values).__name__}."
        )
    return values


def _persisted(*values: Any) -> list[Any]:
    """In one graph, so that a source that the arrays share is read once."""
    return list(dask.persist(*values, traverse=False))


def _has_unknown_size(values: Any) -> bool:
    return is_dask(values) and bool(np.isnan(values.shape).any())


def _aligned(values: Any, name: str, heights: tuple[int, ...]) -> Any:
    if values is None or np.isscalar(values):
        return values
    if not is_dask(values) and (matrix := sparse_columns(values)) is not None:
        if matrix.shape[0] == sum(heights):
            chunks = (heights, -1)
            return dask.array.from_array(matrix.tocsr(), chunks, name=False, asarray=False)
        values = matrix
    elif not is_dask(values):
        read = to_numpy(values)
        values = dask.array.from_array(
            read, (max(heights), *read.shape[1:]) if read.ndim else -1, name=False
        )
    if values.shape[:1] != (sum(heights),):
        raise ValueError(f"X has {sum(heights)} rows, but {name} has shape {values.shape}.")
    return values.rechunk((heights, *values.shape[1:]))


def _delayed_chunks(collection: Any) -> list[Any]:
    """Optimising the graph would drop its futures, and a cluster would forget persisted chunks."""
    chunks = collection.to_delayed(optimize_graph=False)
    return chunks if isinstance(chunks, list) else chunks.ravel().tolist()


def map_row_chunks(function: Callable[[Any], Any], X: Any, empty: Any) -> Any:
    """A lazy array of `function(chunk)`. `empty` is its result for no rows."""
    return _mapped(function, _delayed_chunks(X), X.chunks[0], empty)


def map_partitions(function: Callable[[Any], Any], items: Any, empty: Any) -> Any:
    """The same for a bag or a series."""
    # A series optimises its expression and keeps its futures, so that only its column is read.
    partitions = _delayed_chunks(items.optimize() if hasattr(items, "optimize") else items)
    return _mapped(function, partitions, [np.nan] * len(partitions), empty)


def _mapped(function: Callable[[Any], Any], chunks: Any, heights: Any, empty: Any) -> Any:
    shared = dask.delayed(Opaque((function, empty)), traverse=False)
    parts = [
        dask.array.from_delayed(
            dask.delayed(_answer)(shared, index, chunk), (height, *empty.shape[1:]), meta=empty
        )
        for index, (chunk, height) in enumerate(zip(chunks, heights, strict=True))
    ]
    return dask.array.concatenate(parts, allow_unknown_chunksizes=True)


def _answer(shared: Opaque, index: int, chunk: Any) -> Any:
    function, empty = shared.value
    with naming_chunk(index):
        return empty if getattr(chunk, "shape", (1,))[0] == 0 else function(chunk)
