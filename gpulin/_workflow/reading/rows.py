"""What can be done with a chunk's rows of any kind, and where they stand in their files."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from gpulin.io._cells import cell_text, join_columns
from gpulin.io._fields import Batch

Chunks = Iterable[tuple[Any, Any]]


class Origins:
    """Where the rows of the latest chunk stand in their files, and their ids or groups."""

    def __init__(self) -> None:
        self.places: list[tuple[str, int | str]] = []
        self.ids: list[Any] = []
        self.weights: np.ndarray | None = None

    def note(self, batches: Iterable[Batch]) -> None:
        self.places, self.ids = [], []
        for batch in batches:
            ids = batch.ids or [None] * len(batch.lines)
            # A folder's document has no line, and its file for an id.
            pairs = zip(batch.lines, ids, strict=True)
            self.places += [(batch.name, line) if line else (own, "") for line, own in pairs]
            self.ids += ids


def input_cells(X: Any, row: int) -> dict[str, str]:
    """A row's text, or a table's columns. svmlight's pairs would tell a reader nothing."""
    if isinstance(X, list):
        return {"text": X[row]}
    columns = X.items() if isinstance(X, dict) else ()
    return {name: cell_text(column[row : row + 1].tolist()[0]) for name, column in columns}


def joined_rows(parts: list[Any], *, take: bool = False) -> Any:
    """Lists of documents or dicts of columns, as one. `take` frees each column as it is copied."""
    if isinstance(parts[0], list):
        return list(itertools.chain.from_iterable(parts))
    get: Any = dict.pop if take else dict.get
    return {name: join_columns([get(part, name) for part in parts]) for name in list(parts[0])}


def take_rows(X: Any, rows: np.ndarray) -> Any:
    if isinstance(X, list):
        return [X[row] for row in rows.tolist()]
    return {name: column[rows] for name, column in X.items()} if isinstance(X, dict) else X[rows]


def without_columns(X: Any, names: Iterable[str]) -> Any:
    """A table's other columns."""
    return {name: column for name, column in X.items() if name not in names}
