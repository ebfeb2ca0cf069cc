"""An open file as named columns, whatever its format, and its rows as Arrow tables."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from gpulin._arrays.host.memory import require_host_memory
from gpulin._jit.threads import spans
from gpulin._validation import option
from gpulin.io._cells import as_arrow, cell_text, joined_tables, pa
from gpulin.io._fields import Request, check_width, listing, match_names
from gpulin.io._text_file import TextFile, split_lines

SAMPLE_ROWS = 2000
_SAMPLE_CELLS = 500_000
# A table of more cells must fill one in so many.
_ANY_CELLS, _MAX_CELLS_FOR_A_VALUE = 1 << 22, 100
_BYTES_OF_A_FEATURE = 12

Objects = Iterator[list[tuple[int, dict[str, Any]]]]
"""Blocks of rows with named fields, each with the number of its first line."""


class Table:
    """Looking at its names and first values says nothing. Its rows can be read once."""

    names: list[str]
    sample: list[list[str]]
    """The first values of each column."""
    has_header = True
    has_columns = True
    """False if the format itself says what is the text, and what the label."""
    is_sparse = False
    """Whether a row may leave out a column."""
    row_count = 0
    """Where the file gives it."""

    def __init__(self, file: TextFile, request: Request, format: str) -> None:
        self.file, self.request, self.format = file, request, format
        self.roles: dict[str, str] = {}
        """For some columns' names, what the format says: a kind, "label" or "weight"."""
        self.settled: dict[str, Any] = {}
        """What a later file is read by, where it leaves room for doubt."""

    def blocks(self, columns: Sequence[int]) -> Iterator[Any]:
        """Arrow tables of any size, as `numbered` makes them."""
        raise NotImplementedError

    def hold_documents(self, text: list[int]) -> None:
        """Be read as documents, whose text is in these columns."""

    def tables(self, columns: Sequence[int], rows: int | None) -> Iterator[Any]:
        """So many `rows` at a time, or all at once. A live pipe's come as soon as they can."""
        held, count, checked = [], 0, 0
        if not rows:
            self._check_size(self.row_count, len(columns))
        for block in self.blocks(columns):
            held.append(block)
            count += len(block)
            if not rows and count > checked:  # asking for the free memory takes time
                self._check_size(count, len(columns))
                checked = min(count + count // 10, self.request.max_rows)
            if rows and count >= (1 if self.file.is_live else rows):
                whole = joined_tables(held)
                due = count if self.file.is_live else count - count % rows
                count -= due
                held = [whole[due:]] if count else []
                yield from (whole[start : start + rows] for start in range(0, due, rows))
        if count:
            yield joined_tables(held)
        pa.default_memory_pool().release_unused()  # NumPy could not use what Arrow keeps
        if self.file.encoding not in (None, "utf-8"):
            self.settled["encoding"] = self.file.encoding

    def _check_size(self, rows: int, columns: int) -> None:
        if rows > (most := self.request.max_rows):
            message = f"there are more rows than the limit of {most:,}"
            raise self.file.error(None, f"{message}. Pass --stream, or raise {option('max_rows')}.")
        purpose = f"A table of {rows:,} rows and {columns:,} columns"
        require_host_memory(_BYTES_OF_A_FEATURE * rows * columns, purpose, "Pass --stream.")


class ObjectTable(Table):
    """Of rows with named fields, as JSON has."""

    is_sparse = True

    def __init__(self, file: TextFile, request: Request, format: str, blocks: Objects) -> None:
        super().__init__(file, request, format)
        self.has_columns = format != "folder"
        first = next(blocks, [])
        self._blocks, top = itertools.chain([first], blocks), [x for _, x in first[:SAMPLE_ROWS]]
        self.names = list(dict.fromkeys(key for record in top for key in record))
        found = match_names(request.expected, self.names)
        has_more = not file.has_ended or len(first) >= SAMPLE_ROWS
        if has_more and any(x is not None for x in found):  # a later row may have the rest
            self.names += itertools.compress(request.expected, (x is None for x in found))
        check_width(file, len(self.names), request)
        top = top[: sample_rows(len(self.names))]
        self.sample = [sample_of([x.get(name) for x in top]) for name in self.names]
        self._wants_all = not request.record

    def hold_documents(self, text: list[int]) -> None:
        self._wants_all = False

    def blocks(self, columns: Sequence[int]) -> Iterator[Any]:
        names, cells, filled = [self.names[i] for i in columns], 0, 0
        for block in filter(None, self._blocks):
            lines, records = zip(*block, strict=True)
            if self._wants_all:
                cells, filled = cells + len(block) * len(names), filled + sum(map(len, records))
                check_cells(self.file, cells, filled, "Rows need mostly the same fields")
                if late := set().union(*records).difference(self.names):
                    message = "fields that the first rows lack are left out"
                    self.file.note("late", f"{message}: {listing(sorted(late))}.")
            yield numbered(lines, [[record.get(name) for record in records] for name in names])


def open_file(source: Any, request: Request, **more: Any) -> TextFile:
    more |= {"recorded": request.record.get("encoding"), "max_expansion": request.max_expansion}
    return TextFile(source, request.encoding, request.max_line_length, **more)


def numbered(lines: Any, columns: Sequence[Any]) -> Any:
    """An Arrow table whose first column has the numbers of the rows' lines."""
    arrays = [np.asarray(lines, int), *(as_arrow(x, compact=True) for x in columns)]
    return pa.table(arrays, list(map(str, range(len(arrays)))))


def line_blocks(file: TextFile) -> Iterator[tuple[int, str]]:
    if file.is_one_array:
        raise file.error(None, f"this is one long JSON array. See {option('format')}.")
    return file.blocks()


def parsed_lines(file: TextFile, parse: Callable[[int, str], Any]) -> Objects:
    """Those that `parse` gives an object for. The lines before a bad one come before its error."""
    for first, block in line_blocks(file):
        lines = [x for x in enumerate(split_lines(block), first) if x[1].strip()]
        for span in spans(len(lines), SAMPLE_ROWS):  # more would keep the garbage collector busy
            parsed = ((i, row) for i, x in lines[span] if (row := parse(i, x)) is not None)
            yield from up_to_a_fault(parsed)


def up_to_a_fault(items: Iterator[Any]) -> Iterator[list[Any]]:
    """One list of them, if there are any, and then the error that ended it."""
    found: list[Any] = []
    try:
        found.extend(items)
    except ValueError:
        if found:
            yield found
        raise
    if found:
        yield found


def check_cells(file: TextFile, cells: int, filled: int, advice: str) -> None:
    if cells > max(_ANY_CELLS, _MAX_CELLS_FOR_A_VALUE * filled):
        message = f"{filled:,} values are spread over {cells:,} cells"
        limit = f"the limit of {_MAX_CELLS_FOR_A_VALUE} cells for each"
        raise file.error(None, f"{message}, above {limit}. {advice}.")


def sample_rows(width: int) -> int:
    return min(SAMPLE_ROWS, _SAMPLE_CELLS // max(width, 1) + 1)


def sample_of(values: Sequence[Any]) -> list[str]:
    """As text, with lists in brackets. Vectors are long, so a few must do."""
    if any(type(x) is list and len(x) > 20 for x in values):
        values = values[:50]
    return [f"[{cell_text(x)}]" if type(x) is list else cell_text(x).strip() for x in values]


def unnamed(position: int) -> str:
    return f"column {position + 1}"


def distinct_names(names: list[str]) -> list[str]:
    seen, taken, result = Counter[str](), set(names), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return result
