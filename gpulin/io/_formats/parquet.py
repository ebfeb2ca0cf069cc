"""Parquet, through PyArrow."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpulin.io._cells import as_text, is_list, is_text, pa, pc
from gpulin.io._fields import Request, check_width
from gpulin.io._table import Table, distinct_names, numbered, sample_of, sample_rows
from gpulin.io._text_file import TextFile

_BLOCK_BYTES = 1 << 25


class Parquet(Table):
    """A column of repeated strings stays a dictionary, which is smaller and already factorized."""

    def __init__(self, file: TextFile, request: Request) -> None:
        from pyarrow.parquet import ParquetFile

        super().__init__(file, request, "parquet")
        with file.named_errors():
            whole = ParquetFile(file.binary).metadata
            check_width(file, whole.num_columns, request)
            groups = list(map(whole.row_group, range(whole.num_row_groups)))
            parts = [group.column(i) for group in groups for i in range(group.num_columns)]
            paths = {x.path_in_schema for x in parts if x.physical_type == "BYTE_ARRAY"}
            paths &= set(whole.schema.names)
            paths -= {x.path_in_schema for x in parts if not x.has_dictionary_page}
            self._reader = ParquetFile(
                file.binary, metadata=whole, read_dictionary=list(paths), pre_buffer=False
            )
            self._outer = self._reader.schema_arrow
            self.names = distinct_names(_flat(pa.Table.from_batches([], self._outer)).column_names)
        size = sum(4 * x.num_values + x.total_uncompressed_size for x in parts)
        self.row_count = whole.num_rows
        self._rows = _BLOCK_BYTES * self.row_count // (size + 1) + 1
        everything = range(len(self.names))
        top = next(self.blocks(everything, min(sample_rows(len(everything)), self._rows)), None)
        self.sample = [_sample(top[i + 1]) if top else [] for i in everything]

    def blocks(self, columns: Sequence[int], rows: int | None = None) -> Iterator[Any]:
        is_plain = self.names == self._outer.names  # with no struct, and no name twice
        wanted, first, size = [self.names[i] for i in columns] if is_plain else None, 1, 0
        batches = self._reader.iter_batches(rows or self._rows, columns=wanted)
        while True:
            with self.file.named_errors():
                if (batch := next(batches, None)) is None:
                    return
                found = _flat(pa.table(batch)).columns
            found = found if is_plain else [found[i] for i in columns]
            size += sum(map(_text_bytes, found))
            self.file.check_unpacked(size)
            yield numbered(first + np.arange(len(batch)), found)
            first += len(batch)


def _flat(table: Any) -> Any:
    """With the fields of structs as columns."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _text_bytes(column: Any) -> int:
    """A dictionary holds a long string once, though every row may have it."""
    if not pa.types.is_dictionary(column.type):
        return column.nbytes if is_text(column.type) else 0
    sizes = (pc.binary_length(x.dictionary).take(x.indices) for x in column.chunks)
    return sum(pc.sum(x).as_py() or 0 for x in sizes)


def _sample(column: Any) -> list[str]:
    values = column[:50] if is_list(column.type) else as_text(column)
    return sample_of(values.to_pylist())
