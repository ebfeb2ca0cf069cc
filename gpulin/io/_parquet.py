"""Parquet files, through PyArrow."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpulin.io._cells import as_strings
from gpulin.io._objects import Objects
from gpulin.io._text_file import TextFile

_ROWS_AT_A_TIME = 2000


class Parquet:
    def __init__(self, file: TextFile) -> None:
        try:
            import pyarrow.parquet
        except ImportError:
            message = f"{file.name} is Parquet, which needs PyArrow"
            raise ImportError(f"{message}. Install gpulin's parquet extra.") from None
        self._file = file
        with file.named_errors(Exception):
            self._reader = pyarrow.parquet.ParquetFile(file.packed)
            self.names: list[str] = _plain(self._reader.schema_arrow.empty_table()).column_names
        self.row_count: int = self._reader.metadata.num_rows

    def tables(self, rows: int) -> Iterator[tuple[range, Any]]:
        """Arrow tables, each with the numbers of its rows."""
        import pyarrow

        first = 1
        with self._file.named_errors(Exception):
            for batch in self._reader.iter_batches(rows):
                yield range(first, first + len(batch)), _plain(pyarrow.table(batch))
                first += len(batch)

    def objects(self) -> Objects:
        for numbers, table in self.tables(_ROWS_AT_A_TIME):
            yield from zip(numbers, table.to_pylist(), strict=True)


def as_array(column: Any) -> np.ndarray:
    from pyarrow import types

    is_number = types.is_integer(column.type) or types.is_floating(column.type)
    return column.to_numpy() if is_number else as_strings(column.to_pylist())


def _plain(table: Any) -> Any:
    """With the fields of structs as columns, and with dates as a CSV file would have them."""
    from pyarrow import types

    while any(map(types.is_struct, table.schema.types)):
        table = table.flatten()
    for position, field in enumerate(table.schema):
        if types.is_timestamp(field.type) or types.is_date(field.type):
            table = table.set_column(position, field.name, table.column(position).cast("string"))
    return table
