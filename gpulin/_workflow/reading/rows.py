"""What can be done with a chunk's rows of any kind, and where they stand in their files."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse

from gpulin.io._cells import as_text, joined_tables, pa
from gpulin.io._roles import Batch

Chunks = Iterable[tuple[Any, Any]]


class Origins:
    """Where the rows of the latest chunk stand in their files, their ids or groups, and weights."""

    def __init__(self) -> None:
        self.note([])

    def note(self, batches: list[Batch]) -> None:
        self._batches = [batch._replace(X=None) for batch in batches]
        self._places: list[tuple[str, int | str]] = []
        self.ids: list[Any] = [own for batch in batches for own in batch.ids]
        self.weights: np.ndarray | None = None
        if any(batch.weights is not None for batch in batches):
            parts = [np.ones(len(x.lines)) if x.weights is None else x.weights for x in batches]
            self.weights = np.concatenate(parts)

    @property
    def places(self) -> list[tuple[str, int | str]]:
        """A folder's document has no line, and its file for an id."""
        self._places = self._places or [
            (batch.name, line) if line else (batch.ids[row], "")
            for batch in self._batches
            for row, line in enumerate(batch.lines.tolist())
        ]
        return self._places


def input_cells(X: Any, row: int) -> dict[str, str]:
    """A row's text, or a table's columns. Plain numbers would tell a reader nothing."""
    if isinstance(X, list):
        return {"text": X[row]}
    names = X.column_names if isinstance(X, pa.Table) else ()
    return {name: as_text(X[name][row : row + 1])[0].as_py() for name in names}


def joined_rows(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], list):
        return list(itertools.chain.from_iterable(parts))
    if not scipy.sparse.issparse(parts[0]):
        return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else joined_tables(parts)
    for matrix in parts:
        matrix.resize(matrix.shape[0], max(x.shape[1] for x in parts))
    return scipy.sparse.vstack(parts, "csr")


def without_columns(X: Any, names: Iterable[str]) -> Any:
    """A table's other columns."""
    return X.drop_columns(list(set(names) & set(X.column_names)))
