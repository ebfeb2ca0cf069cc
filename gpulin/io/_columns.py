"""A table of features, in any format that has columns: their names, and their rows in batches."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from operator import eq
from typing import Any

import numpy as np

from gpulin._validation import option
from gpulin.io._cells import STRINGS, as_column, cell_text
from gpulin.io._dialect import SAMPLE_LINES, Row
from gpulin.io._fields import check_width, listing, match_names, plain_name
from gpulin.io._formats import Content
from gpulin.io._header import find_start
from gpulin.io._parquet import as_array
from gpulin.io._table import wrong_width
from gpulin.io._text_file import batched

_TOTALS = r"\W*+(grand )?(totals?|totale|sum|summe|gesamt)\W*+$"
_SAMPLE_CELLS = 500_000

Rows = tuple[Sequence[int], Sequence[Any]]
"""The numbers of their lines, and their columns."""


def unnamed(position: int) -> str:
    return f"column {position + 1}"


class Table:
    """Looking at its names and first values says nothing, as the file may yet be read as text."""

    names: list[str]
    sample: list[list[str]]
    """The first values of each column."""
    has_header = True
    is_sparse = False
    """Whether a row may leave out a column."""
    row_count = 0
    """Where the file gives it."""
    best_batch = 250
    """The rows that are read fastest at a time. More of Python's strings would leave the cache."""

    def batches(self, rows: int) -> Iterator[Rows]:
        raise NotImplementedError

    def array(self, column: Any) -> np.ndarray:
        """A batch's column as numbers or strings."""
        return as_column(column)

    def values(self, column: Any) -> Sequence[Any]:
        """A batch's column as Python's own values."""
        return column


def open_table(content: Content) -> Table:
    kind = _GridTable if content.is_grid else _JsonTable
    table = (_ParquetTable if content.format == "parquet" else kind)(content)
    check_width(content.file, len(table.names), content.request)
    return table


class _GridTable(Table):
    def __init__(self, content: Content) -> None:
        self._file, self._grid = content.file, content.grid
        self.names, self.sample, rows = [], [], self._grid.sample
        if not rows:
            return
        start = self._start = find_start(self._grid, content.request)
        body = [cells for _, cells in rows[start.first :]]
        self._header = header = [] if start.header is None else rows[start.header][1]
        if header and body and all(len(x) == len(header) + 1 and x[-1].strip() for x in body):
            header = ["", *header]  # R gives its row names no name
        self._width = len(header) or self._grid.width
        columns = itertools.zip_longest(*body, [""] * self._width, fillvalue="")
        self.sample = [[cell.strip() for cell in cells[:-1]] for cells in columns][: self._width]
        names = [name.strip() for name in header] or [""] * self._width
        while len(names) > 1 and not names[-1] and not any(self.sample[-1]):
            if len(names) == len(content.request.expected) and not header:
                break
            del names[-1], self.sample[-1]
        self.names = _distinct([name or unnamed(i) for i, name in enumerate(names)])
        self.has_header = bool(header)

    def array(self, column: Any) -> np.ndarray:
        return np.array(column, STRINGS)

    def batches(self, rows: int) -> Iterator[Rows]:
        found = self._rows() if self.names else iter(())
        for batch in batched(self._file, found, rows):
            lines, cells = zip(*batch, strict=True)
            yield lines, list(zip(*cells, strict=True))

    def _say_guesses(self) -> None:
        (header, first, is_guess), rows, note = self._start, self._grid.sample, self._file.note
        top = first if header is None else header
        if any(not cells[0].lower().startswith("sep=") for _, cells in rows[:top]):
            note("title", f"what is above line {rows[top][0]} is taken as a title, and skipped.")
        if header is not None and first > header + 1:
            note("units", f"line {rows[first - 1][0]} is taken as units, and skipped.")
        if is_guess:
            role, flag = "the header" if self.has_header else "data", not self.has_header
            message = f"line {rows[top][0]} is taken as {role}"
            note("columns", f"{message}. If not, pass {option('header', flag)}.")

    def _rows(self) -> Iterator[Row]:
        self._say_guesses()
        file, width, header = self._file, self._width, list(map(plain_name, self._header))
        above = self._grid.sample[self._start.first - 1][0] if self._start.first else 0
        # Most rows are told from those that need a closer look by their first cell.
        name = re.escape(re.sub(r"^\W+", "", self._header[0].strip())) if header else ""
        is_odd = re.compile(rf"\W*+({name})?\s*+$|{_TOTALS}", re.IGNORECASE).match
        blank, footer = None, list[Row]()
        for row in itertools.dropwhile(lambda row: row[0] <= above, self._grid.rows):
            line, cells = row
            if len(cells) == width and not (blank or footer or is_odd(cells[0])):
                yield row
            elif not any(map(str.strip, cells)) and (cells != [""] or width > 1):
                blank = blank or line
            elif len(cells) == len(header) and all(map(eq, map(plain_name, cells), header)):
                file.note("header", f"line {line} repeats the header, and is skipped.")
            elif len(footer) < 20 and _may_be_a_footer(cells, len(self.names)):
                footer.append(row)
            else:
                if blank:
                    file.note("blank", f"empty rows are skipped, the first in line {blank}.")
                yield from map(self._fitted, [*footer, row])
                blank, footer = None, []
        if footer:
            message = f"from line {footer[0][0]} on, the rows are taken as totals or a footer"
            file.note("footer", f"{message}, and skipped.")

    def _fitted(self, row: Row) -> Row:
        (line, cells), width, trial = row, len(self.names), self._grid.trial
        if trial and (len(cells) < width or any(map(str.strip, cells[self._width :]))):
            raise wrong_width(self._file, line, len(cells), width, trial.dialect.delimiter)
        return line, (cells + [""] * self._width)[: self._width]


def _may_be_a_footer(cells: list[str], width: int) -> bool:
    is_total = re.match(_TOTALS, next(filter(str.strip, cells), ""), re.IGNORECASE)
    return len(cells) == 1 < width or bool(is_total and sum(map(bool, cells)) < width)


def _distinct(names: list[str]) -> list[str]:
    seen, taken, result = Counter[str](), set(names), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return result


def _sample_rows(names: list[str]) -> int:
    return min(SAMPLE_LINES, _SAMPLE_CELLS // max(len(names), 1) + 1)


class _JsonTable(Table):
    is_sparse = True

    def __init__(self, content: Content) -> None:
        self._file, (first, self._objects) = content.file, content.objects
        self.names = list(dict.fromkeys(key for record in first for key in record))
        found = match_names(expected := content.request.expected, self.names)
        if self._file.pipe and any(x is not None for x in found):  # a later row may have the rest
            self.names += [name for name, x in zip(expected, found, strict=True) if x is None]
        check_width(self._file, len(self.names), content.request)
        self._is_training = not content.request.expected
        first = first[: _sample_rows(self.names)]
        self.sample = [[cell_text(x.get(name)).strip() for x in first] for name in self.names]

    def batches(self, rows: int) -> Iterator[Rows]:
        for batch in batched(self._file, self._objects, rows):
            lines, records = zip(*batch, strict=True)
            if self._is_training and (late := set().union(*records).difference(self.names)):
                message = "fields that the first rows lack are left out"
                self._file.note("late", f"{message}: {listing(sorted(late))}.")
            yield lines, [[record.get(name) for record in records] for name in self.names]


class _ParquetTable(Table):
    best_batch = 10_000

    def __init__(self, content: Content) -> None:
        self._parquet = content.parquet
        self.names, self.row_count = _distinct(self._parquet.names), self._parquet.row_count
        check_width(content.file, len(self.names), content.request)
        self.sample = [[] for _ in self.names]
        for _, columns in itertools.islice(self.batches(_sample_rows(self.names)), 1):
            self.sample = [[cell_text(x).strip() for x in own.to_pylist()] for own in columns]

    def array(self, column: Any) -> np.ndarray:
        return as_array(column)

    def values(self, column: Any) -> Sequence[Any]:
        return column.to_pylist()

    def batches(self, rows: int) -> Iterator[Rows]:
        return ((numbers, table.columns) for numbers, table in self._parquet.tables(rows))
