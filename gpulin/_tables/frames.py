"""The columns of whatever holds a table in Python."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gpulin.io._cells import RECORD, pa
from gpulin.io._fields import listing
from gpulin.io._values import Cells

MAX_COLUMNS = 1_000_000
_EXPECTED = "a pandas, Polars or Arrow frame, a dict of columns, a list of dicts or a 2-D array"


class Frame(NamedTuple):
    names: list[str]
    columns: Any
    is_named: bool = True
    has_types: bool = True
    """False if a dictionary is only how a file stored its strings."""

    def cells(self, position: int) -> Cells:
        """Made on demand, as a fitted model needs only some."""
        column = self.columns[position]
        kind = column.type if isinstance(column, pa.ChunkedArray) else getattr(column, "dtype", "")
        is_categorical = self.has_types and str(kind).lower().startswith(
            ("categor", "enum", "dict")
        )
        return Cells(self.names[position], column, is_categorical=is_categorical)


def read_frame(X: Any) -> Frame:
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        keys = dict.fromkeys(key for row in X for key in row)
        X = {key: [row.get(key) for row in X] for key in keys}
    if hasattr(X, "collect"):
        raise ValueError(f"X must be {_EXPECTED}, not {type(X).__name__}. Collect a lazy frame.")
    if isinstance(X, Mapping) or (hasattr(X, "columns") and hasattr(X, "items")):
        pairs = list(X.items())
        frame = Frame([str(name) for name, _ in pairs], [column for _, column in pairs])
    elif hasattr(X, "get_columns"):  # Polars
        frame = Frame(X.columns, X.get_columns())
    elif hasattr(X, "__arrow_c_stream__") and not hasattr(X, "dtype"):
        table = pa.table(X)
        frame = Frame(
            table.column_names, table.columns, True, RECORD not in (table.schema.metadata or ())
        )
    else:
        array = X if isinstance(X, np.ndarray) else np.array(X, object)
        if array.ndim != 2 or scipy.sparse.issparse(X):
            raise ValueError(f"X must be {_EXPECTED}, not {X!r:.60}.")
        columns = np.asarray(array).T if isinstance(array, np.matrix) else array.T
        frame = Frame([f"x{i}" for i in range(len(columns))], columns, is_named=False)
    names = frame.names
    if not 0 < len(names) <= MAX_COLUMNS:
        raise ValueError(f"X must have from 1 to {MAX_COLUMNS:,} columns, not {len(names):,}.")
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"X has several columns of one name: {listing(twice)}. Rename them.")
    for name, column in zip(names, frame.columns, strict=True):
        if isinstance(column, str | bytes) or not hasattr(column, "__len__"):
            raise ValueError(f"{name!r} must be a column of values. Put a single row in a list.")
        if len(column) != len(frame.columns[0]):
            raise ValueError(f"The columns {names[0]!r} and {name!r} differ in length.")
    return frame
