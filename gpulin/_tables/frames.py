"""The columns of whatever holds a table in Python."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gpulin._tables.cells import Cells
from gpulin.io._cells import as_column
from gpulin.io._fields import listing

MAX_COLUMNS = 1_000_000
_EXPECTED = "a pandas, Polars or Arrow frame, a dict of columns, a list of dicts or a 2-D array"


class Frame(NamedTuple):
    names: list[str]
    column: Callable[[int], Cells]
    """Made on demand, as a fitted model needs only some."""
    is_named: bool = True


def read_frame(X: Any) -> Frame:
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        keys = dict.fromkeys(key for row in X for key in row)
        X = {key: [row.get(key) for row in X] for key in keys}
    if isinstance(X, Mapping):
        frame = _of_columns(list(map(str, X)), list(X.values()))
    elif hasattr(X, "columns") or hasattr(X, "__arrow_c_stream__"):
        frame = _of_library(X)
    else:
        array = X if isinstance(X, np.ndarray) else np.array(X, object)
        if array.ndim != 2 or scipy.sparse.issparse(X):
            raise ValueError(f"X must be {_EXPECTED}, not {X!r:.60}.")
        names = [f"x{i}" for i in range(array.shape[1])]
        frame = _of_columns(names, np.asarray(_unmasked(array)).T)._replace(is_named=False)
    return frame


def _checked(names: list[str]) -> list[str]:
    if not 0 < len(names) <= MAX_COLUMNS:
        raise ValueError(f"X must have from 1 to {MAX_COLUMNS:,} columns, not {len(names):,}.")
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"X has several columns of one name: {listing(twice)}. Rename them.")
    return names


def _of_columns(names: list[str], columns: Any) -> Frame:
    for name, column in zip(_checked(names), columns, strict=True):
        if isinstance(column, str | bytes) or not hasattr(column, "__len__"):
            raise ValueError(f"{name!r} must be a column of values. Put a single row in a list.")
        if len(column) != len(columns[0]):
            raise ValueError(f"The columns {names[0]!r} and {name!r} differ in length.")
    return Frame(names, lambda i: Cells(names[i], _as_array(columns[i])))


def _of_library(X: Any) -> Frame:
    import narwhals as nw

    if hasattr(X, "iloc") and hasattr(X, "columns"):
        _checked(list(map(str, X.columns)))
    frame = nw.from_native(X, pass_through=True)
    if frame is X and hasattr(X, "num_columns"):  # a record batch
        frame = nw.from_arrow(X, backend="pyarrow")
    if not isinstance(frame, nw.DataFrame):
        advice = " Collect a lazy frame." * isinstance(frame, nw.LazyFrame)
        raise ValueError(f"X must be {_EXPECTED}, not {type(X).__name__}.{advice}")
    keys = frame.columns
    names = _checked(list(map(str, keys)))

    def column(position: int) -> Cells:
        series = frame.get_column(keys[position])
        kind = series.dtype
        if isinstance(kind, nw.Datetime) and kind.time_zone:
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        is_typed = kind.is_numeric() or isinstance(kind, nw.Datetime | nw.Date)
        array = _as_array(series.to_numpy() if is_typed else series.to_list())
        is_categorical = isinstance(kind, nw.Categorical | nw.Enum)
        return Cells(names[position], array, is_categorical=is_categorical)

    return Frame(names, column)


def _unmasked(array: Any) -> Any:
    if not isinstance(array, np.ma.MaskedArray):
        return array
    return np.where(np.ma.getmaskarray(array), np.array(None), array.data)


def _as_array(values: Any) -> np.ndarray:
    if hasattr(values, "__array__"):
        values = np.asarray(_unmasked(values))
        if values.dtype.kind == "m":
            return values / np.timedelta64(1, "s")
        if values.dtype.kind in "iufM" and values.ndim == 1:
            return values
    return as_column(values)
