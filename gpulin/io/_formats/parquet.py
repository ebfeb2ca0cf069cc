"""Parquet, through PyArrow."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpulin.io._cells import as_arrow, is_list, pa, pc
from gpulin.io._fields import Request, check_width
from gpulin.io._table import Table, distinct_names, numbered, sample_of, sample_rows
from gpulin.io._text_file import TextFile

_BLOCK_ROWS, _BLOCK_BYTES = 1 << 16, 1 << 25


class Parquet(Table):
    def __init__(self, file: TextFile, request: Request) -> None:
        from pyarrow.parquet import ParquetFile

        super().__init__(file, request, "parquet")
        with file.named_errors(Exception):
            self._reader = ParquetFile(file.binary, pre_buffer=False)
            schema, self.row_count = self._reader.schema_arrow, self._reader.metadata.num_rows
        check_width(file, len(schema), request)
        # The fields of a struct are columns. Each is found by its outer name and its place in that.
        parts = (_flat(pa.schema([field]).empty_table()).column_names for field in schema)
        self._places = [(i, j, x) for i, own in enumerate(parts) for j, x in enumerate(own)]
        self.names = distinct_names([name for _, _, name in self._places])
        everything, rows = range(len(self.names)), sample_rows(len(self.names))
        top = next(self._blocks(everything, rows), None)
        columns = [x[:50] if is_list(x.type) else x for x in top.columns[1:]] if top else []
        self.sample = [sample_of(_values(x)) for x in columns] or [[] for _ in everything]

    def blocks(self, columns: Sequence[int]) -> Iterator[Any]:
        return self._blocks(columns, _BLOCK_ROWS)

    def _blocks(self, columns: Sequence[int], most: int) -> Iterator[Any]:
        names, first = self._reader.schema_arrow.names, 1
        places = [self._places[i] for i in columns]
        outer = (
            sorted({x[0] for x in places}) if len(set(names)) == len(names) else range(len(names))
        )
        order = {place: i for i, place in enumerate(x for x in self._places if x[0] in {*outer})}
        wanted = [names[i] for i in outer] if len(outer) < len(names) else None
        with self.file.named_errors(Exception):
            for group in range(self._reader.num_row_groups):
                rows = int(np.clip(_BLOCK_BYTES // self._row_bytes(group), 1, most))
                for batch in self._reader.iter_batches(rows, [group], wanted):
                    table = _flat(pa.table(batch))
                    lines, first = np.arange(first, first + len(table)), first + len(table)
                    yield numbered(lines, [as_arrow(table[order[x]]) for x in places])

    def _row_bytes(self, group: int) -> int:
        """Unpacked. A dictionary holds a long string once, though every row may have it."""
        from pyarrow.parquet import ParquetFile

        sizes = self._reader.metadata.row_group(group)
        parts = list(map(sizes.column, range(sizes.num_columns)))
        size = 8 * sum(part.num_values for part in parts) + sizes.total_byte_size
        size = size // max(sizes.num_rows, 1) + 1
        texts = [x for x in parts if x.physical_type == "BYTE_ARRAY" and x.has_dictionary_page]
        if paths := [
            x.path_in_schema
            for x in texts
            if x.total_uncompressed_size * sizes.num_rows > _BLOCK_BYTES
        ]:
            reader = ParquetFile(
                self.file.binary, metadata=self._reader.metadata, read_dictionary=paths
            )
            for column in _flat(pa.table(next(reader.iter_batches(1, [group], paths)))).columns:
                if pa.types.is_dictionary(column.type):
                    size += pc.max(pc.binary_length(column.chunk(0).dictionary)).as_py() or 0
        return size


def _flat(table: Any) -> Any:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _values(column: Any) -> list[Any]:
    """Python's own times cannot hold nanoseconds."""
    return (column.cast(pa.string()) if pa.types.is_temporal(column.type) else column).to_pylist()
